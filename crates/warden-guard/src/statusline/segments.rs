//! Single parts of the status line, for a line that another program draws.

use std::ffi::OsString;
use std::path::Path;

use warden_burn::wall::{Axis, Mode};
use warden_core::StatusLineCall;
use warden_core::text::one_line;

use super::gauges::{Colours, gauge};
use crate::record::file;
use crate::sensor::{Figures, StatusRecord};
use crate::{Guard, LimitStatus};

/// The parts of the status line that `--segment` asks for.
pub struct Segments {
    names: String,
    colours: Colours,
}

/// The value of `flag`, given as two words or with `=`.
fn value_of(flag: &str, arguments: &[OsString]) -> Option<String> {
    let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    let joined = words.iter().find_map(|word| word.strip_prefix(flag)?.strip_prefix('='));
    let apart =
        || Some(words.get(words.iter().position(|word| word == flag)? + 1).map_or("", |own| own));
    joined.or_else(apart).map(str::to_owned)
}

impl Segments {
    /// The segments that the status line's `arguments` ask for, if they ask for any.
    pub fn asked_in(arguments: &[OsString]) -> Option<Self> {
        let colours = match value_of("--color", arguments).as_deref() {
            Some("ansi") => Colours::Ansi,
            Some("tmux") => Colours::Tmux,
            _ => Colours::None,
        };
        Some(Self { names: value_of("--segment", arguments)?, colours })
    }

    /// Records the figures in `call`, if it has any, and returns the segments' text. A segment with
    /// nothing to show is left out.
    pub fn draw(&self, guard: &Guard, call: &StatusLineCall) -> String {
        let status = match &call.figures {
            _ if !guard.settings.enabled => LimitStatus::default(),
            Some(figures) => {
                let record = guard.record(&call.session);
                guard.record_figures(&record, call.folder.clone(), Figures::of(figures))
            }
            None => status_in(guard, &std::env::current_dir().unwrap_or_default()),
        };
        let of_limit = |axis| {
            let limit = status.limits.iter().find(|limit| limit.axis == axis)?;
            Some(self.colours.paint(limit.forecast.mode, &gauge(&status, limit, guard.now, 0)))
        };
        let segment = |name: &str| match name.trim() {
            "mode" => Some(status.mode())
                .filter(|mode| *mode > Mode::Normal)
                .map(|mode| self.colours.paint(mode, &mode.to_string())),
            "ctx" => of_limit(Axis::Context),
            "5h" => of_limit(Axis::FiveHour),
            "7d" => of_limit(Axis::SevenDay),
            "budget" => of_limit(Axis::Spend),
            "cost" => status.cost.map(|cost| format!("${cost:.2}")),
            // The line is the only place in which the person would see an error.
            other => Some(format!(
                "[no segment `{}`: use mode, ctx, 5h, 7d, budget or cost]",
                one_line(other, 20)
            )),
        };
        self.names.split(',').filter_map(segment).collect::<Vec<_>>().join("  ")
    }
}

/// The status of the open session that last answered in `folder`, or in a parent of it. With no such
/// session it has only the plan's limits, because the context of a closed one is of no interest.
fn status_in(guard: &Guard, folder: &Path) -> LimitStatus {
    let open = guard.sessions.open().into_iter().filter(|open| folder.starts_with(&open.folder));
    let recorded = open.filter_map(|open| guard.record(&open.id).load(file::STATUS_RECORD));
    match recorded.max_by_key(|own: &StatusRecord| (own.folder.clone(), own.at)) {
        Some(latest) => guard.limit_status_of(&guard.record(&latest.session)),
        None => LimitStatus { limits: guard.plan(), ..LimitStatus::default() },
    }
}
