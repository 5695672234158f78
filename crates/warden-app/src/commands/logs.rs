//! `logs --follow`: printing lines as they are added to the log.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use warden_core::Result;

/// Calls `print` with each line that is appended to the log at `path`, and reopens the file when it
/// is rolled over. It returns only on an error.
pub fn follow<E: From<std::io::Error>>(
    path: &Path,
    print: impl Fn(&str) -> Result<(), E>,
) -> Result<(), E> {
    let open = || File::open(path).ok().map(BufReader::new);
    let mut reader = open();
    let mut line = Vec::new();
    reader.as_mut().map(|reader| reader.seek(SeekFrom::End(0))).transpose()?;
    loop {
        let current = path.metadata().map(|file| file.ino()).ok();
        while let Some(reader) = &mut reader
            && reader.read_until(b'\n', &mut line)? > 0
            && line.ends_with(b"\n")
        {
            print(String::from_utf8_lossy(&std::mem::take(&mut line)).trim_end())?;
        }
        // A different inode means that the log was rolled over or has just been created.
        if current
            != reader
                .as_ref()
                .and_then(|reader| reader.get_ref().metadata().ok())
                .map(|file| file.ino())
        {
            reader = open();
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}
