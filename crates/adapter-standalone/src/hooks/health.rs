//! Computes context health from the payload that Claude Code gives a status line.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use warden_core::policy::{Fill, Limits};
use warden_core::text::unique_name;
use warden_core::time::between;
use warden_core::{ContextHealth, Error, ErrorKind, Result, Timestamp, Vitals};
use warden_extract::{claude, jsonl};
use warden_host::files;

const READINGS_KEPT: Duration = Duration::from_secs(30 * 86_400);

/// The fields of a status-line payload that describe the context.
#[derive(Deserialize)]
struct StatusPayload {
    session_id: Option<String>,
    transcript_path: Option<PathBuf>,
    context_window: Window,
}

#[derive(Deserialize)]
struct Window {
    used_percentage: Option<f64>,
    total_input_tokens: Option<u64>,
    context_window_size: Option<u64>,
}

/// Computes the context health from the status-line payload `input`. Each session's last reading is
/// kept in `folder`.
pub fn read(input: &[u8], folder: &Path, limits: &Limits) -> Result<ContextHealth> {
    let payload = StatusPayload::parse(input)?;
    let mut health = ContextHealth::default();
    health.fill = payload.fill(folder, limits)?;
    (health.tokens, health.window) = payload.tokens();
    health.session = payload.session_id;
    Ok(health)
}

impl StatusPayload {
    /// Parses a payload, and rejects one with a negative percentage.
    fn parse(bytes: &[u8]) -> Result<Self> {
        let wrong = |cause: String| {
            Error::new(
                ErrorKind::Invalid,
                format!("the input is not what Claude Code gives a status line: {cause}"),
            )
            .remedy(r#"The least is {"context_window": {"used_percentage": 72}}"#)
        };
        let payload: Self =
            serde_json::from_slice(bytes).map_err(|error| wrong(error.to_string()))?;
        match payload.context_window {
            Window { used_percentage: Some(used), .. } if used < 0.0 => {
                Err(wrong(format!("used_percentage is {used}")))
            }
            _ => Ok(payload),
        }
    }

    /// The sizes in tokens of the context and of its window, if the payload gives them.
    fn tokens(&self) -> (Option<u64>, Option<u64>) {
        let window = &self.context_window;
        (window.total_input_tokens.filter(|tokens| *tokens > 0), window.context_window_size)
    }

    /// How full the context is, and how often it has been compacted. Without a transcript,
    /// compactions are inferred by comparing with the session's previous reading, which is kept in
    /// `folder`.
    fn fill(&self, folder: &Path, limits: &Limits) -> Result<Fill> {
        let (tokens, window) = self.tokens();
        let share = |tokens| Fill::of_tokens(tokens, window, 0).percent;
        let percent =
            self.context_window.used_percentage.map(|used| used as u64).or_else(|| share(tokens?));
        if let Some(transcript) = self.transcript_path.as_ref().filter(|path| path.is_file()) {
            let mut vitals = Vitals::default();
            files::read_with(transcript, |file| {
                jsonl::read_all(file, &claude::Transcript, &mut vitals)
            })?;
            // Just after a compaction the payload has no context size, but the transcript has an
            // estimate.
            let percent = percent.or_else(|| share(vitals.context.unwrap_or(0)));
            return Ok(Fill::new(percent, vitals.compactions));
        }
        let Some(id) = &self.session_id else { return Ok(Fill::new(percent, 0)) };

        let path = folder.join(format!("{}.json", unique_name(id)));
        let before: Option<Fill> =
            files::read(&path)?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let Some(percent) = percent else {
            return Ok(Fill::new(share(0), before.unwrap_or_default().compactions));
        };
        if before.is_none() {
            forget_old(folder)?;
        }
        let fill = before.unwrap_or_default().followed_by(percent, limits);
        files::write(&path, serde_json::json!(fill).to_string().as_bytes()).map(|_| fill)
    }
}

fn forget_old(folder: &Path) -> Result<()> {
    let is_old = |path: &PathBuf| {
        files::modified(path).is_some_and(|at| between(at, Timestamp::now()) > READINGS_KEPT)
    };
    files::list(folder)?
        .into_iter()
        .filter(is_old)
        .try_for_each(|path| files::remove(&path).map(drop))
}
