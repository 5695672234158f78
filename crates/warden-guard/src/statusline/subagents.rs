//! A row for each running subagent. The hooks note when each starts and stops.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use warden_burn::wall::context_used;
use warden_core::text::{one_line, unique_name};
use warden_core::time::between;
use warden_core::{Event, EventKind, EventSink, Result, Timestamp, Wants};
use warden_extract::{claude, jsonl};
use warden_host::files;

use super::{brief, cut, width_of};
use crate::Guard;
use crate::record::{Record, as_json, file, load};

const MOST_ROWS: usize = 5;
const RUNS_KEPT: usize = 30;
/// The last call is as a rule within the first of these many bytes from the end.
const TAILS: [u64; 2] = [32 << 10, 512 << 10];

#[derive(Serialize, Deserialize)]
struct Running {
    id: String,
    kind: String,
    since: Timestamp,
    /// The median length of the project's earlier runs of this kind, and their number.
    usual: Option<(Duration, usize)>,
}

fn place_of(record: &Record, id: &str) -> PathBuf {
    record.path(file::SUBAGENTS).join(unique_name(id))
}

fn runs_of(guard: &Guard, project: &Path, kind: &str) -> (PathBuf, Vec<u64>) {
    let path = guard.path("runs").join(unique_name(&format!("{kind} {}", project.display())));
    let seconds = load(&path).unwrap_or_default();
    (path, seconds)
}

pub fn started(guard: &Guard, record: &Record, project: &Path, id: &str, kind: &str) -> Result<()> {
    let (_, mut seconds) = runs_of(guard, project, kind);
    seconds.sort_unstable();
    let median = seconds.get(seconds.len() / 2).map(|median| Duration::from_secs(*median));
    let usual = median.map(|median| (median, seconds.len()));
    let running = Running { id: id.into(), kind: kind.into(), since: guard.now, usual };
    files::publish(&place_of(record, id), &as_json(&running))
}

pub fn stopped(guard: &Guard, record: &Record, project: &Path, id: &str) -> Result<()> {
    let Some(Running { kind, since, .. }) = load(&place_of(record, id)) else { return Ok(()) };
    files::remove(&place_of(record, id))?;
    let (path, mut seconds) = runs_of(guard, project, &kind);
    seconds.push(between(since, guard.now).as_secs());
    files::publish(&path, &as_json(&&seconds[seconds.len().saturating_sub(RUNS_KEPT)..]))
}

/// Forgets all but these. One that was killed has no last event.
pub fn keep_only<'a>(record: &Record, ids: impl Iterator<Item = &'a str>) -> Result<()> {
    let kept: Vec<_> = ids.map(|id| place_of(record, id)).collect();
    let mut gone = files::list(&record.path(file::SUBAGENTS))?;
    gone.retain(|path| !kept.contains(path));
    gone.iter().try_for_each(|path| files::remove(path).map(drop))
}

pub(super) fn rows(guard: &Guard, record: &Record, payload: &Value, width: usize) -> Vec<String> {
    let paths = files::list(&record.path(file::SUBAGENTS)).unwrap_or_default();
    let mut running: Vec<Running> = paths.iter().filter_map(|path| load(path)).collect();
    running.sort_by_key(|one| one.since);
    let more =
        running.len().checked_sub(MOST_ROWS + 1).map(|more| format!("and {} more", more + 1));
    let rows = running.iter().take(MOST_ROWS).filter_map(|one| row(guard, one, payload, width));
    rows.chain(more).collect()
}

fn row(guard: &Guard, running: &Running, payload: &Value, width: usize) -> Option<String> {
    let folder =
        Path::new(payload["transcript_path"].as_str()?).with_extension("").join("subagents");
    let path = |ending| folder.join(format!("agent-{}.{ending}", running.id));
    let about: Value = load(&path("meta.json")).unwrap_or_default();
    (about["finished"] != true).then_some(())?;

    let age = between(running.since, guard.now);
    let mut meters = brief(age);
    if let Some((median, count)) = running.usual {
        meters += &format!(" of ≈{} (n={count})", brief(median));
    }
    if let Some((model, tokens)) = last_call(&path("jsonl")) {
        let shared = payload["context_window"]["context_window_size"].as_u64();
        let is_shared = payload["model"]["id"].as_str().is_some_and(|own| own.starts_with(&model));
        let window = shared
            .filter(|_| is_shared)
            .or_else(|| claude::window_of(&model).filter(|window| tokens <= *window));
        let share = window.filter(|window| *window > 0).map(|window| {
            let warning =
                if context_used(tokens, window) >= 90.0 { " ⚠ nearly full" } else { "" };
            format!("/{}k ({}%){warning}", window / 1000, tokens.saturating_mul(100) / window)
        });
        meters = format!("ctx {}k{} · {meters}", tokens / 1000, share.unwrap_or_default());
    }
    let task = about["description"].as_str().map(|task| format!(" · {}", one_line(task, 80)));
    let name = one_line(&running.kind, 40) + &task.unwrap_or_default();
    Some(match width.checked_sub(width_of(&meters) + 3).filter(|room| *room > 3) {
        Some(room) => format!("{} · {meters}", cut(&name, room)),
        None => cut(&meters, width),
    })
}

struct LastCall(Option<(String, u64)>);

impl EventSink for LastCall {
    fn wants(&self) -> Wants {
        Wants::USAGE
    }

    fn event(&mut self, event: Event) {
        if let EventKind::Usage(usage) = event.kind
            && !usage.is_aside
        {
            self.0 = Some((usage.model.clone(), usage.context()));
        }
    }
}

/// The model and the prompt size of the last call in a transcript.
fn last_call(transcript: &Path) -> Option<(String, u64)> {
    TAILS.into_iter().find_map(|length| {
        let tail = files::tail(transcript, length).ok()?;
        memchr::memmem::rfind_iter(&tail, b"\"usage\":").find_map(|at| {
            let start = memchr::memrchr(b'\n', &tail[..at]).map_or(0, |end| end + 1);
            let end = at + memchr::memchr(b'\n', &tail[at..])?;
            let mut last = LastCall(None);
            jsonl::read_record(
                &tail[start..end],
                &claude::Transcript,
                &mut String::new(),
                &mut last,
            );
            last.0
        })
    })
}
