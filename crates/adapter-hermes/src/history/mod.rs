//! Presents a Hermes conversation as a source of events.
//!
//! Hermes rewrites rows when it compacts, undoes or retries, so a conversation is always read
//! whole. The cursor holds a hash of the events read so far, which shows whether they have changed
//! since.

mod archived;
mod copies;
mod events;
mod text;
mod transcript;

use std::collections::HashSet;
use std::io::Write;

use warden_core::text::{safe_name, stable_hash};
use warden_core::{
    ArchiveFormat, Cursor, Error, ErrorKind, Event, EventKind, EventSink, History, Owner, Result,
    SessionKey, Source, Sources, Wants,
};
use warden_host::files;

pub use self::archived::Archived;
pub use self::transcript::path as transcript_path;
use crate::agent::Agent;
use crate::chat::{Chat, Snapshot};
use crate::database::{Conversation, Database, Message, Role};
use crate::notes::Notes;
use crate::senders::Senders;

/// The name of a chat's own conversation in an archive. Any other source is a subagent's.
const MAIN: &str = "hermes.jsonl";

impl Agent {
    fn source(
        &self,
        database: &Database,
        conversation: &Conversation,
        (key, generation): (&str, &str),
        is_subagent: bool,
    ) -> Result<Source> {
        let root = conversation.root();
        let tip = conversation.tip();
        let stamp = format!(
            "{} {} {:?} {:?} {:?}",
            tip.id,
            database.progress(tip)?,
            database.counters(tip)?.iter().map(|(_, counter)| counter.calls).collect::<Vec<_>>(),
            files::stamp(&transcript::path(&self.home, tip)),
            Notes::of(&self.home, key).turn(generation).map(|turn| turn.started_at),
        );
        let mut source =
            Source::new(&root.id, &SessionKey::new(&self.home.agent, key), generation, stamp);
        source.name = match is_subagent {
            true => format!("subagents/{}.jsonl", safe_name(&root.id)),
            false => MAIN.into(),
        };
        source.path = Some(Database::path(&self.home));
        Ok(source)
    }

    fn sources_of_chat(&self, chat: &Chat<'_>) -> Result<Vec<Source>> {
        if chat.is_retired {
            return Ok(Vec::new());
        }
        let subagents = chat.database.subagents(&chat.conversation)?;
        let owner = (&*chat.route.key, &*chat.generation);
        // Tell subagents by their position in the list, and not by `Conversation::is_subagent`. An
        // older Hermes does not mark a `/branch`, which has a parent just as a subagent does.
        let family = (0..).zip(std::iter::once(&chat.conversation).chain(&subagents));
        family
            .map(|(at, conversation)| self.source(chat.database, conversation, owner, at > 0))
            .collect()
    }

    fn current_sources(&self, snapshot: &Snapshot<'_>) -> Result<Sources> {
        let each: Result<Vec<_>> =
            snapshot.chats().map(|chat| self.sources_of_chat(&chat?)).collect();
        Ok(each?.into_iter().flatten().collect())
    }

    fn open(&self, source: &Source) -> Result<(Database, Conversation)> {
        let gone = || Error::new(ErrorKind::NotFound, "it is gone").at(&Database::path(&self.home));
        let database = Database::open(&self.home)?.ok_or_else(gone)?;
        let conversation = database.conversation(&source.id)?;
        Ok((database, conversation))
    }

    /// The message of a turn that the hook saw start but that is not in the database. An older
    /// Hermes writes it only when the turn ends, which may never happen.
    fn unwritten(&self, source: &Source, last: Option<&Message>) -> Option<Message> {
        let turn = Notes::of(&self.home, &source.session.channel).turn(&source.generation)?;
        let is_missing = turn.ending.is_none() && last.is_none_or(|last| last.at < turn.started_at);
        let content = turn.message.filter(|_| is_missing && source.name == MAIN)?;
        let (call_id, calls) = Default::default();
        Some(Message {
            role: Role::User,
            content,
            call_id,
            calls,
            at: turn.started_at,
            is_undone: false,
        })
    }

