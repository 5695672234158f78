//! Chooses the session whose work `resume` prints or `continue` takes up, among all runtimes.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use warden_core::time::between;
use warden_core::{
    Activity, Cause, Error, Failure, Problem, Result, SessionFilter, SessionState, Timestamp,
    short_channel,
};
use warden_host::files;

use crate::handoff::{FULL_READ, Place};
use crate::record::file;
use crate::{Guard, Resumption};

/// How many of an account's latest sessions in a work tree are considered.
const CONSIDERED: usize = 8;
/// Work that was cut off comes first, unless other work there is this much newer.
const LEFT_BEHIND_AFTER: Duration = Duration::from_hours(24);

/// Is told of each file that cannot be read, and so may hide a better session.
type Report<'a> = &'a dyn Fn(&Problem);

/// What a session is chosen for.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    /// To be printed here. It is of this branch, and a closed session comes before an open one.
    Resume,
    /// To continue in a new session, in its own folder. It may be of any branch, and may be open.
    Continue,
    /// Like `Continue`, but a session that a limit has stopped comes before all others.
    AfterLimit,
}

/// The failure with which the last turn of `state` ended, if it is a limit.
pub fn limit_hit_by(state: &SessionState) -> Option<&Failure> {
    match &state.activity {
        Activity::Failed(failure) if matches!(failure.cause, Cause::RateLimit | Cause::Credit) => {
            Some(failure)
        }
        _ => None,
    }
}

/// A session that has worked in the place.
struct Candidate<'a> {
    guard: &'a Guard,
    session: String,
    at: Timestamp,
    is_scripted: bool,
    is_open: bool,
    state: Option<SessionState>,
    /// The session that this one continues. Finding it may take reading the transcript.
    predecessor: OnceCell<Option<String>>,
}

impl Candidate<'_> {
    fn has_failed(&self) -> bool {
        self.state.as_ref().is_some_and(|state| matches!(state.activity, Activity::Failed(_)))
    }

    /// Whether the last turn failed, or its process was killed. A turn that the person stopped was
    /// not cut off.
    fn was_cut_off(&self) -> bool {
        let record = self.guard.record(&self.session);
        let was_killed =
            || self.guard.transcript_state(&record, None, FULL_READ).ending().is_some();
        self.has_failed()
            || self.state.as_ref().is_some_and(|state| state.activity == Activity::Aborted)
                && was_killed()
    }

    /// When the session last did something.
    fn ended_at(&self) -> Timestamp {
        self.state.as_ref().map_or(self.at, |state| state.updated_at)
    }

    /// Whether one of `all` has worked after this session, and has sealed its own handoff.
    fn has_a_later_seal(&self, all: &[Self]) -> bool {
        let mut later =
            all.iter().filter(|other| !other.is_scripted && other.ended_at() > self.ended_at());
        later
            .any(|other| other.guard.saved_by(&other.session).is_some_and(|own| own.seal.is_some()))
    }

    /// Whether `continue` has given this session's handoff to another since it ended.
    fn was_continued(&self) -> bool {
        let given = files::list(&self.guard.record(&self.session).path(file::HANDED_ON));
        let second_of = |path: &PathBuf| path.file_stem()?.to_str()?.parse::<i64>().ok();
        given.iter().flatten().filter_map(second_of).any(|at| at >= self.ended_at().as_second())
    }

    /// The newest of `all` that has taken up this session's work since it ended.
    fn successor<'b>(&self, all: &'b [Self]) -> Option<&'b Self> {
        let was_handed_on = self.guard.record(&self.session).has(file::HANDED_ON);
        all.iter().filter(|other| other.at > self.ended_at() && other.session != self.session).find(
            |other| {
                let noted = other.guard.record(&other.session).load::<String>(file::FOLLOWS);
                let read = || {
                    other
                        .predecessor
                        .get_or_init(|| other.guard.predecessors(&other.session).into_iter().next())
                };
                noted.as_ref() == Some(&self.session)
                    || was_handed_on && read().as_ref() == Some(&self.session)
            },
        )
    }
}

/// The sessions of `guard` that have worked in `place`.
fn candidates<'a>(
    guard: &'a Guard,
    place: &Place,
    choice: Choice,
    report: Report<'_>,
) -> Vec<Candidate<'a>> {
    let listing = guard.sessions.latest(SessionFilter::InWorkTree(&place.root), CONSIDERED);
    listing.problems.iter().for_each(report);
    let mut listed = listing.sessions;
    let open = guard.sessions.open();
    let candidate = |session: String, at, is_scripted, state: Option<SessionState>| Candidate {
        guard,
        is_open: open.iter().any(|open| open.id == session)
            || state.as_ref().is_some_and(|state| state.activity == Activity::Running),
        session,
        at,
        is_scripted,
        state,
        predecessor: OnceCell::new(),
    };
    let mut all = Vec::new();
    for recent in guard.recent_in(place) {
        let state = listed.extract_if(.., |state| state.mark.generation == recent.session).next();
        let at = match (&state, choice) {
            // An open session's handoff is saved on a timer, even if nothing has happened in it.
            (Some(state), Choice::Continue | Choice::AfterLimit) => state.updated_at,
            (Some(state), _) => state.updated_at.max(recent.at),
            (None, _) => recent.at,
        };
        all.push(candidate(recent.session, at, recent.is_scripted, state));
    }
    // A session that has saved its handoff in another place works on another branch.
    listed.retain(|state| {
        choice != Choice::Resume || guard.saved_by(&state.mark.generation).is_none()
    });
    let unsaved = listed.into_iter().map(|state| {
        candidate(state.mark.generation.clone(), state.updated_at, state.is_scripted, Some(state))
    });
    all.extend(unsaved);
    all
}

