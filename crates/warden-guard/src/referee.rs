//! The referee: fixed rules that stop a session. A wrong stop costs more than a missed one, so each
//! cause stops a session only once, and deleting one file lifts the stop.

use std::time::Duration;

use warden_core::Result;
use warden_core::text::{shell_word, thousands};
use warden_core::time::{between, roughly};
use warden_host::files;

use crate::Guard;
use crate::handoff::TranscriptState;
use crate::record::{Record, Start, file};
use crate::sensor::StatusRecord;

/// Only the failed turns within this time count toward the referee's limit on failures.
const LOOP_WINDOW: Duration = Duration::from_secs(600);
const KILL: &str = "KILL";

/// A verdict of the referee that currently blocks a session.
pub struct Block {
    /// Whether prompts are refused too, and not only tool calls.
    pub is_kill: bool,
    pub text: String,
}

impl Guard {
    /// Stops the session if its transcript shows that it is over the token budget, or that too many
    /// turns in a row have failed.
    pub(crate) fn judge(&self, record: &Record, state: &TranscriptState) -> Result<()> {
        let contents = &state.contents;
        let settings = &self.settings;
        let failures =
            contents.failures.iter().filter(|at| between(**at, self.now) <= LOOP_WINDOW).count();
        if (1..contents.consumed).contains(&settings.token_budget) {
            let [consumed, budget] = [contents.consumed, settings.token_budget].map(thousands);
            let why =
                format!("it has consumed {consumed} tokens, and referee_token_budget is {budget}");
            self.rule(record, KILL, &format!("budget {budget}"), &why)?;
        }
        if (1..=failures as u64).contains(&settings.most_failures) {
            self.rule(record, KILL, "errors", &format!("{failures} turns in a row have failed"))?;
        }
        Ok(())
    }

    /// Records `verdict` against the session, if the referee is on and this `cause` has not stopped
    /// the session before.
    fn rule(&self, record: &Record, verdict: &str, cause: &str, why: &str) -> Result<()> {
        match self.settings.referee
            && !self.sessions.is_only_observed()
            && record.once(&format!("referee {cause}"))
        {
            true => {
                files::publish(&record.path(file::BLOCKED), format!("{verdict}: {why}").as_bytes())
            }
            false => Ok(()),
        }
    }

    /// Pauses the session if it is too old or its context is too full, and returns the verdict that
    /// is in force, if any.
    pub(crate) fn verdict_in_force(&self, record: &Record) -> Result<Option<Block>> {
        let settings = &self.settings;
        let path = record.path(file::BLOCKED);
        if !settings.referee {
            return Ok(None);
        } else if !record.has(file::BLOCKED) {
            let age = record.load(file::START).map(|start: Start| start.age(self.now));
            if let Some(age) = age.filter(|age| {
                !settings.longest_session.is_zero() && *age > settings.longest_session
            }) {
                self.rule(
                    record,
                    "PAUSE",
                    "age",
                    &format!("it has been open for {}", roughly(age)),
                )?;
            }
            let used =
                record.load(file::STATUS_RECORD).and_then(|own: StatusRecord| own.figures.percent);
            let most = settings.ceiling_percent;
            if let Some(used) = used.filter(|used| most > 0 && *used > most as f64) {
                let why =
                    format!("its context is {used}% full, and referee_context_percent is {most}");
                self.rule(record, "PAUSE", "context", &why)?;
            }
        }
        Ok(files::read_text(&path)?.map(|verdict| Block {
            is_kill: verdict.starts_with(KILL),
            text: format!(
                "session-warden's referee has stopped this session. {verdict}. Tell the person, and \
                 do not work around it. They can start afresh with /reboot, or lift it: rm {}",
                shell_word(&path.to_string_lossy())
            ),
        }))
    }
}
