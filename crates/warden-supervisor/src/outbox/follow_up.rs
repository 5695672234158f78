//! What a rotation leaves for later: a broken chat's summary, and the post-summary hooks.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use warden_core::{Env, Error, Result};
use warden_host::{Command, files};

use super::Progress;
use crate::chat::Chat;
use crate::rotation::Rotation;
use crate::summary::Summarised;
use crate::{Supervisor, archive};

/// A hook's transcript is bounded too, but far above what a model is given.
const HOOK_TRANSCRIPT_BYTES: usize = 16 << 20;

impl Supervisor {
    pub(super) async fn follow_up(&self, id: i64) -> Result<Progress> {
        let Some(mut rotation) = self.store().rotation(id)? else { return Ok(Progress::Closed) };
        let Some(chat) = Chat::find(self, &rotation.chat) else { return Ok(Progress::Pending) };
        if rotation.summary.is_none() {
            let summary =
                chat.summarise(rotation.session(), &rotation.handoff, &rotation.sources).await;
            summary.add_to(&mut rotation.handoff);
            rotation.summary_is_unwritten = !matches!(summary, Summarised::Skipped);
            rotation.summary = Some(summary);
            self.store().commit(|changes| changes.save_rotation(&rotation))?;
        }
        if rotation.summary_is_unwritten {
            let Some(_lock) = chat.try_lock()? else { return Ok(Progress::Pending) };
            chat.add_late_summary(&rotation).await?;
        }
        chat.mirror_rotation(&rotation)?;
        chat.run_hooks(rotation).await.map(|()| Progress::Closed)
    }
}

impl Chat {
    async fn add_late_summary(&self, rotation: &Rotation) -> Result<()> {
        let state = self.runtime.read_state(self.key()).await.ok();
        if state.is_some_and(|state| state.mark.generation == rotation.new_generation) {
            self.write_handoff(rotation, true).await?;
            return self
                .store()
                .commit(|changes| changes.set_carried(&self.id, Some(&rotation.handoff)));
        }
        // The generation that it was meant for is gone, so only the archive gets it.
        let path = rotation.handoff.full_text_at.iter();
        path.into_iter().try_for_each(|path| {
            files::write(path, rotation.handoff.render_full().as_bytes()).map(drop)
        })
    }

    /// Runs each executable `*.sh` in name order. One that fails is logged, and stops no other.
    async fn run_hooks(&self, rotation: Rotation) -> Result<()> {
        let settings = self.supervisor.settings();
        let is_hook = |path: &PathBuf| {
            path.extension().is_some_and(|ending| ending == "sh")
                && path
                    .metadata()
                    .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        };
        let listed = settings.hooks_folder.as_deref().map(files::list).transpose()?;
        let hooks: Vec<_> = listed.into_iter().flatten().filter(is_hook).collect();
        let Some(folder) = &self.supervisor.path("").filter(|_| !hooks.is_empty()) else {
            return Ok(());
        };
        let scratch = tempfile::TempDir::with_prefix_in("hook-", folder)
            .map_err(|error| Error::io("write to", folder, &error))?;
        let inputs = scratch.path().to_owned();
        let env = self.off_thread(move |chat| chat.hook_env(&rotation, &inputs)).await?;
        for hook in hooks {
            match Command::new(&hook, &env).run(settings.hook_timeout).await {
                Ok(output) if output.status.success() => {
                    tracing::info!("HOOK done {self}: {}", hook.display())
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

    /// Hooks expect plain files, so the transcript and the archived JSONL are unpacked into `inputs`.
    fn hook_env(&self, rotation: &Rotation, inputs: &Path) -> Result<Env> {
        let (transcript, jsonl) = (inputs.join("transcript.txt"), inputs.join("archived.jsonl"));
        files::write(
            &transcript,
            self.transcript(&rotation.sources, HOOK_TRANSCRIPT_BYTES)?.as_bytes(),
        )?;
        let archive = rotation.archive.clone().unwrap_or_default();
        archive::unpack_main(&archive, rotation.session(), &jsonl)?;
        let note = self
            .layout()
            .ok()
            .and_then(|layout| self.note_path(&layout))
            .filter(|note| self.supervisor.settings().share_handoffs && note.exists());
        let memory = note.or(rotation.handoff.full_text_at.clone()).unwrap_or_default();
        Ok((self.supervisor.0.parts.env.clone())
            .with("WARDEN_AGENT", &self.key().agent)
            .with("WARDEN_CHANNEL_KEY", &self.key().channel)
            .with("WARDEN_SESSION_ID", rotation.session())
            .with("WARDEN_MEMORY_FILE", memory.to_string_lossy())
            .with("WARDEN_TRANSCRIPT_FILE", transcript.to_string_lossy())
            .with("WARDEN_ARCHIVED_JSONL", jsonl.to_string_lossy())
            .with("WARDEN_ARCHIVE", archive.to_string_lossy()))
    }
}
