use std::collections::HashSet;

use super::{Broken, Case, Conformance, Outcome, ensure};
use crate::{Cursor, Event, EventKind, EventSink, History, SessionState, Source, Wants};

type Check = fn(&dyn History, &Source) -> Outcome;

const FOR_EACH_SOURCE: [(&str, &str, Check); 4] = [
    ("reading-is-repeatable", "reading from the start gives the same events", repeatable),
    ("cursor-resumes", "reading from the returned cursor gives nothing twice", resumes),
    ("unfit-cursor-restarts", "an unfit cursor leads to `restart` and every event", restarts),
    ("wanted-events-arrive", "a sink that wants few sorts gets all of those", gives_wanted),
];

pub fn check(case: &Case<'_>, report: &mut Conformance) {
    let Some(history) = case.runtime.history() else { return report.skipped.push("history") };
    let history = &*history;
    let asks = "each source has an id of its own, a steady stamp, and a listed chat's generation";
    report.rule("sources-belong-to-chats", asks, belong(case, history));

    let sources = history.sources().unwrap_or_default().sources;
    for (rule, asks, check) in FOR_EACH_SOURCE {
        report.rule(rule, asks, sources.iter().try_for_each(|source| check(history, source)));
    }
    let asks = "a chat that has had a turn has a prompt in its history, and something to export";
    report.rule("history-holds-the-messages", asks, holds_messages(history, &case.subject));
}

fn belong(case: &Case<'_>, history: &dyn History) -> Outcome {
    let all = history.sources()?;
    let metered = history.usage_sources()?;
    for list in [&all, &metered] {
        let mut ids = HashSet::new();
        list.sources.iter().try_for_each(|source| {
            ensure(ids.insert(&source.id), || format!("two have the id {}", source.id))
        })?;
    }
    metered.sources.iter().try_for_each(|source| history.owner(source).map(drop))?;
    for source in &all.sources {
        let owns = |chat: &SessionState| {
            chat.key == source.session && chat.mark.generation == source.generation
        };
        ensure(case.chats.iter().any(owns), || format!("no chat matches {source:?}"))?;
    }
    for chat in &case.chats {
        let listed: Vec<_> = all.sources.iter().filter(|s| s.session == chat.key).collect();
        let own = history.sources_of(&chat.key)?.sources;
        let same = own.len() == listed.len() && own.iter().all(|source| listed.contains(&source));
        ensure(same, || format!("`sources_of` gave {own:?} after {listed:?}"))?;
    }
    Ok(())
}

pub fn events(history: &dyn History, source: &Source) -> Outcome<Vec<Event>> {
    Ok(read(history, source, &Cursor::default(), Wants::ALL)?.0.events)
}

/// Every prompt in `sources`.
pub fn prompts(history: &dyn History, sources: &[Source]) -> Outcome<Vec<Event>> {
    let mut all = Vec::new();
    for source in sources {
        all.extend(events(history, source)?);
    }
    all.retain(|event| matches!(event.kind, EventKind::Prompt(_)));
    Ok(all)
}

struct Probe {
    wants: Wants,
    events: Vec<Event>,
    restarted: bool,
}

impl EventSink for Probe {
    fn wants(&self) -> Wants {
        self.wants
    }

    fn event(&mut self, event: Event) {
        self.events.extend(self.wants.includes(&event.kind).then_some(event));
    }

    fn restart(&mut self) {
        self.events = Vec::new();
        self.restarted = true;
    }
}

fn read(
    history: &dyn History,
    source: &Source,
    from: &Cursor,
    wants: Wants,
) -> Outcome<(Probe, Cursor)> {
    let mut probe = Probe { wants, events: Vec::new(), restarted: false };
    let cursor = history.read(source, from, &mut probe)?;
    Ok((probe, cursor))
}

fn repeatable(history: &dyn History, source: &Source) -> Outcome {
    let same = events(history, source)? == events(history, source)?;
    ensure(same, || format!("two readings of {} differ", source.id))
}

fn resumes(history: &dyn History, source: &Source) -> Outcome {
    let mut cursor = read(history, source, &Cursor::default(), Wants::ALL)?.1;
    // This reads twice, because the cursor from a read that found nothing must still be valid.
    for _ in 0..2 {
        let (again, next) = read(history, source, &cursor, Wants::ALL)?;
        ensure(again.events.is_empty() && !again.restarted, || {
            format!("{} started over, or gave {} events again", source.id, again.events.len())
        })?;
        cursor = next;
    }
    Ok(())
}

fn restarts(history: &dyn History, source: &Source) -> Outcome {
    let all = events(history, source)?;
    let (probe, _) = read(history, source, &Cursor::new("from another version"), Wants::ALL)?;
    ensure(all.is_empty() || probe.restarted, || format!("{} did not restart", source.id))?;
    ensure(probe.events == all, || format!("{} then gave other events", source.id))
}

fn gives_wanted(history: &dyn History, source: &Source) -> Outcome {
    let all = events(history, source)?;
    for wants in [Wants::MESSAGES, Wants::TOOLS, Wants::USAGE, Wants::INCIDENTS] {
        let given = read(history, source, &Cursor::default(), wants)?.0.events;
        let mut expected = all.iter().filter(|event| wants.includes(&event.kind));
        let mut given = given.iter();
        let same = match wants {
            // A reader of usage alone may also get the calls of turns that were taken back.
            Wants::USAGE => expected.all(|event| given.any(|own| own == event)),
            _ => given.eq(expected),
        };
        ensure(same, || format!("{} gave other events for {wants:?}", source.id))?;
    }
    Ok(())
}

fn holds_messages(history: &dyn History, chat: &SessionState) -> Outcome {
    let sources = history.sources_of(&chat.key)?.sources;
    let mut exported = Vec::new();
    if prompts(history, &sources)?.is_empty() {
        return Err(Broken(format!("{} has no prompt", chat.key)));
    }
    for source in &sources {
        history.export(source, &mut exported)?;
    }
    ensure(!exported.is_empty(), || format!("{} exports nothing", chat.key))
}
