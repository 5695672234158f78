//! `doctor --resume`: whether a fresh session could continue the work.

use warden_core::{Check, Error, ErrorKind, Result};
use warden_guard::{Guard, Resumption};
use warden_ops::doctor::Report;

use crate::app::{App, here};

/// Checks whether the work of `session`, or else of the last session in the current folder, could
/// be resumed. With `is_cold`, the handoff is also tried on a model, whose answer is returned.
pub async fn check(
    app: &App,
    session: Option<&str>,
    is_cold: bool,
) -> Result<(Report, Option<String>)> {
    let (guard, session) = app.guard_for(session)?;
    let (mut checks, found) = guard.readiness(session.as_deref(), &here()?);
    let mut answer = None;
    if let Some(found) = found.filter(|_| is_cold && !app.is_dry()) {
        match cold_read(app, &guard, &found).await {
            Ok((said, of_it)) => {
                answer = Some(said);
                checks.extend(of_it);
            }
            Err(fault) => checks.push(Check::fail(
                "cold read",
                fault.to_string(),
                "session-warden config get summary_model",
            )),
        }
    }
    Ok((Report(checks), answer))
}

/// Tries the handoff on a model that has not seen the session, only the handoff and the
/// checkpoint's files. Returns the model's answer and the checks of that answer.
async fn cold_read(app: &App, guard: &Guard, found: &Resumption) -> Result<(String, Vec<Check>)> {
    let trial = guard.cold_read(found)?;
    let capped =
        || Error::new(ErrorKind::Refused, "today's model calls are used up (summary_daily_cap)");
    let supervisor = app.supervisor()?;
    let provider = trial.provider.as_deref();
    if provider.is_some() && supervisor.has_model() && !supervisor.model_may_read(provider) {
        let error =
            Error::new(ErrorKind::Refused, "the session did not run on the provider of `claude`");
        return Err(error.remedy("To send its handoff there, set summary_model"));
    }
    let answer = supervisor.ask("cold read", &trial.question).await?.ok_or_else(capped)?;
    Ok((answer.clone(), trial.checks(&answer)))
}
