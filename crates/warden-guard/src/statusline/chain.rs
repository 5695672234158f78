//! Runs the chained status line, which is the one that the person had before ours replaced it.

use std::path::Path;

use tokio::signal::unix::{SignalKind, signal};
use warden_core::{Error, ErrorKind, Result};
use warden_host::{Command, find_program};

use crate::Guard;

/// The environment variable that is set for the chained command, so that two status lines which
/// chain each other do not recurse forever.
const IN_CHAIN: &str = "SESSION_WARDEN_CHAINED";

/// Runs the shell `command` of the chained status line on the same `input` that we received, and
/// returns its output.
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
        // Catch SIGTERM, because if it killed this process, nothing would enforce the child's
        // deadline.
        tokio::select! {
            output = child.run(guard.settings.chain_timeout) => output,
            _ = term.recv() => Err(Error::new(ErrorKind::Timeout, "a newer run has replaced it")),
        }
    })??;
    match output.stdout.trim_end() {
        "" => output.succeeded("the chained status line").map(|_| String::new()),
        text => Ok(text.to_owned()),
    }
}
