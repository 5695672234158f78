//! Running the status line that ours took the place of.

use std::path::Path;

use tokio::signal::unix::{SignalKind, signal};
use warden_core::{Error, ErrorKind, Result};
use warden_host::{Command, find_program};

use crate::Guard;

/// It is set for the chained line, so that two which chain each other come to an end.
const IN_CHAIN: &str = "SESSION_WARDEN_CHAINED";

/// Runs the shell `command` of another status line with our `input`, and returns its output.
pub fn run(guard: &Guard, command: &Result<String>, input: &[u8]) -> Result<String> {
    if guard.env.get(IN_CHAIN).is_some() {
        return Ok(String::new());
    }
    let command = command.clone()?;
    let shell = find_program("bash", &guard.env).unwrap_or_else(|| Path::new("/bin/sh").into());
    let child = Command::new(&shell, &guard.env.clone().with(IN_CHAIN, "1"));
    let child = child.args(["-c", &command]).input(input);
    let output = warden_host::block_on(async {
        let mut term = signal(SignalKind::terminate())
            .map_err(|error| Error::caused_by(ErrorKind::Io, error))?;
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
