use std::io::{self, Read, Seek, SeekFrom};

use warden_core::Cursor;
use warden_core::text::stable_hash;

/// Raise it when old lines would give other events, so that every file is read again.
const VERSION: &str = "1";
/// This many bytes at the start, and as many before the offset, stand for all that was read.
const SAMPLE: u64 = 1024;

/// What a cursor holds: `version:offset:fingerprint:memo`.
#[derive(Default)]
pub(super) struct Position {
    pub offset: u64,
    pub memo: String,
}

impl Position {
    /// The position of `cursor`, or `None` if it does not fit the file.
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

/// A file that has become shorter gives a shorter sample, and so another fingerprint.
fn fingerprint(offset: u64, file: &mut (impl Read + Seek)) -> io::Result<String> {
    let length = offset.min(SAMPLE);
    let mut sample = Vec::new();
    for start in [0, offset - length] {
        file.seek(SeekFrom::Start(start))?;
        file.by_ref().take(length).read_to_end(&mut sample)?;
    }
    Ok(format!("{:016x}", stable_hash(&sample)))
}
