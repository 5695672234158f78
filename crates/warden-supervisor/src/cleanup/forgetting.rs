//! Deletes our copies of a chat, either when a person asks or some time after its runtime has
//! deleted it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use warden_core::text::counted;
use warden_core::{Error, ErrorKind, Result, SessionKey, Slot, Timestamp, short_channel};
use warden_host::{blocking, files};

use super::Cleanup;
use super::inventory::{ChatCopies, Inventory, field};
use crate::archives::{Origin, archive};
use crate::base::store::ActionKind;
use crate::base::{Chat, Record, Subject, keys};
use crate::memory::Take;
use crate::reader::Reading;

/// Selects the chat or sessions whose copies are to be deleted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Forget {
    /// A chat, with all its sessions. Its channel may be the short form that `status` shows.
    Chat(SessionKey),
    /// The session with this id. All handoffs of its chat are deleted too, because each builds on
    /// the one before.
    Session(String),
    /// A person's own sessions that worked in this folder or below it, plus the sessions with these
    /// ids.
    Project(PathBuf, Vec<String>),
}

/// The copies that we hold of whatever a `Forget` selects: handoffs, pages, archives and history
/// records.
#[derive(Clone, Default)]
pub struct Copies {
    chats: BTreeMap<String, ChatCopies>,
    pages: BTreeSet<String>,
    archives: BTreeSet<PathBuf>,
    /// The search index of `recall`. It is deleted whole, and rebuilt from the data that remains.
    index: Option<PathBuf>,
    records: Vec<i64>,
    sessions: BTreeSet<String>,
}

impl Copies {
    /// Describes what would be deleted, one line for each item.
    pub fn lines(&self) -> Vec<String> {
        let stored =
            self.chats.iter().filter(|(_, stored)| stored.is_in_store).map(|(name, stored)| {
                let chat = stored
                    .id
                    .as_ref()
                    .map_or(name.clone(), |id| format!("{} {}", id.key.agent, id.key.channel));
                format!("the handoffs of {chat}, here and in its runtime's folder")
            });
        let files = self
            .chats
            .values()
            .flat_map(|stored| &stored.files)
            .chain(&self.archives)
            .chain(&self.index);
        let records = (!self.records.is_empty())
            .then(|| format!("{} of the history", counted(self.records.len(), "record")));
        let pages = self.pages.iter().map(|slug| format!("the page {slug}"));
        stored
            .chain(files.map(|path| path.display().to_string()))
            .chain(pages)
            .chain(records)
            .collect()
    }

    /// The ids of the sessions that these copies belong to.
    pub fn sessions(&self) -> impl Iterator<Item = &str> {
        self.sessions.iter().map(String::as_str)
    }

    /// The chats that these copies belong to, each with whether its runtime still lists it.
    pub fn chats(&self) -> impl Iterator<Item = (&SessionKey, bool)> {
        self.chats
            .values()
            .filter_map(|stored| Some((&stored.id.as_ref()?.key, stored.state.is_some())))
    }

    /// Adds the pages about the selected chats and sessions, and the daily digests that link to
    /// those pages.
    fn with_pages(mut self, all: &Inventory) -> Self {
        self.pages.extend(self.chats.values().flat_map(|stored| stored.pages.clone()));
        let snapshots =
            all.snapshots.iter().filter(|page| self.sessions.contains(field(page, "session")));
        self.pages.extend(snapshots.map(|page| page.slug.clone()));
        let digests = all
            .digests
            .iter()
            .filter(|page| page.links.iter().any(|(_, to)| self.pages.contains(to)));
        let digests: Vec<_> = digests.map(|page| page.slug.clone()).collect();
        self.pages.extend(digests);
        self
    }
}

