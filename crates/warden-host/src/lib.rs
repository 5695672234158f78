//! Access to this machine's files, processes and clocks.
//!
//! - [`files`] replaces files atomically, and keeps their mode and symlinks.
//! - [`Lock`] keeps two wardens from acting on the same thing at once.
//! - [`Command`] runs a child process, and kills its whole process group at a deadline.
//! - [`process`] signals a process only after verifying its identity.
//!
//! ```
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("notes/today.md");
//! assert!(warden_host::files::write(&path, b"hello")?);
//! assert!(!warden_host::files::write(&path, b"hello")?, "unchanged content is not written");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(windows)]
compile_error!("session-warden needs Linux or macOS. On Windows, build and run it inside WSL.");
pub mod clocks;
mod command;
mod cores;
pub mod files;
pub mod git;
mod kept;
mod lock;
mod own_command;
pub mod process;
pub mod systemd;

pub use command::{Command, Output, find_program};
pub use cores::on_every_core;
pub use kept::KeptMessages;
pub use lock::Lock;
pub use own_command::OwnCommand;

/// Runs blocking `work` on a worker thread. A panic in `work` is propagated to the caller.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    // Boxing gives all work one task type, so tokio's machinery is compiled once and not for each
    // caller.
    spawn_blocking_boxed(Box::new(move || drop(sender.send(work())))).await;
    match receiver.await {
        Ok(value) => value,
        // The work is cancelled only when the tokio runtime is shutting down, and the runtime drops
        // this task next.
        Err(_) => std::future::pending().await,
    }
}

async fn spawn_blocking_boxed(work: Box<dyn FnOnce() + Send>) {
    if let Err(Ok(panic)) =
        tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic)
    {
        std::panic::resume_unwind(panic)
    }
}

/// Runs the future `work` to completion from blocking code. It runs on a new thread, because the
/// caller's thread may already belong to a tokio runtime.
pub fn block_on<T: Send>(work: impl Future<Output = T> + Send) -> warden_core::Result<T> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map(|runtime| runtime.block_on(work))
    };
    let done = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, run)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    done.map_err(|error| warden_core::Error::caused_by(warden_core::ErrorKind::Io, error))
}

/// Calls `attempt` every 100 ms until it returns a value or an error. Returns `None` if `patience`
/// runs out first.
pub async fn within<T>(
    patience: std::time::Duration,
    mut attempt: impl FnMut() -> warden_core::Result<Option<T>>,
) -> warden_core::Result<Option<T>> {
    let since = tokio::time::Instant::now();
    loop {
        match attempt()? {
            None if since.elapsed() < patience => {
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
            found => return Ok(found),
        }
    }
}
