//! Rotates a person's session by typing `/clear` into its tmux pane, if they have turned that on.
//!
//! `/clear` gives the session a new id. The chat keeps the first id as its key for as long as the
//! process lives, and a file named after the process records that key.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use warden_core::{
    Consent, Control, Delivery, Error, ErrorKind, Mark, Memory, MemoryLayout, Recovery, Reset,
    Result, SessionKey, SessionState, Slot, WindowSource, async_trait,
};
use warden_extract::claude::{LARGE_WINDOW, Registered};
use warden_host::{blocking, files, within};

use crate::Standalone;
use crate::tmux::Pane;

/// How long to wait for a typed `/clear` or `/resume` to take effect.
const CLEAR_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait for the other hooks of a turn that has ended. Later, a `/clear` would surprise the
/// person.
const TURN_END_TIMEOUT: Duration = Duration::from_secs(10);
/// The size budget of a handoff. It must fit in the 10,000 UTF-16 units that a hook can pass on.
const BUDGET: usize = 7000;

/// The state needed to rotate sessions in tmux.
pub struct TmuxRotation {
    pub folder: PathBuf,
    pub consent: Arc<dyn Consent>,
    /// The handoff for each chat's next reset. Memory is enough for these, because the process that
    /// publishes a handoff also does the reset.
    pub handoffs: Mutex<HashMap<String, String>>,
}

impl TmuxRotation {
    fn handoffs(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.handoffs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn file_of(&self, open: &Registered) -> PathBuf {
        self.folder.join(format!("{}-{}", open.pid, open.start_ticks().unwrap_or_default()))
    }

    /// Reads the file of the process in `open`, and returns its chat and whether our `/clear` is in
    /// progress. Returns `None` if the file is about another session and no `/clear` is in
    /// progress.
    fn noted(&self, open: &Registered) -> Option<(String, bool)> {
        let text = files::read_text(&self.file_of(open)).ok()??;
        let [chat, session, stage] = text.lines().collect::<Vec<_>>()[..] else { return None };
        let is_clearing = stage == "clearing";
        (session == open.session_id || is_clearing).then(|| (chat.to_owned(), is_clearing))
    }

    /// The key of the chat that the session in `open` continues, if that differs from the session's
    /// own id.
    pub fn chat_of(&self, open: &Registered) -> Option<String> {
        self.noted(open).map(|(chat, _)| chat).filter(|chat| *chat != open.session_id)
    }

    fn note(&self, open: &Registered, chat: &str, stage: &str) -> Result<()> {
        files::write(
            &self.file_of(open),
            format!("{chat}\n{}\n{stage}", open.session_id).as_bytes(),
        )
        .map(drop)
    }
}

fn is_idle(open: &Registered) -> bool {
    open.status.as_deref() == Some("idle")
}

impl Standalone {
    fn rotating(&self) -> Result<&TmuxRotation> {
        self.rotating.as_deref().ok_or_else(|| Error::unsupported("type into a person's session"))
    }

    /// The tmux pane that the process `pid` runs in, if it is in one.
    fn pane_of(&self, pid: u32) -> Option<Pane> {
        Pane::of(pid, &*self.processes, &self.env)
    }

    /// The percentage of its context window above which the session may be rotated, or `None` if it
    /// may not be rotated now. The pane is inspected only once the session is over that percentage.
    pub(crate) fn replace_above(
        &self,
        open: &Registered,
        state: &SessionState,
        tokens: u64,
    ) -> Option<u64> {
        let consent = &self.rotating.as_ref()?.consent;
        (is_idle(open) && open.tmux.is_some()).then_some(())?;
        let percent = consent.replace_above(&open.session_id)?;
        // A small window from the model table is only a guess, because the session may have been
        // started with the large window.
        let is_sure = |window: &u64| {
            state.window_source == Some(WindowSource::Reported) || *window >= LARGE_WINDOW
        };
        let window = state.context_window.filter(is_sure)?;
        let is_over = tokens.saturating_mul(100) > window.saturating_mul(percent);
        (!is_over || self.pane_of(open.pid)?.is_clear().ok()?).then_some(percent)
    }

    /// Types `text` into the session `id` and submits it, provided that the session is idle and
    /// `is_unmoved` returns true just before the Enter.
    fn type_into(&self, id: &str, text: &str, is_unmoved: impl Fn() -> bool) -> Result<()> {
        let idle = || self.open_sessions().remove(id).filter(is_idle);
        let pane = idle().and_then(|open| self.pane_of(open.pid));
        let pane =
            pane.ok_or_else(|| Error::new(ErrorKind::Busy, "the session is not idle in tmux"))?;
        pane.submit(text, || idle().is_some() && is_unmoved())
    }

