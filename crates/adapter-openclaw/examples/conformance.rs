//! Runs the conformance suite against a scratch OpenClaw and its gateway: `conformance STATE_FOLDER`.
//!
//! It resets and wakes one of the chats, and edits the config.

use adapter_openclaw::{Home, OpenClaw};

#[tokio::main]
async fn main() -> Result<(), &'static str> {
    let state = std::env::args_os().nth(1).ok_or("name the state folder of a scratch OpenClaw")?;
    let runtime = OpenClaw::new(Home::at(state, &std::env::vars().collect()));
    let report = warden_core::testing::conformance(&runtime).await;
    report.assert_ok();
    println!("{report}");
    Ok(())
}