    fn events(&self, source: &Source, wants: Wants) -> Result<[Vec<Event>; 2]> {
        let (database, conversation) = self.open(source)?;
        let mut sessions = Vec::new();
        let mut counters = Vec::new();
        for session in conversation.sessions() {
            sessions.push(match database.is_modern {
                _ if wants == Wants::USAGE => Vec::new(),
                true => database.messages(session)?,
                false => transcript::completed(&self.home, session, database.messages(session)?),
            });
            let event = |(at, counter)| Event::new(Some(at), EventKind::Counter(counter));
            counters.extend(database.counters(session)?.into_iter().map(event));
        }
        let unwritten = self.unwritten(source, sessions.iter().flatten().next_back());
        let mut originals = copies::originals(sessions);
        originals.extend(unwritten.map(copies::Original::Message));
        let senders = Senders::of(&self.home, &source.session.channel, conversation.root());
        let mut lists = [events::of(originals, &senders, wants), counters];
        lists.iter_mut().flatten().for_each(|event| event.in_subagent = source.name != MAIN);
        Ok(lists)
    }
}

fn hash(events: &[Event]) -> u64 {
    let step = |hash: u64, event: &Event| {
        hash.rotate_left(7) ^ stable_hash(format!("{event:?}").as_bytes())
    };
    events.iter().fold(0, step)
}

impl History for Agent {
    fn sources(&self) -> Result<Sources> {
        // Errors are ignored here, because the listing of sessions reports them.
        let current =
            Snapshot::take(&self.home).and_then(|snapshot| self.current_sources(&snapshot));
        Ok(current.unwrap_or_default())
    }

    fn sources_of(&self, session: &SessionKey) -> Result<Sources> {
        Ok(self.sources_of_chat(&Snapshot::take(&self.home)?.chat(session)?)?.into_iter().collect())
    }

    fn usage_sources(&self) -> Result<Sources> {
        let snapshot = Snapshot::take(&self.home)?;
        let Some(database) = snapshot.database() else { return Ok(Sources::default()) };
        let mut all = self.current_sources(&snapshot)?;
        let current: HashSet<_> = all.sources.iter().map(|source| source.id.clone()).collect();
        for conversation in
            database.conversations()?.iter().filter(|other| !current.contains(&other.root().id))
        {
            let root = conversation.root();
            let owner = (root.chat.as_deref().unwrap_or_default(), &*root.id);
            all.sources.push(self.source(
                database,
                conversation,
                owner,
                conversation.is_subagent(),
            )?);
        }
        Ok(all)
    }

    fn owner(&self, source: &Source) -> Result<Owner> {
        let mut owner = Owner::new(&source.id, &self.home.agent);
        let chat = Some(source.session.channel.clone()).filter(|channel| !channel.is_empty());
        owner.channel = chat.or_else(|| crate::names::job_of(&source.id));
        Ok(owner)
    }

    fn provider(&self, source: &Source) -> Option<String> {
        let (database, conversation) = self.open(source).ok()?;
        database.provider(conversation.tip()).ok()?
    }

    fn read(&self, source: &Source, from: &Cursor, sink: &mut dyn EventSink) -> Result<Cursor> {
        let [mut events, counters] = self.events(source, sink.wants())?;
        let position = |events: &[Event]| format!("1:{}:{:x}:", events.len(), hash(events));
        let totals = format!("{:x}", hash(&counters));
        let end = Cursor::new(position(&events) + &totals);

        let count = from.as_str().split(':').nth(1).and_then(|count| count.parse().ok());
        let seen = count.and_then(|count: usize| {
            Some((count, from.as_str().strip_prefix(&position(events.get(..count)?))?))
        });
        if seen.is_none() && *from != Cursor::default() {
            sink.restart();
        }
        let (count, seen_totals) = seen.unwrap_or_default();
        events.extend(counters.into_iter().filter(|_| seen_totals != totals));
        events.into_iter().skip(count).for_each(|event| sink.event(event));
        Ok(end)
    }

    fn archive_format(&self) -> Option<&'static dyn ArchiveFormat> {
        Some(&Archived)
    }

    fn export(&self, source: &Source, to: &mut dyn Write) -> Result<()> {
        let (database, conversation) = self.open(source)?;
        let mut records = Vec::new();
        for session in conversation.sessions() {
            records.extend(database.dump(session)?);
            let lines = transcript::lines(&self.home, session).into_iter();
            records.extend(lines.map(|line| serde_json::json!({"transcript": line})));
        }
        let unwritten = self.unwritten(source, database.last_message(conversation.tip())?.as_ref());
        records.extend(unwritten.map(|message| serde_json::json!({"unwritten": message.content})));
        let written = records.iter().try_for_each(|record| writeln!(to, "{record}"));
        written.map_err(|error| Error::io("archive", &Database::path(&self.home), &error))
    }
}