/// The sessions of `guards` that have worked in `place`, newest first.
fn all_candidates<'a>(
    guards: &'a [Guard],
    place: &Place,
    choice: Choice,
    report: Report<'_>,
) -> Vec<Candidate<'a>> {
    let mut all: Vec<_> =
        guards.iter().flat_map(|guard| candidates(guard, place, choice, report)).collect();
    // The accounts of one runtime share their handoffs. The account that has the transcript counts.
    all.sort_by_key(|own| own.state.is_none());
    let mut seen = HashSet::new();
    all.retain(|own| seen.insert(own.session.clone()));
    all.sort_by_key(|own| Reverse(own.at));
    all
}

/// Orders `all` with the best first: work that was cut off and that no other session has taken up,
/// then a person's sessions before a script's, and last the session that runs this command.
fn ranked<'a>(all: &'a [Candidate<'a>], choice: Choice) -> Vec<&'a Candidate<'a>> {
    let newest = all.first().map_or(Timestamp::MIN, |own| own.at);
    let mut ranked: Vec<_> = all.iter().collect();
    ranked.sort_by_cached_key(|own| {
        let is_caller = own.guard.own_session() == Some(&own.session);
        let is_due = all.len() > 1
            && between(own.at, newest) < LEFT_BEHIND_AFTER
            && own.was_cut_off()
            && own.successor(all).is_none()
            && !(choice == Choice::Resume && own.has_a_later_seal(all));
        let is_at_a_limit =
            choice == Choice::AfterLimit && own.state.as_ref().and_then(limit_hit_by).is_some();
        let is_in_use = choice == Choice::Resume && own.is_open && !own.has_failed();
        (is_caller, !is_at_a_limit, !is_due, is_in_use, own.is_scripted)
    });
    if choice == Choice::Continue {
        for own in &mut ranked {
            *own = std::iter::successors(Some(*own), |own| own.successor(all))
                .take(all.len())
                .last()
                .unwrap_or(own);
        }
    }
    ranked
}

/// Loads the handoff of `session` or, without one, the best to go on from in `folder`. `guards` has
/// one guard for each account that is to be searched, and must not be empty.
pub fn choose(
    guards: &[Guard],
    session: Option<&str>,
    folder: &Path,
    choice: Choice,
    report: Report<'_>,
) -> Result<Resumption> {
    let first = guards.first().ok_or_else(|| Error::unsupported("keep handoffs"))?;
    let place = first.place_of(folder);
    let all = all_candidates(guards, &place, choice, report);
    let ranked = ranked(&all, choice);
    let found = match session {
        Some(id) => named(guards, id, &place, choice),
        None => ranked
            .iter()
            .find_map(|own| own.guard.resumption_of(&own.session, own.state.clone(), &place)),
    };
    let mut found = found.ok_or_else(|| first.no_handoff_error(&place))?;
    let others = ranked.iter().filter(|own| {
        own.session != found.saved.session && own.guard.own_session() != Some(&own.session)
    });
    found.others = others.map(|own| own.session.clone()).collect();
    Ok(found)
}

/// The handoff of the session `id`, wherever it worked.
fn named(guards: &[Guard], id: &str, here: &Place, choice: Choice) -> Option<Resumption> {
    let state_in = |guard: &Guard| {
        let listed = guard.sessions.latest(SessionFilter::IdPrefix(id), CONSIDERED).sessions;
        listed.into_iter().find(|state| state.mark.generation == id)
    };
    let mut all: Vec<_> = guards.iter().map(|guard| (guard, state_in(guard))).collect();
    all.sort_by_key(|(_, state)| state.is_none());
    all.into_iter().find_map(|(guard, state)| {
        let folder = state.as_ref().and_then(|state| state.folder.clone());
        let folder = folder
            .or_else(|| Some(guard.saved_by(id)?.place.root))
            .filter(|_| choice != Choice::Resume);
        guard.resumption_of(
            id,
            state,
            &folder.map_or_else(|| here.clone(), |own| guard.place_of(&own)),
        )
    })
}

impl Resumption {
    /// Why this work, which a limit stopped, needs no new session any more: its own session or
    /// another has continued it, or another has worked in its folder since the limit was hit.
    pub fn why_already_continued(&self, guards: &[Guard]) -> Option<String> {
        let place = self.guard.place_of(self.folder());
        let all = all_candidates(guards, &place, Choice::Continue, &|_| {});
        let name = |own: &Candidate<'_>| {
            format!("the {} session {}", own.guard.title(), short_channel(&own.session, true))
        };
        let own = all.iter().find(|own| own.session == self.saved.session);
        if let Some(own) = own.filter(|own| own.state.is_some() && !own.has_failed()) {
            return Some(format!("{} has continued by itself", name(own)));
        } else if let Some(successor) = own.and_then(|own| own.successor(&all)) {
            return Some(format!("{} has continued the work", name(successor)));
        } else if own.is_some_and(Candidate::was_continued) {
            return Some("`continue` has already started a session for this work".into());
        }
        let stopped_at = self.state.as_ref().map_or(self.saved.at, |state| state.updated_at);
        let has_worked =
            |own: &&Candidate<'_>| own.state.is_some() && own.at > stopped_at && !own.has_failed();
        all.iter().find(has_worked).map(|other| format!("{} has worked there since", name(other)))
    }
}
