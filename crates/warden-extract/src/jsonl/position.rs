use std::io::{self, Read, Seek, SeekFrom};

use warden_core::Cursor;
use warden_core::text::stable_hash;

/// The version of the cursor format. Raise it when lines that were already read would give
/// different events, so that every file is read again.
const VERSION: &str = "1";
/// How many bytes the fingerprint samples at the start of the file, and again just before the
/// offset. The two samples stand in for everything that was read.
const SAMPLE: u64 = 1024;

/// A decoded cursor. The cursor's text is `version:offset:fingerprint:memo`.
#[derive(Default)]
pub(super) struct Position {
    pub offset: u64,
    pub memo: String,
}

impl Position {
    /// Decodes `cursor`. Returns `None` if it is malformed, is of another version, or does not
    /// match `file`.
    pub fn resume(cursor: &Cursor, file: &mut (impl Read + Seek)) -> io::Result<Option<Self>> {
        let parts: Vec<_> = cursor.as_str().splitn(4, ':').collect();
        match parts[..] {
            [""] => Ok(Some(Self::default())),
            [VERSION, offset, expected, memo] => match offset.parse() {
                Ok(offset) if fingerprint(offset, file)? == expected => {
                    Ok(Some(Self { offset, memo: memo.to_owned() }))
                }
                _ => Ok(None),
            },
            _ => Ok(None),
        }
    }

    pub fn cursor(offset: u64, memo: String, file: &mut (impl Read + Seek)) -> io::Result<Cursor> {
        Ok(Cursor::new(format!("{VERSION}:{offset}:{}:{memo}", fingerprint(offset, file)?)))
    }
}

/// Hashes the first and the last bytes of `file` before `offset`, to detect a replaced file. A file
/// that has become shorter gives a shorter sample, and so a different hash.
fn fingerprint(offset: u64, file: &mut (impl Read + Seek)) -> io::Result<String> {
    let length = offset.min(SAMPLE);
    let mut sample = Vec::new();
    for start in [0, offset - length] {
        file.seek(SeekFrom::Start(start))?;
        file.by_ref().take(length).read_to_end(&mut sample)?;
    }
    Ok(format!("{:016x}", stable_hash(&sample)))
}
