//! The `top`, `board` and `metrics` commands, which show the whole fleet.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use warden_app::App;
use warden_app::commands::board;
use warden_core::{Result, Timestamp};

use crate::output::{Done, say, say_json, stdout_is_terminal, warn};

#[derive(clap::Args)]
pub struct Top {
    /// How many seconds pass between two updates of the screen
    #[arg(long, default_value = "2", value_parser = seconds)]
    interval: Duration,
    /// Print this many frames as plain text. Without a terminal, one is printed
    #[arg(long, value_name = "COUNT")]
    frames: Option<u64>,
    /// Only this agent
    #[arg(long)]
    agent: Option<String>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.1..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("it must be from 0.1 to 3600")
}

#[derive(clap::Args)]
pub struct Board {
    /// The folder to write to. The default is the setting `fleet_out`
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Show every agent and scheduled job, with chats, folders and commands. The page is written to
    /// the state folder, unless you give --out
    #[arg(long)]
    private: bool,
    /// Write only costs.json or timers.json
    #[arg(long, value_parser = ["costs", "timers"])]
    only: Option<String>,
}

pub async fn top(app: &App, asked: Top, json: bool) -> Done {
    let app = app.clone().only(asked.agent);
    if json {
        return crate::commands::status::run(app, false, true).await;
    }
    app.ensure_runtime()?;
    app.log_to((!app.is_dry()).then(|| app.settings.log.clone()), false);
    let supervisor = app.supervisor_unless_dry()?;
    let top = warden_views::top::Top {
        setup: app.setup(),
        supervisor,
        interval: asked.interval,
        shows_titles: app.shows_titles(),
    };
    if asked.frames.is_none() && stdout_is_terminal() && std::io::stdin().is_terminal() {
        return Ok(top.show().await?);
    }
    let size = |name, usual: u16| {
        app.env.get(name).and_then(|text| text.parse().ok()).unwrap_or(usual).clamp(20, 2000)
    };
    Ok(top
        .print(
            asked.frames.unwrap_or(1),
            (size("COLUMNS", 80), size("LINES", 24)),
            std::io::stdout(),
        )
        .await?)
}

pub async fn board(app: &App, asked: Board, json: bool) -> Done {
    let written = board::write(app, asked.out, asked.private, asked.only.as_deref()).await?;
    match json {
        true => say_json(&json!({"files": written})),
        false => written
            .iter()
            .filter(|_| stdout_is_terminal())
            .try_for_each(|file| say(&format!("Wrote {}", file.display()))),
    }
}

pub async fn metrics(app: &App, json: bool) -> Done {
    let supervisor = app.reporter()?;
    app.catch_up(&supervisor, Timestamp::MIN)?
        .problems
        .iter()
        .for_each(|problem| warn(&problem.message));
    let text = warden_views::metrics::text(&app.setup(), &supervisor).await?;
    if json {
        let series = text
            .lines()
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.rsplit_once(' '));
        return say_json(
            &json!({"metrics": series.map(|(name, value)| (name, value.parse::<f64>().ok())).collect::<serde_json::Value>()}),
        );
    }
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
