//! Reads and writes the user's crontab. It is handled as bytes, so that other programs' lines are
//! preserved exactly.

use std::path::PathBuf;
use std::time::Duration;

use warden_config::Setup;
use warden_core::{Env, Result};
use warden_host::{Command, find_program};

const DEADLINE: Duration = Duration::from_secs(20);

/// The crontab of the user that we run as.
pub struct Crontab<'a> {
    program: PathBuf,
    env: &'a Env,
}

impl<'a> Crontab<'a> {
    /// Finds the `crontab` program. Returns `None` if this machine has none.
    pub fn find(setup: &'a Setup) -> Option<Self> {
        let env = &setup.settings.env;
        let name = &setup.settings.config.crontab_cmd;
        let program = if name.contains('/') { env.expand(name) } else { find_program(name, env)? };
        Some(Self { program, env })
    }

    /// Returns the crontab's content, which is empty if the user has no crontab. Any other failure
    /// to read it is an error, because a later write would wipe the crontab.
    pub async fn read(&self) -> Result<Vec<u8>> {
        // Force English messages, so that the error for a missing crontab can be recognised.
        let command = Command::new(&self.program, &self.env.clone().with("LC_ALL", "C"));
        let output = command.args(["-l"]).run(DEADLINE).await?;
        let is_absent =
            ["no crontab", "No such file"].iter().any(|said| output.stderr.contains(said));
        if is_absent { Ok(Vec::new()) } else { Ok(output.succeeded("`crontab -l`")?.stdout_bytes) }
    }

    /// Replaces the whole crontab with `content`.
    pub async fn write(&self, content: Vec<u8>) -> Result<()> {
        let command = Command::new(&self.program, self.env).args(["-"]).input(content);
        command.run(DEADLINE).await?.succeeded("`crontab -`").map(drop)
    }
}

/// Splits `content` into the lines that match `fits`, and the rest of the text. Comment lines never
/// match.
pub fn split(content: &[u8], fits: impl Fn(&str) -> bool) -> (Vec<Vec<u8>>, Vec<u8>) {
    let (taken, rest): (Vec<_>, Vec<_>) =
        content.split_inclusive(|byte| *byte == b'\n').partition(|line| {
            let line = String::from_utf8_lossy(line);
            !line.trim_start().starts_with('#') && fits(line.trim())
        });
    (taken.into_iter().map(|line| line.trim_ascii_end().to_vec()).collect(), rest.concat())
}

/// Returns `content` with `line` appended.
pub fn with_line(mut content: Vec<u8>, line: &[u8]) -> Vec<u8> {
    if content.last().is_some_and(|last| *last != b'\n') {
        content.push(b'\n');
    }
    [&content, line, b"\n"].concat()
}

/// Restores to `content` the `lines` that were removed from the crontab `before`, each after the
/// line that it followed there. The position matters, because a `PATH=` or `MAILTO=` applies to the
/// lines below it.
pub fn put_back(content: &[u8], before: &[u8], lines: &[Vec<u8>]) -> Vec<u8> {
    let mut now: Vec<_> = content.split_inclusive(|byte| *byte == b'\n').collect();
    let mut at = 0;
    for old in before.split_inclusive(|byte| *byte == b'\n') {
        if lines.iter().any(|line| line == old.trim_ascii_end()) {
            now.insert(at, old);
            at += 1;
        } else if let Some(ahead) = now[at..].iter().position(|line| *line == old) {
            at += ahead + 1;
        }
    }
    now.iter()
        .fold(Vec::new(), |all, line| with_line(all, line.strip_suffix(b"\n").unwrap_or(line)))
}
