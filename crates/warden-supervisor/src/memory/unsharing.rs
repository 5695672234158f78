//! Removes the text that we wrote from the agents' memory files. This happens after an upgrade,
//! when `share_handoffs` is turned off, on uninstall, and when a chat is forgotten.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use warden_core::{Result, Runtime, SessionKey};
use warden_host::{blocking, files};
use warden_memory::files::ours::{self, File, Part};
use warden_memory::files::{note_owner, pointer};

use super::MemoryFiles;
use crate::base::{Chat, ChatId};
use crate::notes::date_of;

/// The file in a chat's folder to which removed text is saved.
const SAVED: &str = "taken-out.md";

/// Which of our text to remove from an agent's files, and whether to save it first.
#[derive(Clone, Copy, PartialEq)]
pub enum Take {
    /// Remove nothing, and only report the files that have our text. This is for a dry run.
    Nothing,
    /// Remove the text of all the agent's chats, after saving it.
    Everything,
    /// Remove only this chat's text, without saving it.
    ThisChat,
}

impl MemoryFiles {
    /// Removes our text from the memory files of the agents of `runtime`, after saving it in the
    /// state folder. The agents' own text is left as it is. Returns the affected files.
    pub async fn unshare(&self, runtime: &Arc<dyn Runtime>, dry_run: bool) -> Result<Vec<PathBuf>> {
        if runtime.memory().is_none() || self.base.path("").is_none() {
            return Ok(Vec::new());
        }
        let chats =
            runtime.list_sessions().await?.sessions.into_iter().filter(|chat| !chat.personal);
        let mut agents: BTreeMap<_, _> =
            chats.map(|chat| (chat.key.agent.clone(), chat.key)).collect();
        let this = self.clone();
        let runtime = runtime.clone();
        blocking(move || {
            let profiles = runtime.agents().and_then(|agents| agents.profiles().ok());
            for agent in profiles.into_iter().flatten().map(|profile| profile.agent) {
                agents.entry(agent.clone()).or_insert_with(|| SessionKey::new(agent, ""));
            }
            let take = if dry_run { Take::Nothing } else { Take::Everything };
            let covered = agents.values().filter(|key| this.base.settings().covers(&key.agent));
            let each: Vec<_> = covered
                .map(|key| this.unshare_chat(&this.base.chat_in(&runtime, key), take))
                .collect();
            Ok(each.into_iter().collect::<Result<Vec<_>>>()?.concat())
        })
        .await
    }

    /// Runs `unshare` for `runtime` once, unless `share_handoffs` is on. It runs again if that
    /// setting or the list of agents changes. The daily clean-up retries whatever fails here.
    pub async fn unshare_once(&self, runtime: &Arc<dyn Runtime>) -> Result<()> {
        let store_key = format!("unshared {}", runtime.id());
        let wanted =
            (!self.base.settings().share_handoffs).then(|| self.base.settings().agents.clone());
        if self.base.store().value::<Option<Vec<String>>>(&store_key)?.flatten() == wanted {
            return Ok(());
        }
        if wanted.is_some() {
            match self.unshare(runtime, false).await {
                Ok(files) => files.iter().for_each(|file| {
                    tracing::info!(
                        "MEMORY our text was moved from {} to the state folder",
                        file.display()
                    );
                }),
                Err(fault) => tracing::warn!("MEMORY our text could not all be taken out: {fault}"),
            }
        }
        self.base.store().commit(|changes| changes.set_value(&store_key, &wanted))
    }