    /// Types `/clear` into the session `id` as soon as its turn is over, if it `is_wanted` then.
    pub(crate) fn clear_once_idle(
        &self,
        id: &str,
        is_wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<()> {
        let is_ready = || {
            let open = self.open_sessions().remove(id).filter(is_idle);
            let pane = open.and_then(|open| self.pane_of(open.pid));
            Ok((!is_wanted() || pane.map_or(Ok(false), |pane| pane.is_clear())?).then_some(()))
        };
        warden_host::block_on(within(TURN_END_TIMEOUT, is_ready))??;
        if is_wanted() { self.type_into(id, "/clear", is_wanted) } else { Ok(()) }
    }

    /// Types `/clear` into the chat `key`, and returns the process's registry entry from before.
    /// The inner `Err` says why the chat was left alone, such as having moved past the mark
    /// `expected`.
    fn clear(
        &self,
        key: &SessionKey,
        expected: &Mark,
    ) -> Result<std::result::Result<Registered, Reset>> {
        let rotating = self.rotating()?;
        let id = &expected.generation;
        let state = self.session(key)?.state;
        let open = self.open_sessions().remove(id).filter(|_| state.replace_above.is_some());
        let open = match (open, Reset::obstacle(&state.mark, expected)) {
            (Some(open), None) => open,
            (_, obstacle) => return Ok(Err(obstacle.unwrap_or(Reset::Moved))),
        };
        let handoff = rotating.handoffs().remove(&key.channel).unwrap_or_default();
        rotating.consent.hand_over(id, Some(&handoff))?;
        rotating.note(&open, &key.channel, "clearing")?;
        let transcript = self.session(key)?.transcript;
        let is_unmoved =
            || transcript.as_deref().and_then(files::stamp).as_ref() == Some(&expected.progress);
        match self.type_into(id, "/clear", is_unmoved) {
            Ok(()) => Ok(Ok(open)),
            Err(error) => {
                rotating.consent.hand_over(id, None).and(rotating.note(
                    &open,
                    &key.channel,
                    "settled",
                ))?;
                if error.kind() == ErrorKind::Busy { Ok(Err(Reset::Moved)) } else { Err(error) }
            }
        }
    }

    /// Marks each overdue `/clear` as over, since by then it has taken effect or never will. It
    /// also deletes the files of processes that have exited.
    fn settle_all(&self) -> Result<()> {
        let rotating = self.rotating()?;
        let open = self.open_sessions();
        for path in files::list(&rotating.folder)? {
            let Some(open) = open.values().find(|open| rotating.file_of(open) == path) else {
                files::remove(&path)?;
                continue;
            };
            let is_over = path
                .metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|at| at.elapsed().is_ok_and(|since| since > CLEAR_TIMEOUT * 2));
            if let Some((chat, true)) = rotating.noted(open).filter(|_| is_over) {
                rotating.note(open, &chat, "settled")?;
                rotating.consent.hand_over(&open.session_id, None)?;
            }
        }
        Ok(())
    }

    pub(crate) async fn wake(&self, key: &SessionKey, recovery: &Recovery) -> Result<Delivery> {
        self.rotating()?;
        let this = self.clone();
        let key = key.clone();
        let text = recovery.text.clone();
        let typed =
            move || this.type_into(&this.session(&key)?.state.mark.generation, &text, || true);
        blocking(typed).await.map(|()| Delivery::Started)
    }
}

#[async_trait]
impl Control for Standalone {
    async fn reset(&self, session: &SessionKey, expected: &Mark) -> Result<Reset> {
        let this = self.clone();
        let key = session.clone();
        let mark = expected.clone();
        let before = match blocking(move || this.clear(&key, &mark)).await? {
            Ok(before) => before,
            Err(obstacle) => return Ok(obstacle),
        };
        let successor = || {
            let mut open = self.open_sessions().into_values();
            Ok(open.find(|open| open.pid == before.pid && open.session_id != before.session_id))
        };
        let late = || Error::new(ErrorKind::Timeout, "/clear was typed, and no new session began");
        let after = within(CLEAR_TIMEOUT, successor).await?.ok_or_else(late)?;
        self.rotating()?.note(&after, &session.channel, "settled").map(|()| Reset::Done)
    }

    async fn resume(&self, session: &SessionKey, previous: &str) -> Result<()> {
        let this = self.clone();
        let key = session.clone();
        let command = format!("/resume {previous}");
        let typed =
            move || this.type_into(&this.session(&key)?.state.mark.generation, &command, || true);
        blocking(typed).await?;
        let late =
            || Error::new(ErrorKind::Timeout, "/resume was typed, and the session did not change");
        let resumed = within(CLEAR_TIMEOUT, || Ok(self.open_sessions().remove(previous))).await?;
        self.rotating()?.note(&resumed.ok_or_else(late)?, &session.channel, "settled")
    }

    async fn tidy_up(&self) -> Result<()> {
        let this = self.clone();
        blocking(move || this.settle_all()).await
    }
}

impl Memory for Standalone {
    fn layout(&self, _session: &SessionKey) -> Result<MemoryLayout> {
        let mut layout = MemoryLayout::default();
        layout.hooked = true;
        layout.budget = BUDGET;
        Ok(layout)
    }

    fn publish(&self, session: &SessionKey, slot: Slot, text: Option<&str>) -> Result<()> {
        let mut handoffs = self.rotating()?.handoffs();
        match (slot, text) {
            (Slot::Current, Some(text)) => {
                handoffs.insert(session.channel.clone(), text.to_owned())
            }
            (Slot::Current, None) => handoffs.remove(&session.channel),
            _ => None,
        };
        Ok(())
    }
}
