//! Running an async command.

use crate::output::Done;

/// Only the commands that need a tokio runtime pay for starting one.
pub fn block_on(command: impl Future<Output = Done>) -> Done {
    on_a_runtime(std::pin::pin!(command))
}

/// It is not generic, so that it is compiled once.
fn on_a_runtime(command: std::pin::Pin<&mut dyn Future<Output = Done>>) -> Done {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let done = runtime.block_on(command);
    // A worker that is deep in a huge transcript must not hold up a stop.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    done
}