impl Cleanup {
    /// Finds our copies of `what`, without changing anything. Implements `Supervisor::copies_of`.
    pub async fn copies_of(&self, what: &Forget) -> Result<Copies> {
        let mut all = self.inventory().await?;
        let history = self.base.history(None, u32::MAX)?;
        history.iter().filter_map(Record::chat).for_each(|id| _ = all.entry(id));
        let sessions: BTreeSet<String> = match what {
            Forget::Chat(key) => [key.channel.clone()].into(),
            Forget::Session(id) => [id.clone()].into(),
            Forget::Project(folder, ids) => {
                self.sessions_in(folder, &all).await.into_iter().chain(ids.clone()).collect()
            }
        };
        let is_whole_chat = |key: &SessionKey| match what {
            Forget::Chat(own) => {
                let short = short_channel(&key.channel, !key.channel.contains(':'));
                own.agent == key.agent && [&*key.channel, short].contains(&&*own.channel)
            }
            // A person's own session forms a chat whose channel is the session's id.
            _ => sessions.contains(&key.channel),
        };
        let is_chosen = |session: &Option<String>| {
            !matches!(what, Forget::Chat(_))
                && session.as_ref().is_some_and(|id| sessions.contains(id))
        };
        let rotated: BTreeSet<_> = history
            .iter()
            .filter(|record| is_chosen(&record.session))
            .filter_map(Record::chat)
            .map(|id| id.name())
            .collect();
        let mut copies = Copies::default();
        for (name, stored) in &all.chats {
            let is_in_it = stored
                .state
                .as_ref()
                .is_some_and(|own| is_chosen(&own.session_id) || is_chosen(&own.backend_session));
            let whole = stored.id.as_ref().filter(|id| is_whole_chat(&id.key));
            copies.sessions.extend(whole.map(|id| id.key.channel.clone()));
            if whole.is_some() || is_in_it || rotated.contains(name) {
                copies.chats.insert(name.clone(), stored.clone());
            }
        }
        for record in &history {
            let Some(id) = record.chat().filter(|id| copies.chats.contains_key(&id.name())) else {
                continue;
            };
            let is_whole = is_whole_chat(&id.key) || is_chosen(&record.session);
            copies.records.extend(is_whole.then_some(record.id));
            let archive = record.archive.as_ref();
            copies.archives.extend(
                archive.map(|own| if is_whole { own.clone() } else { own.join("handoff.md") }),
            );
        }
        let archives = self.archives.list()?.into_iter();
        copies.archives.extend(
            archives.filter(|own| archive::chat_of(own).as_ref().is_some_and(is_whole_chat)),
        );
        copies.archives.retain(|path| path.exists());
        let is_its_text = |origin: &Origin| {
            let chat =
                origin.channel.as_ref().map(|channel| SessionKey::new(&origin.agent, channel));
            let is_in_project = matches!((what, &origin.folder),
                (Forget::Project(project, _), Some(folder)) if folder.starts_with(project));
            is_in_project
                || sessions.contains(&origin.session)
                || chat.as_ref().is_some_and(is_whole_chat)
        };
        // A mistyped name must not look as if it had been forgotten, only because there is an index.
        let is_known = !copies.chats.is_empty()
            || !copies.archives.is_empty()
            || self.recall.may_have(is_its_text);
        copies.index = self.recall.index_file().filter(|_| is_known);
        copies.sessions.extend(sessions);
        Ok(copies.with_pages(&all))
    }

    /// The ids of a person's own sessions that worked in `folder` or below it.
    async fn sessions_in(&self, folder: &Path, all: &Inventory) -> Vec<String> {
        let snapshots = all
            .snapshots
            .iter()
            .filter(|page| Path::new(field(page, "folder")).starts_with(folder));
        let mut ids: Vec<_> = snapshots.map(|page| field(page, "session").to_owned()).collect();
        let this = self.clone();
        let folder = folder.to_owned();
        blocking(move || {
            for history in this.base.runtimes().iter().filter_map(|runtime| runtime.history()) {
                let sources = history.usage_sources().unwrap_or_default().sources;
                let owners = sources.iter().filter_map(|source| history.owner(source).ok());
                let own = owners.filter(|owner| {
                    owner.personal
                        && owner.folder.as_ref().is_some_and(|own| own.starts_with(&folder))
                });
                ids.extend(own.map(|owner| owner.session));
            }
            let archived = this
                .archives
                .list()
                .unwrap_or_default()
                .into_iter()
                .filter_map(|own| archive::origin_of(&own));
            let is_in_it = |own: &Origin| {
                own.personal && own.folder.as_ref().is_some_and(|own| own.starts_with(&folder))
            };
            ids.extend(archived.filter(is_in_it).filter_map(|origin| origin.channel));
            ids
        })
        .await
    }

    /// Deletes `copies`, and records that in the history. Implements `Supervisor::forget`.
    pub async fn forget(&self, copies: &Copies) -> Result<()> {
        self.base.ensure_may_act()?;
        self.delete(copies).await?;
        let evidence = format!("{} copies were deleted", copies.lines().len());
        let record =
            Record::new(self.base.now(), Subject::Fleet, ActionKind::Forget, "manual", &evidence);
        self.base.store().commit(|changes| changes.record(&record))
    }

    async fn delete(&self, copies: &Copies) -> Result<()> {
        for (name, stored) in &copies.chats {
            let chat = stored.id.as_ref().and_then(|id| self.base.find_chat(id));
            let _lock = match &chat {
                Some(chat) => Some(self.base.lock_chat_soon(chat).await?),
                None => None,
            };
            let this = self.clone();
            let name = name.clone();
            let stored = stored.clone();
            blocking(move || this.delete_chat(&name, &stored, chat)).await?;
        }
        let this = self.clone();
        let copies = copies.clone();
        // Removing a missing page is not an error, so a deletion that fails partway can be
        // repeated.
        self.pages.remove(&Vec::from_iter(copies.pages.clone())).await?;
        blocking(move || {
            copies.archives.iter().try_for_each(|path| files::remove_all(path))?;
            copies.index.iter().try_for_each(|_| this.recall.delete_index())?;
            this.base.store().commit(|changes| {
                copies.records.iter().try_for_each(|id| changes.forget_record(*id))
            })?;
            this.base.store().drop_deleted_text()
        })
        .await
    }

