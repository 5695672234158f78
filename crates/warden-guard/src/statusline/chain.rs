//! Running the status line that ours took the place of.

use std::path::{Path, PathBuf};

use tokio::signal::unix::{SignalKind, signal};
use warden_core::{Error, ErrorKind, Result};
use warden_host::{Command, find_program};

use crate::Guard;
use crate::install::SettingsFile;

/// It is set for the chained line, so that two which chain each other come to an end.
const IN_CHAIN: &str = "SESSION_WARDEN_CHAINED";

/// Another status line, which is shown above ours.
#[derive(Clone, Debug)]
pub enum Chained {
    /// This shell command.
    Command(String),
    /// Whichever this settings file names at the time.
    Of(PathBuf),
}

impl Chained {
    pub(super) fn run(self, guard: &Guard, input: &[u8]) -> Result<String> {
        let command = match self {
            _ if guard.env.get(IN_CHAIN).is_some() => None,
            Self::Command(command) => Some(command),
            Self::Of(path) => SettingsFile::read(&path)?.foreign_status_line(),
        };
        let Some(command) = command else { return Ok(String::new()) };
        let shell = find_program("bash", &guard.env).unwrap_or_else(|| Path::new("/bin/sh").into());
        let child = Command::new(&shell, &guard.env.clone().with(IN_CHAIN, "1"));
        let child = child.args(["-c", &command]).input(input);
        let output = warden_host::block_on(async {
            let mut term = signal(SignalKind::terminate())
                .map_err(|error| Error::new(ErrorKind::Io, error))?;
            // If we were simply ended, nothing would hold the child to its deadline.
            tokio::select! {
                output = child.run(guard.settings.chain_timeout) => output,
                _ = term.recv() => Err(Error::new(ErrorKind::Timeout, "the next run overtook it")),
            }
        })??;
        match output.stdout.trim_end() {
            "" => output.succeeded("the chained status line").map(|_| String::new()),
            text => Ok(text.to_owned()),
        }
    }
}
