use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use warden_core::text::{one_line, without_middle};
use warden_core::time::roughly;
use warden_core::{Env, Error, ErrorKind, Result};

/// The most bytes that are kept of each output stream of a child. The rest is read and dropped, so
/// that a chatty child neither blocks nor fills memory.
pub(crate) const MAX_OUTPUT: usize = 8 << 20;
/// How long to keep reading a child's pipes after it has exited. A background process that the
/// child started can hold them open for ever.
const PIPE_GRACE: Duration = Duration::from_millis(500);

/// Finds the executable `name` on the `PATH` of `env`.
pub fn find_program(name: &str, env: &Env) -> Option<PathBuf> {
    let executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let folders = std::env::split_paths(env.get("PATH")?).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(name)).find(executable)
}

/// A command to run as a child process. The child gets exactly the environment that it is given,
/// and a process group of its own.
#[derive(Debug)]
pub struct Command {
    program: PathBuf,
    command: tokio::process::Command,
    input: Vec<u8>,
}

/// The exit status and output of a child process that has finished.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output {
    /// The child's exit status.
    pub status: ExitStatus,
    /// The child's standard output, with any invalid UTF-8 replaced.
    pub stdout: String,
    /// The child's standard output as raw bytes.
    pub stdout_bytes: Vec<u8>,
    /// The child's standard error, with any invalid UTF-8 replaced.
    pub stderr: String,
}

impl Output {
    /// Returns this output if the child succeeded, and otherwise an error that says how `what`
    /// failed.
    pub fn succeeded(self, what: &str) -> Result<Self> {
        let failed =
            || Error::new(ErrorKind::Refused, format!("{what} failed with {}", self.complaint()));
        if self.status.success() { Ok(self) } else { Err(failed()) }
    }

    /// One line with the child's exit status and its error output, or its standard output if there
    /// is no error output.
    pub fn complaint(&self) -> String {
        let said = if self.stderr.trim().is_empty() { &self.stdout } else { &self.stderr };
        // This strips colour codes. Both ends of a long text are then kept, because warnings come
        // first and the cause comes last.
        let pieces = said.split('\x1b').enumerate();
        let plain: String = pieces
            .map(|(at, piece)| {
                piece.split_once('m').filter(|_| at > 0).map_or(piece, |(_, rest)| rest)
            })
            .collect();
        format!("{}: {}", self.status, one_line(&without_middle(plain.trim(), 200, 200), 450))
    }
}

impl Command {
    /// Prepares to run `program` with only the variables in `env`.
    pub fn new(program: &Path, env: &Env) -> Self {
        let mut command = tokio::process::Command::new(program);
        command.env_clear().envs(env.iter()).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { program: program.to_owned(), command, input: Vec::new() }
    }

    /// Adds arguments.
    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// Sets the working folder.
    #[must_use]
    pub fn in_folder(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    /// Sets the standard input.
    #[must_use]
    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Runs the command and collects its output. If `deadline` elapses or the future is dropped,
    /// the child's whole process group is killed.
    pub async fn run(mut self, deadline: Duration) -> Result<Output> {
        let failed = |error| Error::io("run", &self.program, &error);
        let mut child = Group(self.command.spawn().map_err(failed)?);
        let stdin = child.0.stdin.take();
        let out = child.0.stdout.take();
        let err = child.0.stderr.take();
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let finished = tokio::time::timeout(deadline, async {
            let feed = async {
                if let Some(mut stdin) = stdin {
                    // A write error is ignored: if the child stops reading, its exit status says
                    // why.
                    let _ = stdin.write_all(&self.input).await;
                }
            };
            let pipes =
                async { tokio::join!(feed, drain(out, &mut stdout), drain(err, &mut stderr)) };
            tokio::pin!(pipes);
            tokio::select! {
                _ = &mut pipes => child.0.wait().await,
                status = child.0.wait() => {
                    let _ = tokio::time::timeout(PIPE_GRACE, pipes).await;
                    status
                }
            }
        });
        let Ok(status) = finished.await else {
            let cause = format!("it did not finish within {}, and was killed", roughly(deadline));
            return Err(Error::new(ErrorKind::Timeout, cause).at(&self.program));
        };
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let status = status.map_err(failed)?;
        Ok(Output { status, stdout: text(&stdout), stdout_bytes: stdout, stderr: text(&stderr) })
    }

    /// A blocking version of `run`. It can be called inside or outside a tokio runtime.
    pub fn run_blocking(self, deadline: Duration) -> Result<Output> {
        crate::block_on(self.run(deadline))?
    }
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>, into: &mut Vec<u8>) {
    let Some(mut pipe) = pipe else { return };
    while pipe.read_buf(into).await.is_ok_and(|count| count > 0) {
        into.truncate(MAX_OUTPUT);
    }
}

/// A child that leads a process group, which is killed if this is dropped before the child is
/// reaped.
struct Group(tokio::process::Child);

impl Drop for Group {
    /// Kills the child's process group, unless the child has been reaped. `id` returns the pid only
    /// until then, and until then no other process can have that pid.
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Command {
        let env = Env::from_iter([("PATH", "/usr/bin:/bin"), ("GIVEN", "yes")]);
        Command::new(&find_program("sh", &env).unwrap(), &env).args(["-c", script])
    }

    #[tokio::test]
    async fn a_child_gets_its_input_and_only_the_given_environment() {
        let command = shell("cat; echo \"$GIVEN$CARGO\" >&2; exit 3").input(vec![b'x'; 1 << 20]);
        let output = command.run(Duration::from_secs(60)).await.unwrap();
        assert_eq!(output.stdout.len(), 1 << 20);
        assert_eq!(output.complaint(), "exit status: 3: yes");
    }

    #[tokio::test]
    async fn the_deadline_ends_grandchildren_that_ignore_term() {
        let folder = tempfile::tempdir().unwrap();
        let command =
            shell("trap '' TERM; sleep 600 & echo $! >pid; wait").in_folder(folder.path());
        let error = command.run(Duration::from_secs(1)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Timeout);
        let pid =
            std::fs::read_to_string(folder.path().join("pid")).unwrap().trim().parse().unwrap();
        let gone = async {
            while crate::process::Identity::of(pid).is_some() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        assert!(tokio::time::timeout(Duration::from_secs(30), gone).await.is_ok());
    }
}
