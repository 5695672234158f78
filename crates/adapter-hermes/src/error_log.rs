//! Reads `logs/errors.log`, the only place where Hermes records why a turn failed.

use jiff::SignedDuration;
use warden_core::text::one_line;
use warden_core::{Cause, Failure, Timestamp};
use warden_host::files;

use crate::Home;
use crate::chat::Chat;

const TAIL: u64 = 512 << 10;
/// Fifteen minutes, in seconds. Every time zone's offset from UTC is a multiple of this.
const ZONE_STEP: i64 = 900;
/// Phrases in the log that mean that a turn has given up, each with the cause if the phrase alone
/// determines it.
const FAILURE_PHRASES: [(&str, Option<Cause>); 7] = [
    ("Non-retryable client error", None),
    ("API call failed after", None),
    ("Invalid API response after", None),
    ("Agent error in session", None),
    ("compression failed after", Some(Cause::Session)),
    ("Cannot compress further", Some(Cause::Session)),
    ("Context overflow", Some(Cause::Session)),
];

/// The latest errors, each with its time and the rest of its line.
#[derive(Default)]
pub struct ErrorLog(Vec<(Timestamp, String)>);

impl ErrorLog {
    /// Reads the recent errors of `home`. If another home's gateway serves this profile, that log
    /// is read too, because the error may be in either.
    pub fn read(home: &Home) -> Self {
        let homes = [home.clone()].into_iter().chain(home.serving_home());
        let mut errors: Vec<_> = homes.flat_map(|home| Self::in_home(&home).0).collect();
        errors.sort_by_key(|(at, _)| *at);
        Self(errors)
    }

    fn in_home(home: &Home) -> Self {
        let path = home.folder.join("logs/errors.log");
        let (Ok(tail), Some(written)) = (files::tail(&path, TAIL), files::modified(&path)) else {
            return Self::default();
        };
        let tail = String::from_utf8_lossy(&tail);
        let lines: Vec<_> = tail.lines().filter_map(dated).collect();
        // The log's times are local and name no zone. Infer the offset by comparing the last line's
        // time with the file's modification time.
        let ahead = lines.last().map_or(0, |(last, _)| last.as_second() - written.as_second());
        let zone =
            SignedDuration::from_secs((ahead + ZONE_STEP / 2).div_euclid(ZONE_STEP) * ZONE_STEP);
        let error = |(local, rest): (Timestamp, &str)| {
            Some((local.checked_sub(zone).ok()?, rest.strip_prefix(" ERROR ")?.to_owned()))
        };
        Self(lines.into_iter().filter_map(error).collect())
    }

    /// The time and details of the latest failure of a turn of `chat`, if there is one at or after
    /// `since`.
    pub fn failure(&self, chat: &Chat<'_>, since: Timestamp) -> Option<(Timestamp, Failure)> {
        self.0.iter().rev().take_while(|(at, _)| *at >= since).find_map(|(at, line)| {
            let (logger, message) = line.split_once(": ")?;
            let session = logger.strip_prefix('[').and_then(|rest| rest.split_once(']'));
            let is_its_own = session.is_some_and(|(id, _)| chat.conversation.holds(id))
                || message.strip_prefix("Agent error in session ") == Some(&chat.route.key);
            let (_, cause) =
                FAILURE_PHRASES.iter().find(|(words, _)| is_its_own && message.contains(words))?;
            let message = message.split(" | provider=").next().unwrap_or_default();
            let mut failure = Failure::new(None, one_line(message, 500));
            failure.cause = cause.unwrap_or(failure.cause);
            Some((*at, failure))
        })
    }
}

/// The time at the start of `line`, read as if it were UTC, and what follows it.
fn dated(line: &str) -> Option<(Timestamp, &str)> {
    let (time, rest) = line.split_at_checked("2026-12-25 14:08:24,152".len())?;
    Some((format!("{time}Z").parse().ok()?, rest))
}