    /// Removes our text from the files of this chat's agent, as `take` says. Returns the files that
    /// contained such text.
    pub fn unshare_chat(&self, chat: &Chat, take: Take) -> Result<Vec<PathBuf>> {
        // If the runtime no longer has the agent, we cannot find its files.
        let Ok(layout) = chat.layout() else { return Ok(Vec::new()) };
        let agent = &chat.key().agent;
        let is_own_block = take != Take::ThisChat && layout.sole_reader && !layout.hooked;
        let in_workspace = |name| Some(layout.workspace.as_ref()?.join(name));
        let mut shared = vec![
            (
                in_workspace("MEMORY.md").filter(|_| layout.takes_block && !is_own_block),
                File::Memory,
            ),
            (in_workspace("CONTEXT.md"), File::Sections),
            (layout.handoff_file.clone(), File::Sections),
            (layout.notes.as_ref().map(|folder| folder.join("MEMORY.md")), File::Index),
        ];
        let own_notes = chat.runtime.memory().and_then(|memory| memory.daily_folder(agent));
        let own_notes = own_notes.filter(|_| layout.shares_daily_notes || take == Take::ThisChat);
        for folder in own_notes.iter().chain(&self.base.settings().daily_folder) {
            let days = files::walk(folder, 1).into_iter().filter(|path| date_of(path).is_some());
            shared.extend(days.map(|path| (Some(path), File::DailyNotes(agent))));
        }
        let mut results = Vec::new();
        for (path, file) in shared.iter().filter_map(|(path, file)| Some((path.as_ref()?, *file))) {
            results.push(self.take_out_of(chat, path, file, take));
        }
        if let Some(folder) = &layout.notes {
            results
                .extend(files::list(folder)?.iter().map(|path| self.take_note(chat, path, take)));
        }
        let changed: Vec<_> =
            results.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
        if let Some(folder) =
            layout.notes.filter(|own| changed.iter().any(|path| path.starts_with(own)))
        {
            // We may have created these folders, up to `~/.claude`. Each is removed only if it is
            // empty.
            folder.ancestors().take(4).for_each(|level| _ = std::fs::remove_dir(level));
        }
        Ok(changed)
    }

    fn take_out_of(
        &self,
        chat: &Chat,
        path: &Path,
        file: File<'_>,
        take: Take,
    ) -> Result<Option<PathBuf>> {
        let only = (take == Take::ThisChat).then_some(chat.key().channel.as_str());
        let has_ours = |content: &Vec<u8>| !ours::take_out(content, file, only).1.is_empty();
        if !path.is_file() || !files::read(path)?.as_ref().is_some_and(has_ours) {
            return Ok(None);
        } else if take == Take::Nothing {
            return Ok(Some(path.to_owned()));
        }
        let _agents_files = self.lock_agents_files(chat)?;
        let mut is_empty = false;
        files::update(path, |old| {
            let (rest, parts) = ours::take_out(old.unwrap_or_default(), file, only);
            let is_worth_saving = |part: &&Part| {
                take == Take::Everything && !part.text.contains(pointer().trim_end())
            };
            for part in parts.iter().filter(is_worth_saving) {
                self.save_taken_text(
                    chat,
                    part.channel.as_ref().unwrap_or(&chat.key().channel),
                    path,
                    &part.text,
                )?;
            }
            // We also write front matter to `HANDOFF.md`, so a file with only that left counts as
            // empty.
            let is_front_matter = rest.starts_with(b"---\nname: handoff-")
                && rest.trim_ascii_end().ends_with(b"type: project\n---");
            is_empty = rest.trim_ascii().is_empty() || is_front_matter;
            Ok(Some(rest))
        })?;
        // OpenClaw refuses every turn of an agent whose workspace has lost its `MEMORY.md` and all
        // other signs of use, so that file stays even if it is empty now.
        (is_empty && !path.is_symlink() && !matches!(file, File::Memory))
            .then(|| files::remove(path))
            .transpose()?;
        Ok(Some(path.to_owned()))
    }

    /// Removes the file at `path`, as `take` says, if it is a `session_<channel>.md` note that we
    /// wrote.
    fn take_note(&self, chat: &Chat, path: &Path, take: Take) -> Result<Option<PathBuf>> {
        let is_named_so =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"session_"));
        let note = is_named_so
            .then(|| files::read_text(path).ok().flatten())
            .flatten()
            .unwrap_or_default();
        match (note_owner(&note), take) {
            (None, _) => return Ok(None),
            (Some(channel), Take::ThisChat) if channel != chat.key().channel => return Ok(None),
            (_, Take::Nothing) => return Ok(Some(path.to_owned())),
            (Some(channel), Take::Everything) => {
                self.save_taken_text(chat, channel, path, &note)?
            }
            (_, Take::ThisChat) => {}
        }
        files::remove(path).map(|_| Some(path.to_owned()))
    }

    fn save_taken_text(&self, chat: &Chat, channel: &str, from: &Path, text: &str) -> Result<()> {
        let chat = ChatId { key: SessionKey::new(&chat.key().agent, channel), ..chat.id.clone() };
        let Some(folder) = self.base.folder_of(&chat) else { return Ok(()) };
        let entry = format!("# From {}\n\n{text}\n", from.display());
        // The copy is on disk before the original is removed. A retry does not add it twice.
        let add = |old: Option<&[u8]>| {
            let old = String::from_utf8_lossy(old.unwrap_or_default());
            Ok((!old.contains(&entry)).then(|| format!("{old}{entry}").into_bytes()))
        };
        files::update(&folder.join(SAVED), add).map(drop)
    }
}
