//! Runs an async command from synchronous code.

use crate::output::Done;

/// Runs `command` to completion on a new tokio runtime. Only async commands call this, so the
/// others do not pay for starting one.
pub fn block_on(command: impl Future<Output = Done>) -> Done {
    run_on_new_runtime(std::pin::pin!(command))
}

/// The body of `block_on`. It is not generic, so that it is compiled only once.
fn run_on_new_runtime(command: std::pin::Pin<&mut dyn Future<Output = Done>>) -> Done {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let done = runtime.block_on(command);
    // A worker that is still reading a huge transcript must not delay the exit.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    done
}
