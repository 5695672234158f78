//! A chat's events, put together from OpenClaw's transcript and Claude Code's.
//!
//! For a CLI-backed agent OpenClaw has the messages as people wrote them, across every Claude
//! session, and Claude Code has the tool calls, the usage and the errors.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warden_core::{
    ArchiveFormat, Cursor, Error, ErrorKind, Event, EventKind, EventSink, History, Owner, Result,
    SessionKey, Source, Sources, Wants,
};
use warden_extract::jsonl::{self, Format};
use warden_extract::{PROVIDER_WITHIN, claude, last_provider, provider_at};
use warden_host::files;

use crate::backend::Unbound;
use crate::config::Config;
use crate::installation::{Agent, Installation};
use crate::store::packed::Packed;
use crate::store::{Place, Row, json};
use crate::transcript::Transcript;

/// Where a source's events are stored. A source's id is this value as JSON.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Locator {
    Own(Place),
    Packed(Packed),
    Claude(PathBuf, Take),
}

/// Which events of a Claude Code file belong to the chat's history.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Take {
    /// Every event, because OpenClaw's transcript is missing or the file is a subagent's.
    All,
    /// Every event except the messages that OpenClaw's transcript also has.
    Work,
    Errors,
    /// No events. The file is only archived.
    Nothing,
}

impl Locator {
    pub fn of(source: &Source) -> Result<Self> {
        let unknown = |_| {
            Error::new(ErrorKind::Invalid, format!("{} is not an OpenClaw transcript", source.id))
        };
        serde_json::from_str(&source.id).map_err(unknown)
    }

    pub fn id(&self) -> Option<String> {
        serde_json::to_string(self).ok()
    }

    /// Whether this is a Claude Code file whose usage certainly belongs to the source's chat.
    pub fn is_bound_claude(&self) -> bool {
        matches!(self, Self::Claude(_, Take::All | Take::Work))
    }

    fn source(&self, agent: &Agent, row: &Row, stamp: String, name: String) -> Option<Source> {
        let mut source = Source::new(&self.id()?, &agent.key(row), &row.generation, stamp);
        source.name = name;
        let (path, restorable) = match self {
            Self::Own(Place::File(path)) => (path, false),
            Self::Own(Place::Rows(rows)) => (&rows.database, false),
            Self::Packed(packed) => (&packed.file, false),
            Self::Claude(path, _) => (path, true),
        };
        source.path = Some(path.clone());
        source.restorable = restorable;
        Some(source)
    }
}

impl Installation {
    pub fn sources_of_row(&self, agent: &Agent, row: &Row) -> Vec<Source> {
        let own = row.transcript.iter().filter_map(|own| {
            Locator::Own(own.place.clone()).source(
                agent,
                row,
                own.stamp.clone(),
                "openclaw.jsonl".into(),
            )
        });
        let take = if row.transcript.is_some() { Take::Work } else { Take::All };
        let mut sessions = Vec::from_iter(
            self.transcripts.bound(agent, &row.entry, &self.home).map(|path| (path, take)),
        );
        match self.transcripts.unbound(agent, row, self) {
            Some(Unbound::Certain(path)) => sessions.push((path, Take::Work)),
            Some(Unbound::OneOf(paths)) => {
                sessions.extend(paths.into_iter().map(|path| (path, Take::Errors)))
            }
            None => {}
        }
        let files = sessions.into_iter().flat_map(|(path, take)| {
            let mut found = vec![(path.clone(), take)];
            if take != Take::Errors {
                // Claude Code keeps subagents, spilled output and records beside a transcript.
                found.extend(files::walk(&path.with_extension(""), 4).into_iter().map(|path| {
                    let take = if claude::holds_events(&path) { Take::All } else { Take::Nothing };
                    (path, take)
                }));
            }
            let project = path.parent().map(Path::to_owned).unwrap_or_default();
            found.into_iter().filter_map(move |(path, take)| {
                let name = format!("claude/{}", path.strip_prefix(&project).ok()?.to_str()?);
                Locator::Claude(path.clone(), take).source(agent, row, files::stamp(&path)?, name)
            })
        });
        own.chain(files).collect()
    }
}

impl History for Installation {
    fn sources(&self) -> Result<Sources> {
        // Problems are ignored here, because the listing of sessions reports them.
        let mut sources = Sources::default();
        for agent in self.agents().0 {
            sources
                .sources
                .extend(agent.rows.iter().flat_map(|row| self.sources_of_row(&agent, row)));
        }
        Ok(sources)
    }

    fn usage_sources(&self) -> Result<Sources> {
        Ok(self.sources_with_usage())
    }

    fn owner(&self, source: &Source) -> Result<Owner> {
        Ok(self.owner_of(source))
    }

    fn provider(&self, source: &Source) -> Option<String> {
        let in_file = |path: &Path| last_provider(&files::tail(path, PROVIDER_WITHIN).ok()?);
        let provider = match Locator::of(source).ok()? {
            Locator::Own(Place::File(path)) => in_file(&json::locate(&path)),
            Locator::Packed(_) | Locator::Claude(_, Take::Errors | Take::Nothing) => None,
            Locator::Claude(path, _) => in_file(&path),
            Locator::Own(Place::Rows(rows)) => {
                let mut last = None;
                let visit = |_, event: &[u8]| {
                    last = last_provider(event).or(last.take());
                    Ok(())
                };
                rows.each(0, i64::MAX, visit).ok().and(last)
            }
        }?;
        Some(provider_at(&provider, self.trusted_config().ok()?.base_url(&provider)))
    }

