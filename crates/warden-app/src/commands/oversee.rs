//! `oversee`: keeping the subagents' status file up to date.

use std::time::Duration;

use serde_json::Value;
use warden_core::{Alert, Error, ErrorKind, Notifier, Result};
use warden_services::Voice;
use warden_views::overseer::Overseer;

use crate::app::App;

/// `oversee` exits after this many cycles in a row without a subagent.
const EMPTY_CYCLES: u32 = 2;

/// Rewrites the status file at each interval until no subagents are left, or just once if `once` is
/// set. `show` is called with each cycle's status and the subagents in it. With `speaks`, a
/// subagent that goes quiet or gets stuck is announced aloud.
pub async fn run<E: From<Error>>(
    app: &App,
    once: bool,
    speaks: bool,
    show: impl Fn(&Value, &[Value]) -> Result<(), E>,
) -> Result<(), E> {
    let config = &app.settings.config.overseer;
    let interval = config.interval;
    let overseer = Overseer::new(&app.setup());
    // Retry for a few seconds, because the daemon holds the lock briefly during each of its own
    // cycles.
    let Some(_claim) = warden_host::within(Duration::from_secs(3), || overseer.claim()).await?
    else {
        let taken = Error::new(ErrorKind::Busy, "another `oversee` is already writing it")
            .at(&overseer.file);
        app.warn(&taken.to_string());
        return Ok(());
    };
    // Use a writable supervisor, which saves what it has read between cycles. A read-only one
    // cannot.
    let supervisor = app.meter()?;
    let mut empty = 0;
    let mut spoken = Vec::new();
    loop {
        let status = overseer.cycle(&supervisor).await?;
        let details = status["subagents"]["details"].as_array().cloned().unwrap_or_default();
        show(&status, &details)?;
        let is_troubled = |one: &&Value| one["status"] == "warning" || one["status"] == "stuck";
        let troubled = details.iter().filter(is_troubled).filter(|_| speaks);
        let sentences: Vec<_> = troubled.map(sentence).collect();
        for sentence in sentences.iter().filter(|sentence| !spoken.contains(*sentence)) {
            let said = Voice::new(&app.env).notify(&Alert::new("subagent", None, sentence)).await;
            said.unwrap_or_else(|error| app.warn(&error.to_string()));
        }
        spoken = sentences;
        empty = if details.is_empty() { empty + 1 } else { 0 };
        if once || empty == EMPTY_CYCLES {
            return Ok(());
        }
        tokio::time::sleep(interval).await;
    }
}

fn sentence(subagent: &Value) -> String {
    let how = if subagent["status"] == "stuck" { "is stuck" } else { "has gone quiet" };
    format!("A subagent {how}: {}", subagent["label"].as_str().unwrap_or_default())
}
