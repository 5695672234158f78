//! The log, which is rolled over by size.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use warden_core::{Error, Result};
use warden_host::files;

/// A log that several processes may append to.
#[derive(Clone, Debug)]
pub struct LogFile {
    /// The path of the current log file.
    pub path: PathBuf,
    /// The size in bytes at which the log is renamed to `<path>.1`.
    pub max_bytes: u64,
    /// How many rolled copies are kept.
    pub keep: u64,
}

impl LogFile {
    /// Adds a line. The file is opened each time, because another process may have rolled it.
    pub fn append(&self, line: &str) -> Result<()> {
        let failed = |error| Error::io("write", &self.path, &error);
        files::create_folder(self.path.parent().unwrap_or(Path::new(".")))?;
        if self.is_full() {
            self.roll();
        }
        let mut file = File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(&self.path)
            .map_err(failed)?;
        file.write_all(format!("{line}\n").as_bytes()).map_err(failed)
    }

    fn is_full(&self) -> bool {
        self.path.metadata().is_ok_and(|file| file.is_file() && file.len() >= self.max_bytes)
    }

    fn roll(&self) {
        for number in (0..self.keep).rev() {
            let _ = fs::rename(self.copy(number), self.copy(number + 1));
        }
    }

    /// Rolls the log over if it is full, and deletes the rolled copies beyond `keep`. Returns a
    /// line for each action. A dry run only returns the lines.
    pub fn trim(&self, dry_run: bool) -> Result<Vec<String>> {
        let surplus = (self.keep + 1..).map(|number| self.copy(number));
        let mut done = Vec::new();
        for copy in surplus.take_while(|copy| copy.exists()) {
            (!dry_run).then(|| files::remove(&copy)).transpose()?;
            done.push(format!("delete {}", copy.display()));
        }
        if self.is_full() {
            (!dry_run).then(|| self.roll());
            done.push(format!("roll {} over", self.path.display()));
        }
        Ok(done)
    }

    fn copy(&self, number: u64) -> PathBuf {
        if number == 0 {
            self.path.clone()
        } else {
            self.path.with_added_extension(number.to_string())
        }
    }

    /// The last `count` lines of the log, continuing into the rolled copies if needed.
    pub fn tail(&self, count: usize) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for number in 0..=self.keep {
            if lines.len() < count {
                let bytes = files::read(&self.copy(number))?.unwrap_or_default();
                lines.extend(
                    String::from_utf8_lossy(&bytes)
                        .lines()
                        .rev()
                        .take(count - lines.len())
                        .map(str::to_owned),
                );
            }
        }
        lines.reverse();
        Ok(lines)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_rolls_over_and_its_tail_spans_the_copies() {
        let folder = tempfile::tempdir().unwrap();
        let log = LogFile { path: folder.path().join("scan.log"), max_bytes: 4, keep: 2 };
        (1..=9).for_each(|number| log.append(&number.to_string()).unwrap());
        assert_eq!(log.tail(2).unwrap(), ["8", "9"]);
        assert_eq!(log.tail(50).unwrap(), ["5", "6", "7", "8", "9"]);
    }
}