    fn sources_of(&self, session: &SessionKey) -> Result<Sources> {
        let agent = self.agent(session)?;
        let mut sources = Sources::default();
        sources.sources = self.sources_of_row(&agent, agent.row(session)?);
        Ok(sources)
    }

    fn read(&self, source: &Source, from: &Cursor, sink: &mut dyn EventSink) -> Result<Cursor> {
        match Locator::of(source)? {
            Locator::Own(place) => read_own(
                &place,
                from,
                &mut OwnerMarkingSink { installation: self, config: None, sink },
            ),
            Locator::Packed(packed) => packed.read(from, sink),
            Locator::Claude(_, Take::Nothing) => Ok(Cursor::default()),
            Locator::Claude(path, take) => {
                read_file(&path, &claude::Transcript, from, &mut FilteringSink(take, sink))
            }
        }
    }

    fn archive_format(&self) -> Option<&'static dyn ArchiveFormat> {
        Some(&Transcript)
    }

    fn export(&self, source: &Source, to: &mut dyn Write) -> Result<()> {
        let path = match Locator::of(source)? {
            Locator::Own(Place::File(path)) => json::locate(&path),
            Locator::Claude(path, Take::Errors) => {
                return Err(Error::new(ErrorKind::NotFound, "it may be another chat's").at(&path));
            }
            Locator::Claude(path, _) => path,
            Locator::Packed(packed) => {
                return packed.unpack(|content| std::io::copy(content, to).map(drop));
            }
            Locator::Own(Place::Rows(rows)) => {
                // Leave out rewound events, so that they cannot come back from the archive.
                let rewound = rows.rewound()?;
                return rows.each(0, i64::MAX, |seq, event| {
                    if rewound.contains(&seq) {
                        return Ok(());
                    }
                    let written = to.write_all(event).and_then(|()| to.write_all(b"\n"));
                    written.map_err(|error| Error::io("archive", Path::new(&source.name), &error))
                });
            }
        };
        files::export(&path, to)
    }
}

pub fn read_own(place: &Place, from: &Cursor, sink: &mut dyn EventSink) -> Result<Cursor> {
    match place {
        Place::File(path) => read_file(&json::locate(path), &Transcript, from, sink),
        Place::Rows(rows) => rows.read(from, sink),
    }
}

fn read_file(
    path: &Path,
    format: &dyn Format,
    from: &Cursor,
    sink: &mut dyn EventSink,
) -> Result<Cursor> {
    files::read_with(path, |file| jsonl::read(file, format, from, sink))
}

/// An event sink that passes on only those events of a Claude Code file that its `Take` selects.
struct FilteringSink<'a>(Take, &'a mut dyn EventSink);

impl EventSink for FilteringSink<'_> {
    fn wants(&self) -> Wants {
        self.1.wants()
    }

    fn event(&mut self, mut event: Event) {
        // Clear the sender, because Claude Code attributes every message to its owner, whoever
        // wrote to the gateway.
        if let EventKind::Prompt(prompt) = &mut event.kind {
            prompt.sender = None;
        }
        let taken = match (self.0, &event.kind) {
            (_, EventKind::Queued(_) | EventKind::Dequeued(_)) => false,
            // These events come from a person at Claude Code's terminal, and the gateway runs it
            // without one.
            (_, EventKind::Remark(_) | EventKind::Rewound(_) | EventKind::Goal(_)) => false,
            (Take::Errors, kind) => matches!(kind, EventKind::ApiError(_) | EventKind::Retry(_)),
            (Take::Work, EventKind::Reply(reply)) => !reply.ends_turn || event.in_subagent,
            (Take::Work, EventKind::Prompt(_) | EventKind::Interrupted) => event.in_subagent,
            _ => true,
        };
        if taken {
            self.1.event(event);
        }
    }

    fn damaged(&mut self) {
        self.1.damaged();
    }

    fn restart(&mut self) {
        self.1.restart();
    }
}

/// An event sink that passes events on, and marks a prompt's sender as the owner if the config
/// makes them one.
struct OwnerMarkingSink<'a> {
    installation: &'a Installation,
    /// OpenClaw's config, which is loaded when the first prompt from a guest is seen.
    config: Option<Arc<Config>>,
    sink: &'a mut dyn EventSink,
}

impl EventSink for OwnerMarkingSink<'_> {
    fn wants(&self) -> Wants {
        self.sink.wants()
    }

    fn event(&mut self, mut event: Event) {
        if let EventKind::Prompt(prompt) = &mut event.kind
            && let Some(guest) = prompt.sender.as_mut().filter(|sender| !sender.is_owner)
            && self.sink.wants().any_of(Wants::MESSAGES)
        {
            let config = self
                .config
                .get_or_insert_with(|| self.installation.trusted_config().unwrap_or_default());
            config.recognise_owner(guest);
        }
        self.sink.event(event);
    }

    fn damaged(&mut self) {
        self.sink.damaged();
    }

    fn restart(&mut self) {
        self.sink.restart();
    }
}
