//! This machine: its files, its processes and its clock.
//!
//! - [`files`] replaces files atomically, and keeps their mode and symlinks.
//! - [`Lock`] keeps two wardens from acting on one thing.
//! - [`Command`] runs a child under a deadline, and leaves none behind.
//! - [`process`] signals a process only through a handle that has proved its identity.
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

/// Runs blocking `work` on a worker thread. A panic in it goes on in the caller.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    // With one type of task for all work, tokio's machinery is compiled once and not for each caller.
    run_to_its_end(Box::new(move || drop(sender.send(work())))).await;
    match receiver.await {
        Ok(value) => value,
        // Only a runtime that is shutting down cancels the work, and it drops this task next.
        Err(_) => std::future::pending().await,
    }
}

async fn run_to_its_end(work: Box<dyn FnOnce() + Send>) {
    if let Err(Ok(panic)) =
        tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic)
    {
        std::panic::resume_unwind(panic)
    }
}

/// Waits for `work`. It gets a thread of its own, because the caller's may belong to a runtime.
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

/// The first thing that `attempt` comes up with, or `None` if `patience` runs out before.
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
