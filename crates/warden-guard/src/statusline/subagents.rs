//! The status line's rows for running subagents. The hooks record when each subagent starts and
//! stops.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_burn::wall::context_used;
use warden_core::text::{one_line, unique_name};
use warden_core::time::between;
use warden_core::{Result, StatusLineCall, Timestamp};
use warden_host::files;

use super::{brief, cut, width_of};
use crate::Guard;
use crate::record::{Record, file};

const MOST_ROWS: usize = 5;
const RUNS_KEPT: usize = 30;

#[derive(Serialize, Deserialize)]
struct Running {
    id: String,
    kind: String,
    since: Timestamp,
    /// The median duration of the project's earlier subagents of this kind, and how many runs that
    /// is based on.
    usual: Option<(Duration, usize)>,
}

fn place_of(record: &Record, id: &str) -> PathBuf {
    record.path(file::SUBAGENTS).join(unique_name(id))
}

/// The file that stores how long the project's recent subagents of this `kind` ran, and those
/// durations in seconds.
fn runs_of(guard: &Guard, project: &Path, kind: &str) -> (PathBuf, Vec<u64>) {
    let path = guard.path("runs").join(unique_name(&format!("{kind} {}", project.display())));
    let seconds = files::read_json(&path).unwrap_or_default();
    (path, seconds)
}

pub fn started(guard: &Guard, record: &Record, project: &Path, id: &str, kind: &str) -> Result<()> {
    let (_, mut seconds) = runs_of(guard, project, kind);
    seconds.sort_unstable();
    let median = seconds.get(seconds.len() / 2).map(|median| Duration::from_secs(*median));
    let usual = median.map(|median| (median, seconds.len()));
    let running = Running { id: id.into(), kind: kind.into(), since: guard.now, usual };
    files::publish(&place_of(record, id), &files::to_json(&running))
}

pub fn stopped(guard: &Guard, record: &Record, project: &Path, id: &str) -> Result<()> {
    let Some(Running { kind, since, .. }) = files::read_json(&place_of(record, id)) else {
        return Ok(());
    };
    files::remove(&place_of(record, id))?;
    let (path, mut seconds) = runs_of(guard, project, &kind);
    seconds.push(between(since, guard.now).as_secs());
    files::publish(&path, &files::to_json(&&seconds[seconds.len().saturating_sub(RUNS_KEPT)..]))
}

/// Forgets every running subagent that is not in `ids`. This is needed because a subagent that was
/// killed sends no stop event.
pub fn keep_only(record: &Record, ids: &[String]) -> Result<()> {
    let kept: Vec<_> = ids.iter().map(|id| place_of(record, id)).collect();
    let mut gone = files::list(&record.path(file::SUBAGENTS))?;
    gone.retain(|path| !kept.contains(path));
    gone.iter().try_for_each(|path| files::remove(path).map(drop))
}

pub(super) fn rows(
    guard: &Guard,
    record: &Record,
    call: &StatusLineCall,
    width: usize,
) -> Vec<String> {
    let paths = files::list(&record.path(file::SUBAGENTS)).unwrap_or_default();
    let mut running: Vec<Running> =
        paths.iter().filter_map(|path| files::read_json(path)).collect();
    running.sort_by_key(|one| one.since);
    let more =
        running.len().checked_sub(MOST_ROWS + 1).map(|more| format!("and {} more", more + 1));
    let rows = running.iter().take(MOST_ROWS).filter_map(|one| row(guard, one, call, width));
    rows.chain(more).collect()
}

fn row(guard: &Guard, running: &Running, call: &StatusLineCall, width: usize) -> Option<String> {
    let progress = guard.sessions.subagent(call, &running.id)?;

    let age = between(running.since, guard.now);
    let mut meters = brief(age);
    if let Some((median, count)) = running.usual {
        meters += &format!(" of ≈{} (n={count})", brief(median));
    }
    if let Some(tokens) = progress.tokens {
        let share = progress.window.filter(|window| *window > 0).map(|window| {
            let warning =
                if context_used(tokens, window) >= 90.0 { " ⚠ nearly full" } else { "" };
            format!("/{}k ({}%){warning}", window / 1000, tokens.saturating_mul(100) / window)
        });
        meters = format!("ctx {}k{} · {meters}", tokens / 1000, share.unwrap_or_default());
    }
    let task = progress.task.map(|task| format!(" · {}", one_line(&task, 80)));
    let name = one_line(&running.kind, 40) + &task.unwrap_or_default();
    Some(match width.checked_sub(width_of(&meters) + 3).filter(|room| *room > 3) {
        Some(room) => format!("{} · {meters}", cut(&name, room)),
        None => cut(&meters, width),
    })
}
