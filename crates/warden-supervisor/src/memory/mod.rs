//! Writing a handoff where the agent finds it. These calls block.

mod unsharing;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use warden_core::{MemoryLayout, Result, Slot};
use warden_host::files;
use warden_memory::files::Caption;
use warden_memory::{Handoff, files as text};

pub use self::unsharing::Take;
use crate::alerts::Alerts;
use crate::base::{Base, Chat, LockGuard};
use crate::notes::edit;

/// The bash tool's limit for a note. No route cuts these files, but agents do read them.
const NOTE_BUDGET: usize = 16_000;
const CONTEXT_BUDGET: usize = 8000;
const MEMORY_LOCK: &str = "memory-files";

/// Writes handoffs where agents find them, and takes them out again.
#[derive(Clone)]
pub struct MemoryFiles {
    pub base: Arc<Base>,
    pub alerts: Arc<Alerts>,
}

impl MemoryFiles {
    /// Shows `handoff`, or none, to this chat's model, if the runtime has a hook for that.
    pub fn publish(
        &self,
        chat: &Chat,
        layout: &MemoryLayout,
        slot: Slot,
        handoff: Option<&Handoff>,
    ) -> Result<()> {
        let text = handoff.filter(|_| layout.hooked).map(|handoff| {
            let mut handoff = handoff.clone();
            let how = layout.recall_tool.as_ref().map(|tool| format!("call the tool `{tool}`"));
            handoff.how_to_recall = how.or(handoff.how_to_recall);
            handoff.render(handoff.budget_in(layout))
        });
        chat.runtime
            .memory()
            .map_or(Ok(()), |memory| memory.publish(chat.key(), slot, text.as_deref()))
    }

    /// Writes the memory files, and tells a person about those of the agent's that cannot be.
    pub fn remember(
        &self,
        chat: &Chat,
        layout: &MemoryLayout,
        handoff: &Handoff,
        session: &str,
    ) -> Result<()> {
        let mut faults =
            self.write_memory(chat, layout, handoff, session)?.into_iter().filter_map(Result::err);
        faults.try_for_each(|error| self.alerts.report_fault(Some(&chat.id), &error))
    }

    /// Writes the full text, which must succeed, and then the agent's own files, which may not.
    pub fn write_memory(
        &self,
        chat: &Chat,
        layout: &MemoryLayout,
        handoff: &Handoff,
        session: &str,
    ) -> Result<Vec<Result<PathBuf>>> {
        let mut results = Vec::new();
        if let Some(path) = &handoff.full_text_at {
            let text = handoff.render_full();
            // A live chat's text is made again from its transcript, so it need not wait for the disk.
            match Some(path) == self.base.handoff_path(chat, "").as_ref() {
                true => files::publish(path, text.as_bytes())?,
                false => drop(files::write(path, text.as_bytes())?),
            }
            results.push(Ok(path.clone()));
        }
        let caption =
            Caption::new(&chat.key().channel, session, handoff.last_at.unwrap_or_default());
        let shares = self.base.settings().share_handoffs;
        // Where a hook shows the handoff, a copy in `MEMORY.md` would only cost tokens and outlive `/new`.
        let may_tell = shares || (layout.sole_reader && !layout.hooked);
        if !may_tell {
            return Ok(results);
        }
        let _agents_files = self.lock_agents_files(chat)?;
        if let Some(path) = layout.handoff_file.as_ref().filter(|_| shares) {
            let body = handoff.render(NOTE_BUDGET);
            results.push(edit(path, |old| text::with_handoff(old, &caption, &body)));
        }
        if let Some(folder) = layout.notes.as_ref().filter(|_| shares) {
            let name = self.note_name(chat, folder);
            let note = text::note(&caption, &handoff.render(NOTE_BUDGET));
            let path = folder.join(&name);
            results.push(files::write(&path, note.as_bytes()).map(|_| path));
            results.push(edit(&folder.join("MEMORY.md"), |index| {
                text::index_with(index, &caption, &name)
            }));
        }
        if let Some(folder) = layout.workspace.as_ref().filter(|_| shares) {
            let body = handoff.render(CONTEXT_BUDGET);
            results.push(edit(&folder.join("CONTEXT.md"), |old| {
                text::with_context(old, &caption, &body)
            }));
        }
        if let Some(folder) = layout.workspace.as_ref().filter(|_| layout.takes_block) {
            let body = handoff.render(text::BLOCK_BUDGET);
            results.push(edit(&folder.join("MEMORY.md"), |old| {
                text::with_block(old, Some(&caption), &body)
            }));
        }
        Ok(results)
    }

    /// Takes the handoff away from the model, after a person asked for a clean slate.
    pub fn withdraw(&self, chat: &Chat, layout: &MemoryLayout) -> Result<()> {
        [Slot::Current, Slot::Standby]
            .into_iter()
            .try_for_each(|slot| self.publish(chat, layout, slot, None))?;
        let Some(folder) = layout.workspace.as_ref().filter(|_| layout.takes_block) else {
            return Ok(());
        };
        let _agents_files = self.lock_agents_files(chat)?;
        files::update(&folder.join("MEMORY.md"), |old| {
            Ok(old
                .filter(|old| text::has_block(old))
                .map(|old| text::with_block(old, None, text::pointer())))
        })
        .map(drop)
    }

    /// The unfinished work in a note that the bash tool left for this chat.
    pub fn inherited_from_bash(&self, chat: &Chat, layout: &MemoryLayout) -> Option<Handoff> {
        let note = files::read_text(&self.note_path(chat, layout)?).ok()??;
        text::note_owner(&note)
            .is_none()
            .then(|| Handoff::of_open_items(text::pending_in_note(&warden_extract::redact(&note))))
    }

    pub fn note_path(&self, chat: &Chat, layout: &MemoryLayout) -> Option<PathBuf> {
        layout.notes.as_ref().map(|folder| folder.join(self.note_name(chat, folder)))
    }

    /// Different keys can fold to one name. The chat that came first keeps it.
    fn note_name(&self, chat: &Chat, folder: &Path) -> String {
        let channel = &chat.key().channel;
        let note = files::read_text(&folder.join(text::note_name(channel, false))).ok().flatten();
        let ours = Caption::new(channel, "", Default::default());
        let taken =
            note.as_deref().and_then(text::note_owner).is_some_and(|owner| owner != ours.channel());
        text::note_name(channel, taken)
    }

    /// The chats of an agent share its files, and agents can share a workspace.
    fn lock_agents_files(&self, chat: &Chat) -> Result<LockGuard> {
        self.base.runtime_lock(&*chat.runtime, MEMORY_LOCK).take()
    }

    /// See `Supervisor::edit_memory`.
    pub fn edit_memory(
        &self,
        runtime: &dyn warden_core::Runtime,
        path: &Path,
        change: impl FnMut(&[u8]) -> Vec<u8>,
    ) -> Result<()> {
        let _agents_files = self.base.runtime_lock(runtime, MEMORY_LOCK).take()?;
        edit(path, change).map(drop)
    }
}
