//! The status line. It records the figures in the runtime's payload, and shows how near each limit
//! is.

mod chain;
mod gauges;
mod segments;
pub(crate) mod subagents;

use unicode_width::UnicodeWidthChar;
use warden_burn::wall::Mode;
use warden_core::{Error, StatusLineCall};

use crate::sensor::Figures;
use crate::{Guard, HowToContinue};

use gauges::Colours;
pub use gauges::{bar, brief};
pub use segments::Segments;

/// Records the figures in `call`, and returns the status line's text. It also returns any error
/// from the chained status line, for the caller to log.
pub fn draw(
    guard: &Guard,
    call: &StatusLineCall,
    input: &[u8],
    how_to_continue: HowToContinue<'_>,
) -> (String, Option<Error>) {
    let record = guard.record(&call.session);
    let figures = call.figures.as_ref().filter(|_| guard.settings.enabled);
    // Record the figures before running the chained line, because the runtime kills this process if
    // the next refresh starts first.
    let status = figures
        .map(|figures| guard.record_figures(&record, call.folder.clone(), Figures::of(figures)));
    let (mut text, fault) =
        match call.chained.as_ref().map(|command| chain::run(guard, command, input)) {
            Some(Ok(theirs)) => (theirs, None),
            Some(Err(fault)) => ("⋯".into(), Some(fault)),
            None => (String::new(), None),
        };
    let Some(status) = status.filter(|_| guard.settings.gauges) else { return (text, fault) };

    let columns = guard.env.get("COLUMNS").and_then(|columns| columns.parse::<usize>().ok());
    let width = columns
        .filter(|all| *all > 0)
        .map_or(usize::MAX, |all| all.saturating_sub(call.margin).max(1));
    let mut room = width;
    if !text.is_empty() && guard.settings.own_line {
        text.push('\n');
    } else if !text.is_empty() {
        text.push_str("  ");
        room = width.saturating_sub(width_of(text.rsplit('\n').next().unwrap_or_default()));
    }
    let colours = if guard.env.get("NO_COLOR").is_none() { Colours::Ansi } else { Colours::None };
    text += &gauges::line(&status, guard.now, room, colours);
    if let Some(limit) = status.worst().filter(|limit| limit.forecast.mode == Mode::HardStopped) {
        text = text + "\n" + &cut(&how_to_continue(limit), width);
    }
    if guard.settings.subagent_rows {
        for row in subagents::rows(guard, &record, call, width) {
            text = text + "\n" + &row;
        }
    }
    (text, fault)
}

/// The width of `text` in terminal columns, ignoring colour codes.
fn width_of(text: &str) -> usize {
    anstream::adapter::strip_str(text).flat_map(str::chars).filter_map(char::width).sum()
}

/// Truncates `text`, which must have no colour codes, to `width` columns. A truncated text ends in
/// an ellipsis.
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