    fn delete_chat(&self, name: &str, stored: &ChatCopies, chat: Option<Chat>) -> Result<()> {
        if self.base.store().open_rotations()?.contains(name) {
            let error = Error::new(ErrorKind::Busy, "a rotation of that chat is under way");
            return Err(error.remedy("Try again when `session-warden scan` has finished it"));
        }
        let mut chat_record = None;
        if let Some(chat) = &chat {
            if let Some(memory) = chat
                .runtime
                .memory()
                .filter(|_| stored.state.as_ref().is_none_or(|own| !own.personal))
            {
                let emptied = match stored.state {
                    Some(_) => [Slot::Current, Slot::Standby]
                        .into_iter()
                        .try_for_each(|slot| memory.publish(chat.key(), slot, None)),
                    None => memory.forget(chat.key()),
                };
                emptied.or_else(|error| {
                    if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) }
                })?;
                self.memory.unshare_chat(chat, Take::ThisChat)?;
            }
            chat_record = self.base.store().chat_record(&chat.id)?;
        }
        stored.files.iter().try_for_each(|path| files::remove_all(path))?;
        let now = self.base.now();
        // For a chat that still exists we keep its cursors, so that only new messages are copied
        // from here on.
        let listed = stored.id.as_ref().zip(stored.state.as_ref());
        let reading = listed
            .and_then(|(id, state)| Reading::load(self.base.store(), id, &state.mark.generation));
        self.base.store().commit(|changes| {
            stored.id.iter().try_for_each(|id| changes.close_wakes_of(id, now))?;
            changes.forget_chat(name)?;
            let Some((id, state)) = listed else { return Ok(()) };
            if let Some(mut chat_record) = chat_record {
                chat_record.synced = Some((now, state.mark.progress.clone()));
                chat_record.owes_briefing = false;
                changes.set_chat_record(id, &chat_record)?;
            }
            let Some(mut reading) = reading else { return Ok(()) };
            reading.forget_words();
            reading.save(changes, id, &state.mark.generation, state.personal.then_some(now))
        })
    }

    /// Deletes our copies of the chats and sessions that have been missing since before `cutoff`,
    /// except for their archives and history records. Returns how many chats and sessions that
    /// covers.
    pub(super) async fn forget_missing_chats(
        &self,
        cutoff: Timestamp,
        dry_run: bool,
    ) -> Result<usize> {
        let all = self.inventory().await?;
        let now = self.base.now();
        let rotating = self.base.store().open_rotations()?;
        let missed: BTreeMap<String, Timestamp> =
            self.base.store().value(keys::UNLISTED)?.unwrap_or_default();
        let mut copies = Copies::default();
        let mut waiting = BTreeMap::new();
        // `is_gone` is `None` if we cannot tell. That neither starts nor resets the timer that
        // measures how long the chat or session has been missing.
        let mut is_due = |name: &str, is_gone: Option<bool>| {
            let since = missed.get(name).map(|at| now.min(*at));
            let since = if is_gone == Some(true) { since.or(Some(now)) } else { since };
            let is_due = is_gone == Some(true) && since < Some(cutoff);
            waiting.extend(
                since.filter(|_| !is_due && is_gone != Some(false)).map(|at| (name.to_owned(), at)),
            );
            is_due
        };
        for (name, stored) in all.chats.iter().filter(|(name, _)| !rotating.contains(*name)) {
            let is_gone = if stored.state.is_some() {
                Some(false)
            } else {
                all.is_gone(stored).then_some(true)
            };
            if is_due(name, is_gone) {
                copies.chats.insert(name.clone(), stored.clone());
            }
        }
        let present =
            if all.snapshots.is_empty() { None } else { self.sessions_with_a_transcript().await };
        for session in all.snapshots.iter().map(|page| field(page, "session")) {
            if is_due(
                &format!("session {session}"),
                present.as_ref().map(|ids| !ids.contains(session)),
            ) {
                copies.sessions.insert(session.to_owned());
            }
        }
        let copies = copies.with_pages(&all);
        if !dry_run {
            self.delete(&copies).await?;
            self.base.store().commit(|changes| changes.set_value(keys::UNLISTED, &waiting))?;
        }
        Ok(copies.chats.len() + copies.sessions.len())
    }
}
