//! Draws the line of gauges, in as much detail as fits the terminal's width.

use std::fmt::Write;
use std::time::Duration;

use warden_burn::quota::Limit;
use warden_burn::wall::{Axis, Mode, Wall};
use warden_core::Timestamp;
use warden_core::time::between;

use super::{cut, width_of};
use crate::LimitStatus;

/// The levels of detail, widest first. Each gives the number of cells in a bar, whether the cost is
/// shown, and the lowest mode in which a gauge is shown.
const DETAILS: [(usize, bool, Mode); 5] = [
    (10, true, Mode::Normal),
    (5, true, Mode::Normal),
    (0, true, Mode::Normal),
    (0, false, Mode::Normal),
    (0, false, Mode::Watch),
];

/// A progress bar that is `cells` characters wide and filled to `percent`.
pub fn bar(percent: f64, cells: usize) -> String {
    let full = ((percent * cells as f64 / 100.0).round() as usize).min(cells);
    "▓".repeat(full) + &"░".repeat(cells - full)
}

/// Formats a duration compactly, such as `45s` or `3h05m`.
pub fn brief(length: Duration) -> String {
    match length.as_secs() {
        seconds @ ..100 => format!("{seconds}s"),
        seconds @ ..5970 => format!("{}m", (seconds + 30) / 60),
        seconds @ ..172_800 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub fn line(status: &LimitStatus, now: Timestamp, width: usize, colours: Colours) -> String {
    let mode = status.mode();
    let mut parts = Vec::new();
    for (cells, has_cost, least) in DETAILS {
        let shown = status.limits.iter().filter(|limit| limit.forecast.mode >= least);
        let gauges =
            shown.map(|limit| (Some(limit.forecast.mode), gauge(status, limit, now, cells)));
        let cost = status.cost.filter(|_| has_cost).map(|cost| (None, format!("${cost:.2}")));
        let name = (mode > Mode::Normal).then(|| (Some(mode), mode.to_string()));
        let narrower: Vec<_> = name.into_iter().chain(gauges).chain(cost).collect();
        if !narrower.is_empty() {
            parts = narrower;
        }
        if parts.iter().map(|(_, text)| width_of(text) + 2).sum::<usize>()
            <= width.saturating_add(2)
        {
            let painted = parts
                .iter()
                .map(|(mode, text)| mode.map_or(text.clone(), |mode| colours.paint(mode, text)));
            return painted.collect::<Vec<_>>().join("  ");
        }
    }
    let plain: Vec<_> = parts.into_iter().map(|(_, text)| text).collect();
    colours.paint(mode, &cut(&plain.join(" "), width))
}

pub fn gauge(status: &LimitStatus, limit: &Limit, now: Timestamp, cells: usize) -> String {
    let (name, used) = match limit.axis {
        Axis::Context => ("ctx", status.context_percent.unwrap_or(limit.forecast.used)),
        Axis::FiveHour => ("5h", limit.forecast.used),
        Axis::SevenDay => ("7d", limit.forecast.used),
        _ => ("budget", limit.forecast.used),
    };
    let gap = if cells > 0 { " " } else { "" };
    let mut text = format!("{name} {}{gap}{}%", bar(used, cells), used.floor());
    let is_calm = limit.forecast.mode == Mode::Normal;
    if let Wall::In(left) = limit.forecast.wall
        && !is_calm
        && limit.forecast.mode != Mode::HardStopped
    {
        let _ = write!(text, " ⚠ ~{}", brief(left));
    }
    // A window that is nearly full but still NORMAL also shows its reset time, which explains why
    // there is no warning.
    if let Some(reset) = limit.resets_at.filter(|_| !is_calm || used >= 80.0) {
        let _ = write!(text, " ↻{}", brief(between(now, reset)));
    }
    text
}

/// How a line's colours are written.
#[derive(Clone, Copy)]
pub enum Colours {
    None,
    Ansi,
    Tmux,
}

impl Colours {
    /// `text` in the colour of `mode`.
    pub fn paint(self, mode: Mode, text: &str) -> String {
        let (code, style) = match mode {
            Mode::Normal => ("32", "fg=green"),
            Mode::Watch => ("33", "fg=yellow"),
            Mode::Prepare => ("1;33", "fg=yellow,bold"),
            Mode::Land => ("31", "fg=red"),
            Mode::Emergency | Mode::HardStopped => ("7;31", "fg=red,reverse"),
        };
        match self {
            Self::None => text.to_owned(),
            Self::Ansi => format!("\x1b[{code}m{text}\x1b[0m"),
            // tmux's own bar is green, so a calm gauge keeps the bar's colours.
            Self::Tmux if mode == Mode::Normal => text.to_owned(),
            Self::Tmux => format!("#[{style},bg=black]{text}#[default]"),
        }
    }
}
