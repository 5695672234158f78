//! The log of an account's quota usage, which every status line appends to.
//!
//! The log needs no lock. Updates are appended to one file per day, and a snapshot caches the state
//! that those files give up to some offset. Every snapshot is valid, so it does not matter which
//! process writes the last one.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_burn::quota::{Limit, News, Quota, worst};
use warden_burn::wall::{Ladder, Mode};
use warden_core::text::{stable_hash, unique_name};
use warden_core::{Result, RuntimeId, Timestamp};
use warden_host::files;

use crate::base::Base;

/// How many days of the log are kept. No quota window is longer than this.
const DAYS_KEPT: i64 = 8;
/// How many new bytes of log make it worth saving a snapshot. Reading fewer is faster than writing
/// the snapshot.
const SNAPSHOT_AFTER: usize = 2048;

/// What is known of a person's accounts beyond the quota logs. The methods block.
pub trait Plans: Send + Sync {
    /// The limits that runtimes record in their own files, each with the name of its account.
    fn recorded_limits(&self) -> Vec<(String, Vec<Limit>)>;

    /// The accounts of `runtime` that a limit has stopped, where the limit's window is not known.
    fn refusals(&self, runtime: &RuntimeId) -> Vec<Refusal>;

    /// The command that continues stopped work in an account that has room, if there is one.
    fn command_with_room(&self) -> Option<String>;
}

/// A limit that is known only from the request that it refused.
pub struct Refusal {
    /// The name of the account.
    pub account: String,
    /// The id of the session that was stopped.
    pub session: String,
    /// When the limit lifts, if the provider said so.
    pub until: Option<Timestamp>,
    /// The command that continues the work in another account that has room, if there is one.
    pub with_room: Option<String>,
}

/// Of these `limits`, the most urgent one if it has reached the mode LAND or a later one.
pub(crate) fn near_limit(limits: &[Limit]) -> Option<Limit> {
    worst(limits).copied().filter(|limit| limit.forecast.mode >= Mode::Land)
}

/// The quota log of one account. Its methods block briefly.
#[derive(Clone, Debug)]
pub struct QuotaLog(PathBuf);

/// The state of the quota after the log has been read up to byte `offset` of the file for `day`.
#[derive(Serialize, Deserialize)]
struct Snapshot {
    day: i64,
    offset: u64,
    quota: Quota,
}

fn day_of(at: Timestamp) -> i64 {
    at.as_second().div_euclid(Duration::from_hours(24).as_secs().cast_signed())
}

impl QuotaLog {
    /// The log of `account` in the state folder `state`.
    pub fn new(state: &Path, account: &str) -> Self {
        Self(state.join("quota").join(unique_name(account)))
    }

    /// The logs of all accounts in the state folder `state`.
    pub fn all(state: &Path) -> Vec<Self> {
        files::list(&state.join("quota")).unwrap_or_default().into_iter().map(Self).collect()
    }

    /// Whether anything was ever recorded.
    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    fn file_of(&self, day: i64) -> PathBuf {
        self.0.join(format!("{day}.jsonl"))
    }

    /// The path of the snapshot for `ladder`. A snapshot contains modes, which depend on the
    /// ladder's thresholds, and a project can have its own ladder.
    fn snapshot_of(&self, ladder: &Ladder) -> PathBuf {
        self.0.join(format!("snapshot-{:x}.json", stable_hash(format!("{ladder:?}").as_bytes())))
    }

    /// Appends `news` to the log, with the time `now`.
    pub fn add(&self, now: Timestamp, news: &[News]) -> Result<()> {
        // The leading newline separates this line from an earlier one that a full disk cut short.
        let line = |news| format!("\n{}\n", serde_json::json!((now.as_second(), news)));
        let lines: String = news.iter().map(line).collect();
        if lines.is_empty() { Ok(()) } else { files::append(&self.file_of(day_of(now)), &lines) }
    }

    /// The state at `now` of each quota window for which the log has data.
    pub fn limits(&self, now: Timestamp, ladder: &Ladder) -> Vec<Limit> {
        self.read(now, ladder).0.quota.limits(now, ladder)
    }

    /// Like [`limits`](Self::limits), but may save a snapshot and delete old files.
    pub fn limits_and_compact(&self, now: Timestamp, ladder: &Ladder) -> Vec<Limit> {
        let (snapshot, new_bytes, first_day) = self.read(now, ladder);
        let is_new_day = first_day < snapshot.day && self.0.exists();
        if new_bytes >= SNAPSHOT_AFTER || is_new_day {
            // A failure to save is ignored, because the snapshot is only a cache.
            let bytes = files::to_json(&snapshot);
            let _ = files::publish(&self.snapshot_of(ladder), &bytes);
        }
        for path in is_new_day.then(|| files::list(&self.0).ok()).into_iter().flatten().flatten() {
            let day = path.file_stem().and_then(|stem| stem.to_str()?.parse::<i64>().ok());
            let day = day.or_else(|| files::modified(&path).map(day_of));
            if day.is_some_and(|day| day < snapshot.day - DAYS_KEPT) {
                let _ = files::remove(&path);
            }
        }
        snapshot.quota.limits(now, ladder)
    }

    /// Loads the stored snapshot and applies the log entries that follow it. Returns the updated
    /// snapshot, how many bytes of log were read, and the day at which reading began.
    fn read(&self, now: Timestamp, ladder: &Ladder) -> (Snapshot, usize, i64) {
        let today = day_of(now);
        let mut snapshot = files::read_json(&self.snapshot_of(ladder))
            .filter(|stored: &Snapshot| (today - DAYS_KEPT..=today).contains(&stored.day))
            .unwrap_or(Snapshot { day: today - DAYS_KEPT, offset: 0, quota: Quota::default() });
        let first_day = snapshot.day;
        let mut new_bytes = 0;
        for day in first_day..=today {
            let start = if day == first_day { snapshot.offset } else { 0 };
            let mut bytes = Vec::new();
            let _ = files::read_with(&self.file_of(day), |mut file| {
                file.seek(SeekFrom::Start(start)).and_then(|_| file.read_to_end(&mut bytes))
            });
            bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
            for line in bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
                if let Ok((second, news)) = serde_json::from_slice(line)
                    && let Ok(at) = Timestamp::from_second(second)
                {
                    snapshot.quota.add(at, news, ladder);
                }
            }
            new_bytes += bytes.len();
            snapshot.day = day;
            snapshot.offset = start.saturating_add(bytes.len() as u64);
        }
        (snapshot, new_bytes, first_day)
    }
}

impl QuotaLog {
    /// Returns one entry for each account that has quota data: its most urgent window if that has
    /// reached the mode LAND or a later one, and otherwise `None`.
    pub(crate) fn near_limits(base: &Base) -> Vec<Option<Limit>> {
        let logs = base.path("").map(|state| Self::all(&state)).unwrap_or_default();
        let known = logs.iter().map(|log| log.limits(base.now(), &base.settings().ladder));

        known.filter(|limits| !limits.is_empty()).map(|limits| near_limit(&limits)).collect()
    }
}
