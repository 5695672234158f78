//! Writes a handoff to the places where the agent will find it. These calls block.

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

/// The size limit for a handoff in a note, which is the same as the bash tool's. Nothing truncates
/// these files on their way to the model, but agents do read them.
const NOTE_BUDGET: usize = 16_000;
const CONTEXT_BUDGET: usize = 8000;
const MEMORY_LOCK: &str = "memory-files";

/// Writes handoffs where agents will find them, and removes them again.
#[derive(Clone)]
pub struct MemoryFiles {
    pub base: Arc<Base>,
    pub alerts: Arc<Alerts>,
}

impl MemoryFiles {
    /// Publishes `handoff` in `slot`, for the runtime's hook to show to this chat's model. The slot
    /// is cleared if `handoff` is `None` or the runtime has no such hook.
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

    /// Writes `handoff` to the memory files, and raises an alert for each of the agent's files that
    /// cannot be written.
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

    /// Writes the handoff's full text, and then the agent's own memory files. The call fails if the
    /// full text cannot be written. Otherwise it returns one result for each file.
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
            // A live chat's handoff can be rebuilt from its transcript, so it need not be synced to
            // disk.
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

    /// Stops showing the handoff to the chat's model, after a person has asked for a clean slate.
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

    /// Builds a handoff from the unfinished work in the note that the bash tool left for this chat,
    /// if there is such a note.
    pub fn inherited_from_bash(&self, chat: &Chat, layout: &MemoryLayout) -> Option<Handoff> {
        let note = files::read_text(&self.note_path(chat, layout)?).ok()??;
        text::note_owner(&note)
            .is_none()
            .then(|| Handoff::of_open_items(text::pending_in_note(&warden_extract::redact(&note))))
    }

    pub fn note_path(&self, chat: &Chat, layout: &MemoryLayout) -> Option<PathBuf> {
        layout.notes.as_ref().map(|folder| folder.join(self.note_name(chat, folder)))
    }

    /// The file name of this chat's note in `folder`. Different chats can map to the same name. The
    /// chat that wrote its note first keeps that name, and the other gets a variant.
    fn note_name(&self, chat: &Chat, folder: &Path) -> String {
        let channel = &chat.key().channel;
        let note = files::read_text(&folder.join(text::note_name(channel, false))).ok().flatten();
        let ours = Caption::new(channel, "", Default::default());
        let taken =
            note.as_deref().and_then(text::note_owner).is_some_and(|owner| owner != ours.channel());
        text::note_name(channel, taken)
    }

    /// Locks the memory files of all agents of this chat's runtime. The lock is that wide because
    /// an agent's chats share its files, and agents can share a workspace.
    fn lock_agents_files(&self, chat: &Chat) -> Result<LockGuard> {
        self.base.runtime_lock(&*chat.runtime, MEMORY_LOCK).take()
    }

    /// Edits a memory file of `runtime` with `change`, under the lock that keeps handoffs from
    /// being written at the same time. A missing file counts as empty. It blocks.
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
