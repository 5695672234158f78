//! What to do about a chat whose last turn failed: the mildest remedy that can work.

use std::time::Duration;

use jiff::Timestamp;

use super::rules::{Ruling, predates_supervision};
use super::{Action, Diagnosis, Evidence, Finding, Gate, Limits, Reason, Verdict};
use crate::text::one_line;
use crate::time::{after, between, roughly};
use crate::{Cause, Failure};

/// How long to wait after a limit's stated reset time before a retry. Providers lift a limit a
/// moment after the time that they name.
const CLEARING_MARGIN: Duration = Duration::from_secs(30);

struct FailedTurn<'a> {
    seen: &'a Evidence<'a>,
    failure: &'a Failure,
    at: Timestamp,
    limits: &'a Limits,
    now: Timestamp,
}

/// Judges a chat whose last turn failed, by the failure's cause and its diagnosis. `unhelpful` is
/// the number of remedies in a row that have not helped.
pub(super) fn judge(
    seen: &Evidence<'_>,
    failure: &Failure,
    unhelpful: u64,
    limits: &Limits,
    now: Timestamp,
) -> Ruling {
    let turn = FailedTurn { seen, failure, at: seen.quiet_since(now), limits, now };
    match (failure.cause, seen.diagnosis) {
        _ if predates_supervision(seen, turn.at, limits) => (Verdict::Leave, None),
        (Cause::Session, _) => turn.after_grace(Action::Rotate, Reason::Failed),
        (_, Diagnosis::Waits) => (Verdict::Alert(turn.finding(Reason::Outside)), None),
        (_, Diagnosis::Passed) if turn.awaits_its_retry() => (Verdict::Leave, None),
        (_, Diagnosis::Passed) => (Verdict::Act(Action::Wake, turn.finding(Reason::Outside)), None),
        (Cause::Unknown, Diagnosis::None | Diagnosis::ModelWorks) => turn.of_unknown_cause(),
        _ => turn.retry_on_a_timer(unhelpful),
    }
}

impl FailedTurn<'_> {
    fn age(&self) -> Duration {
        self.seen.age(self.at, self.now)
    }

    fn finding(&self, reason: Reason) -> Finding {
        let Failure { cause, message, .. } = self.failure;
        let mut evidence = format!("the last turn failed {} ago ({cause})", roughly(self.age()));
        if !message.is_empty() {
            evidence += &format!(": {}", one_line(message, 200));
        }
        Finding::new(reason, evidence)
    }

    /// Whether a retry was already queued after this failure. A second retry would only repeat it.
    fn awaits_its_retry(&self) -> bool {
        self.seen.remedies.last_remedy.is_some_and(|at| self.at <= at && at <= self.now)
    }

    fn too_old(&self) -> Ruling {
        match self.at >= self.seen.watching_since {
            true => (Verdict::Alert(self.finding(Reason::Unanswered)), None),
            false => (Verdict::Leave, None),
        }
    }

    /// Applies `action` once `failed_grace` has passed, which gives the runtime time to repair the
    /// turn by itself. A turn older than `repair_window` is not repaired.
    fn after_grace(&self, action: Action, reason: Reason) -> Ruling {
        match self.limits.failed_grace.checked_sub(self.age()) {
            Some(rest) if !rest.is_zero() => {
                (Verdict::Hold(Gate::Grace, self.finding(reason)), Some(after(self.now, rest)))
            }
            _ if self.age() > self.limits.repair_window => self.too_old(),
            _ => (Verdict::Act(action, self.finding(reason)), None),
        }
    }

    /// Judges a failure of unknown cause, which is first retried once in the same session. If the
    /// retry fails too, the chat is rotated only if the model works without this session, because
    /// only that shows the session to be the cause.
    fn of_unknown_cause(&self) -> Ruling {
        let was_retried = self.seen.remedies.last_retry > self.seen.vitals.last_answer;
        if !was_retried {
            return self.after_grace(Action::Wake, Reason::Unexplained);
        } else if self.awaits_its_retry() {
            return (Verdict::Leave, None);
        } else if self.age() > self.limits.repair_window {
            return self.too_old();
        } else if self.seen.diagnosis != Diagnosis::ModelWorks {
            return (Verdict::Alert(self.finding(Reason::Unexplained)), None);
        }
        let mut finding = self.finding(Reason::Failed);
        finding.evidence += "; a retry failed too, and the model works without this session";
        (Verdict::Act(Action::Rotate, finding), None)
    }

    fn retry_on_a_timer(&self, unhelpful: u64) -> Ruling {
        let Limits { outside_retry, back_off, repair_window, .. } = *self.limits;
        let wait =
            outside_retry.saturating_mul(1 << unhelpful.min(16)).min(back_off.max(outside_retry));
        let retry_at = match self.failure.clears_at {
            Some(clears_at) if clears_at > self.at => after(clears_at, CLEARING_MARGIN),
            _ => after(self.at, wait),
        };
        let mut finding = self.finding(Reason::Outside);
        if self.now < retry_at {
            finding.evidence += &format!("; next try in {}", roughly(between(self.now, retry_at)));
            (Verdict::Alert(finding), Some(retry_at))
        } else if self.awaits_its_retry() {
            (Verdict::Leave, None)
        } else if self.seen.time_to_wake(retry_at, self.now) > repair_window {
            self.too_old()
        } else {
            (Verdict::Act(Action::Wake, finding), None)
        }
    }
}
