//! The work that follows a rotation: a broken chat's summary, the rotation's page, and the
//! post-summary hooks.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use warden_core::{Env, Error, Result};
use warden_host::{Command, files};

use super::Rotator;
use super::journal::Rotation;
use crate::archives::archive;
use crate::base::Chat;
use crate::base::store::{Changes, Lane, Queued, Sql};
use crate::outbox::{Attempted, Handler};
use crate::summarizer::Summarised;

/// The size limit of the transcript that a post-summary hook is given. It is far above what a model
/// is given.
const HOOK_TRANSCRIPT_BYTES: usize = 16 << 20;

impl Handler for Rotator {
    /// The id of a rotation.
    type Item = i64;
    const LANE: Lane = Lane::FollowUps;

    async fn attempt(&self, queued: &mut Queued<i64>) -> Result<Attempted> {
        if queued.expired { Ok(Attempted::Closed) } else { self.follow_up(queued.item).await }
    }

    fn on_close(changes: &Changes<'_>, rotation: &i64) -> Sql {
        Rotation::delete(changes, *rotation)
    }
}

impl Rotator {
    /// Runs the queued follow-ups of finished rotations that are due.
    pub async fn flush(&self) -> Result<()> {
        self.outbox.drain(self).await
    }

    async fn follow_up(&self, id: i64) -> Result<Attempted> {
        let Some(mut rotation) = Rotation::load(self.base.store(), id)? else {
            return Ok(Attempted::Closed);
        };
        let Some(chat) = self.base.find_chat(&rotation.chat) else { return Ok(Attempted::Pending) };
        if rotation.summary.is_none() {
            let summary = self
                .summarizer
                .summarise(&chat, rotation.session(), &rotation.handoff, &rotation.sources)
                .await;
            summary.add_to(&mut rotation.handoff);
            rotation.summary_is_unwritten = !matches!(summary, Summarised::Skipped);
            rotation.summary = Some(summary);
            self.base.store().commit(|changes| rotation.save(changes))?;
        }
        if rotation.summary_is_unwritten {
            let Some(_lock) = self.base.try_lock_chat(&chat)? else {
                return Ok(Attempted::Pending);
            };
            self.add_late_summary(&chat, &rotation).await?;
        }
        self.pages.mirror_rotation(
            &chat,
            &rotation.handoff,
            rotation.session(),
            rotation.ended_generation(),
            &rotation.sources,
        )?;
        self.run_hooks(&chat, rotation).await.map(|()| Attempted::Closed)
    }

    async fn add_late_summary(&self, chat: &Chat, rotation: &Rotation) -> Result<()> {
        let state = chat.runtime.read_state(chat.key()).await.ok();
        if state.is_some_and(|state| state.mark.generation == rotation.new_generation) {
            self.write_handoff(chat, rotation, true).await?;
            return self
                .base
                .store()
                .commit(|changes| changes.set_carried(&chat.id, Some(&rotation.handoff)));
        }
        // The generation that the summary was meant for has ended, so only the archived handoff
        // gets it.
        let path = rotation.handoff.full_text_at.iter();
        path.into_iter().try_for_each(|path| {
            files::write(path, rotation.handoff.render_full().as_bytes()).map(drop)
        })
    }

    /// Runs each executable `*.sh` in the hooks folder, in name order. A hook that fails is logged,
    /// and does not stop the others.
    async fn run_hooks(&self, chat: &Chat, rotation: Rotation) -> Result<()> {
        let settings = self.base.settings();
        let is_hook = |path: &PathBuf| {
            path.extension().is_some_and(|ending| ending == "sh")
                && path
                    .metadata()
                    .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        };
        let listed = settings.hooks_folder.as_deref().map(files::list).transpose()?;
        let hooks: Vec<_> = listed.into_iter().flatten().filter(is_hook).collect();
        let Some(folder) = &self.base.path("").filter(|_| !hooks.is_empty()) else {
            return Ok(());
        };
        let scratch = tempfile::TempDir::with_prefix_in("hook-", folder)
            .map_err(|error| Error::io("write to", folder, &error))?;
        let inputs = scratch.path().to_owned();
        let env = chat
            .off_thread(self, move |this, chat| this.hook_env(chat, &rotation, &inputs))
            .await?;
        for hook in hooks {
            match Command::new(&hook, &env).run(settings.hook_timeout).await {
                Ok(output) if output.status.success() => {
                    tracing::info!("HOOK done {chat}: {}", hook.display())
                }
                Ok(output) => tracing::error!(
                    "ERROR hook {} failed with {}",
                    hook.display(),
                    warden_extract::redact(&output.complaint())
                ),
                Err(error) => tracing::error!("ERROR hook {error}"),
            }
        }
        Ok(())
    }

    /// Builds the environment of the post-summary hooks. Hooks expect plain files, so this unpacks
    /// the transcript and the archived JSONL into `inputs`.
    fn hook_env(&self, chat: &Chat, rotation: &Rotation, inputs: &Path) -> Result<Env> {
        let transcript = inputs.join("transcript.txt");
        let jsonl = inputs.join("archived.jsonl");
        files::write(
            &transcript,
            self.reader.transcript(chat, &rotation.sources, HOOK_TRANSCRIPT_BYTES)?.as_bytes(),
        )?;
        let archive = rotation.archive.clone().unwrap_or_default();
        archive::unpack_main(&archive, rotation.session(), &jsonl)?;
        let note = chat
            .layout()
            .ok()
            .and_then(|layout| self.memory.note_path(chat, &layout))
            .filter(|note| self.base.settings().share_handoffs && note.exists());
        let memory = note.or(rotation.handoff.full_text_at.clone()).unwrap_or_default();
        Ok(Env::clone(&self.env)
            .with("WARDEN_AGENT", &chat.key().agent)
            .with("WARDEN_CHANNEL_KEY", &chat.key().channel)
            .with("WARDEN_SESSION_ID", rotation.session())
            .with("WARDEN_MEMORY_FILE", memory.to_string_lossy())
            .with("WARDEN_TRANSCRIPT_FILE", transcript.to_string_lossy())
            .with("WARDEN_ARCHIVED_JSONL", jsonl.to_string_lossy())
            .with("WARDEN_ARCHIVE", archive.to_string_lossy()))
    }
}
