//! The status line: it records the payload's figures, and draws how near each wall is.

mod chain;
mod gauges;
pub(crate) mod subagents;

use std::path::PathBuf;

pub use chain::Chained;
pub use gauges::{bar, brief};
use serde_json::Value;
use unicode_width::UnicodeWidthChar;
use warden_core::Error;

use crate::Guard;
use crate::sensor::Figures;

/// Claude Code indents the line, and wraps one that reaches its edge.
const MARGIN: usize = 4;

/// What to print, and what went wrong with the chained line, for the log.
pub fn draw(guard: &Guard, input: &[u8], chained: Option<Chained>) -> (String, Option<Error>) {
    let payload: Value = serde_json::from_slice(input).unwrap_or_default();
    let record = guard.record(payload["session_id"].as_str().unwrap_or_default());
    let folder = payload["workspace"]["project_dir"].as_str().or(payload["cwd"].as_str());
    let is_drawn = guard.settings.enabled && payload.is_object();
    // This comes first, because a run that is overtaken by the next is killed.
    let picture =
        is_drawn.then(|| guard.sense(&record, folder.map(PathBuf::from), Figures::of(&payload)));
    let (mut text, fault) = match chained.map(|chained| chained.run(guard, input)) {
        Some(Ok(theirs)) => (theirs, None),
        Some(Err(fault)) => ("⋯".into(), Some(fault)),
        None => (String::new(), None),
    };
    let Some(picture) = picture else { return (text, fault) };

    let columns = guard.env.get("COLUMNS").and_then(|columns| columns.parse::<usize>().ok());
    let width =
        columns.filter(|all| *all > 0).map_or(usize::MAX, |all| all.saturating_sub(MARGIN).max(1));
    let mut room = width;
    if !text.is_empty() && guard.settings.own_line {
        text.push('\n');
    } else if !text.is_empty() {
        text.push_str("  ");
        room = width.saturating_sub(width_of(text.rsplit('\n').next().unwrap_or_default()));
    }
    text += &gauges::line(&picture, guard.now, room, guard.env.get("NO_COLOR").is_none());
    if guard.settings.subagent_rows {
        for row in subagents::rows(guard, &record, &payload, width) {
            text = text + "\n" + &row;
        }
    }
    (text, fault)
}

/// The columns that `text` takes, without its colours.
fn width_of(text: &str) -> usize {
    let mut in_escape = false;
    let is_shown = |c: &char| {
        let was_in_escape = in_escape;
        in_escape = *c == '\x1b' || in_escape && !c.is_ascii_alphabetic();
        !was_in_escape && !in_escape
    };
    text.chars().filter(is_shown).filter_map(char::width).sum()
}

/// Plain `text` in at most `width` columns.
fn cut(text: &str, width: usize) -> String {
    if width_of(text) <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain((width > 0).then_some('…')).collect()
}
