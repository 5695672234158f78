//! `logs --follow`.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use warden_core::Result;

/// Gives `print` each line that is added to the log at `path`, also after it is rolled over. It
/// returns only with an error.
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
        // The log has been rolled over, or has only now been created.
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
