use std::time::Duration;

use serde_json::Value;
use warden_core::{Alert, Error, ErrorKind, Notifier};
use warden_ops::overseer::Overseer;
use warden_ops::settings::length;
use warden_services::Voice;

use crate::app::App;
use crate::output::{Done, say, warn};

/// It exits after this many cycles in a row without a subagent.
const EMPTY_CYCLES: u32 = 2;

#[derive(clap::Args)]
pub struct Asked {
    /// The folder whose changed files are counted
    #[arg(long, value_name = "FOLDER")]
    workdir: Option<String>,
    /// The length of a cycle [default: 180]
    #[arg(long, value_name = "SECONDS", value_parser = interval)]
    interval: Option<Duration>,
    /// A subagent is stuck after this many cycles without progress [default: 4]
    #[arg(long, value_name = "CYCLES", value_parser = clap::value_parser!(u64).range(1..))]
    max_stale: Option<u64>,
    /// Say aloud when a subagent has gone quiet or is stuck
    #[arg(long)]
    voice: bool,
    /// Make one cycle, and exit
    #[arg(long)]
    once: bool,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let is_sensible = |length: &Duration| (1..=86_400).contains(&length.as_secs());
    length(text)
        .filter(is_sensible)
        .ok_or("it must be a time from a second to a day, such as 180 or 3m")
}

pub async fn run(mut app: App, asked: Asked, json: bool) -> Done {
    app.ensure_runtime()?;
    let config = &mut app.settings.config.overseer;
    config.workdir = asked.workdir.unwrap_or(std::mem::take(&mut config.workdir));
    config.interval = asked.interval.unwrap_or(config.interval);
    config.max_stale = asked.max_stale.unwrap_or(config.max_stale);
    let (interval, overseer) = (config.interval, Overseer::new(&app.setup()));
    // The daemon holds it for a moment at each of its own cycles.
    let Some(_claim) = warden_host::within(Duration::from_secs(3), || overseer.claim()).await?
    else {
        let taken = Error::new(ErrorKind::Busy, "another overseer writes it").at(&overseer.file);
        warn(&taken.to_string());
        return Ok(());
    };
    // It keeps what it has read, which an observer cannot.
    let (supervisor, mut empty, mut spoken) = (app.meter()?, 0, Vec::new());
    loop {
        let status = overseer.cycle(&supervisor).await?;
        let details = status["subagents"]["details"].as_array().cloned().unwrap_or_default();
        say(&if json { status.to_string() } else { summary(&status, &details) })?;
        let is_troubled = |one: &&Value| one["status"] == "warning" || one["status"] == "stuck";
        let troubled = details.iter().filter(is_troubled).filter(|_| asked.voice);
        let sentences: Vec<_> = troubled.map(sentence).collect();
        for sentence in sentences.iter().filter(|sentence| !spoken.contains(*sentence)) {
            let said = Voice::new(&app.env).notify(&Alert::new("subagent", None, sentence)).await;
            said.unwrap_or_else(|error| warn(&error.to_string()));
        }
        (spoken, empty) = (sentences, if details.is_empty() { empty + 1 } else { 0 });
        if asked.once || empty == EMPTY_CYCLES {
            return Ok(());
        }
        tokio::time::sleep(interval).await;
    }
}

fn sentence(subagent: &Value) -> String {
    let how = if subagent["status"] == "stuck" { "is stuck" } else { "has gone quiet" };
    format!("A subagent {how}: {}", subagent["label"].as_str().unwrap_or_default())
}

fn summary(status: &Value, details: &[Value]) -> String {
    let count = |state: &str| {
        format!("{} {state}", details.iter().filter(|one| one["status"] == state).count())
    };
    let counts = ["active", "idle", "warning", "stuck"].map(count).join(", ");
    let changed = &status["filesystem"]["changes_since_last"];
    format!("cycle {}: subagents {counts}; {changed} files changed", status["cycle"])
}
