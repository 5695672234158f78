//! The list of sessions that `status`, `top` and the board show: what state each is in, what a person
//! should know about it, and which come first.

use std::cmp::Reverse;
use std::collections::HashMap;

use warden_core::policy::{Action, Health, Level, Reason, Verdict};
use warden_core::text::{counted, one_line};
use warden_core::{Activity, ChatName, Timestamp};
use warden_extract::redact;
use warden_supervisor::{ChatReport, Supervisor, Survey, name_chats};

/// What a session is doing. The states that need a person are listed first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// It has asked the person something.
    Waiting,
    /// Its turn makes no progress, is in a loop, or has lost its process.
    Stuck,
    /// Its last turn failed.
    Failed,
    /// Its history cannot be read.
    Unreadable,
    /// A turn or a subagent is running.
    Working,
    /// Its turn waits in the runtime's queue.
    Queued,
    /// Its agent is paused.
    Paused,
    /// It is ready for a message.
    Idle,
    /// The runtime does not say whether a turn is running.
    Unknown,
    /// The person has closed it, or it has done the one job that it was started for.
    Ended,
}

impl State {
    /// The state of `chat`, which is one of the chats of `survey`.
    pub fn of(chat: &ChatReport, survey: &Survey) -> Self {
        let state = &chat.state;
        let is_paused =
            || survey.pauses.iter().any(|pause| pause.is_of(&chat.runtime, &state.key.agent));
        match state.activity {
            _ if !chat.readable => Self::Unreadable,
            _ if state.has_ended => Self::Ended,
            _ if state.is_queued => Self::Queued,
            _ if state.waiting_for.is_some() => Self::Waiting,
            Activity::Running if chat.health == Health::Critical => Self::Stuck,
            Activity::Running => Self::Working,
            Activity::Failed(_) => Self::Failed,
            Activity::Unknown => Self::Unknown,
            _ if state.one_shot => Self::Ended,
            _ if state.has_working_child || !chat.subagents.is_empty() => Self::Working,
            _ if !state.personal && is_paused() => Self::Paused,
            _ => Self::Idle,
        }
    }

    /// The state in one word.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Stuck => "stuck",
            Self::Failed => "failed",
            Self::Unreadable => "unreadable",
            Self::Working => "working",
            Self::Queued => "queued",
            Self::Paused => "paused",
            Self::Idle => "idle",
            Self::Unknown => "unknown",
            Self::Ended => "ended",
        }
    }

    /// Whether a person should look at a session in this state.
    pub fn needs_a_person(self) -> bool {
        self < Self::Working
    }

    /// The colour of the state's word, if it has one.
    pub fn colour(self) -> Option<Level> {
        match self {
            Self::Waiting | Self::Paused => Some(Level::Yellow),
            Self::Stuck | Self::Failed | Self::Unreadable => Some(Level::Red),
            Self::Working => Some(Level::Green),
            _ => None,
        }
    }
}

/// One row of the list: a chat, or a cron job with all of its runs.
#[derive(Clone, Debug)]
pub struct Row {
    /// The place of the row's chat in the survey's `chats`. For a cron job, it is the run that is
    /// going on, or else the last one.
    pub chat: usize,
    /// What people call the chat.
    pub name: ChatName,
    /// What the chat is doing.
    pub state: State,
}

/// The names of the chats of `survey`, in the same order. It blocks.
pub fn names(supervisor: &Supervisor, survey: &Survey, shows_titles: bool) -> Vec<ChatName> {
    let chats = survey.chats.iter().map(|chat| (&chat.runtime, &chat.state.key));
    let mut names = name_chats(supervisor.runtimes(), chats);
    names.iter_mut().filter(|_| !shows_titles).for_each(ChatName::hide_title);
    names
}

/// The rows for the chats of `survey`, which have these `names`. Those that need a person come first,
/// and rows in the same state are newest first.
pub fn rows(survey: &Survey, names: Vec<ChatName>, now: Timestamp) -> Vec<Row> {
    let updated_at = |row: &Row| survey.chats[row.chat].state.updated_at;
    let mut rows = Vec::new();
    let mut jobs = HashMap::<_, Vec<Row>>::new();
    for (chat, name) in names.into_iter().enumerate() {
        let row = Row { chat, state: State::of(&survey.chats[chat], survey), name };
        match row.name.job.clone() {
            Some(job) => jobs.entry((row.name.runtime.clone(), job)).or_default().push(row),
            None => rows.push(row),
        }
    }
    for runs in jobs.into_values() {
        let is_running = |row: &Row| survey.chats[row.chat].state.activity == Activity::Running;
        let shown = runs.into_iter().max_by_key(|row| (is_running(row), updated_at(row), row.chat));
        // A run ends, but its job will run again.
        rows.extend(shown.map(|row| Row {
            state: if row.state == State::Ended { State::Idle } else { row.state },
            ..row
        }));
    }
    // A time that is ahead of our clock is shown as now, so it is sorted as now.
    rows.sort_by_key(|row| (row.state, Reverse(updated_at(row).min(now)), row.chat));
    rows
}

/// How many of `rows` are in each state, such as `1 waiting for you, 2 working, 3 idle`.
pub fn counts(rows: &[Row]) -> Vec<(State, String)> {
    let count = |same: &[Row]| match same[0].state {
        State::Waiting => (State::Waiting, format!("{} waiting for you", same.len())),
        state => (state, format!("{} {}", same.len(), state.as_str())),
    };
    rows.chunk_by(|a, b| a.state == b.state).map(count).collect()
}

/// What a person should know about `chat` beyond its `state`: what it waits for or what is wrong, and
/// what we will do about that.
pub fn note(chat: &ChatReport, state: State) -> Option<String> {
    let plan = match &chat.decision.verdict {
        _ if state == State::Unreadable => {
            return Some("Its history cannot be read, so it is left alone.".into());
        }
        _ if state == State::Waiting => {
            return chat
                .state
                .waiting_for
                .as_ref()
                .map(|what| format!("It is waiting for you: {}.", one_line(what, 200)));
        }
        Verdict::Act(Action::Rotate, _) => "It is due for a new session".into(),
        Verdict::Act(Action::Abort, _) => {
            "It is due to be stopped, and to get a new session".into()
        }
        Verdict::Act(..) => "It is due for a retry".into(),
        Verdict::Hold(gate, _) => format!("Nothing is done yet, because {gate}"),
        Verdict::Alert(finding) if finding.reason == Reason::Outside => {
            "A new session would not help".into()
        }
        Verdict::Alert(_) => "It is left as it is".into(),
        _ => return unjudged_note(chat, state),
    };
    let evidence = chat.decision.verdict.finding()?.evidence.trim_end_matches('.');
    Some(format!("{plan}: {evidence}."))
}

/// The note on a chat that we take no action on, such as a person's own session.
fn unjudged_note(chat: &ChatReport, state: State) -> Option<String> {
    match (&chat.state.activity, state) {
        (Activity::Failed(reported), _) => {
            let failure = chat.vitals.error_of_last_turn().unwrap_or(reported);
            let message = one_line(&redact(&failure.message), 120);
            Some(format!("Its last turn failed ({}). {message}", failure.cause))
        }
        (_, State::Stuck) => Some("Its turn makes no progress.".into()),
        (Activity::Idle, State::Working) if !chat.subagents.is_empty() => {
            Some(format!("It has {} at work.", counted(chat.subagents.len(), "subagent")))
        }
        _ => None,
    }
}
