//! The rules that an owner pins and drops by hand.

use std::path::PathBuf;

use warden_core::{Error, ErrorKind, MemoryLayout, Result, RuntimeId, SessionKey, Slot, Timestamp};
use warden_host::files;
use warden_memory::{Handoff, Item, Pins};

use crate::Supervisor;
use crate::chat::Chat;

/// A change to the rules of a chat or a project.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RuleChange {
    /// Pin a rule with these words.
    Add(String),
    /// Drop the rule with this id.
    Drop(String),
}

/// The file that holds the [`Pins`] of one chat or project. It outlasts sessions and `/new`.
#[doc(hidden)]
pub struct PinFile(pub PathBuf);

impl PinFile {
    fn parse(&self, bytes: Option<&[u8]>) -> Result<Pins> {
        bytes.map_or(Ok(Pins::default()), serde_json::from_slice).map_err(|error| {
            Error::invalid(&self.0, format!("it holds no rules: {error}"))
                .remedy("Correct or delete it")
        })
    }

    /// What has been pinned and dropped.
    pub fn load(&self) -> Result<Pins> {
        self.parse(files::read(&self.0)?.as_deref())
    }

    /// If the file is damaged, `handoff` keeps the rules that it was handed.
    pub fn apply_to(&self, handoff: &mut Handoff) {
        match self.load() {
            Ok(pins) => handoff.apply(&pins),
            Err(error) => tracing::warn!("RULES not read: {error}"),
        }
    }

    /// Makes `change`, given the rules that hold now. Returns the rule that it added or dropped.
    pub fn change(&self, change: &RuleChange, rules: &[Item], now: Timestamp) -> Result<Item> {
        let mut pins = self.load()?;
        let rule = match change {
            RuleChange::Add(text) => pins.add(&warden_extract::redact(text), now)?,
            RuleChange::Drop(id) => {
                let rule = rules
                    .iter()
                    .find(|rule| rule.id == id.trim_matches(['[', ']']))
                    .ok_or_else(|| {
                        Error::new(ErrorKind::NotFound, format!("there is no rule {id}"))
                            .remedy("`session-warden rules` lists them")
                    })?;
                pins.drop(&rule.id);
                rule.clone()
            }
        };
        let json =
            serde_json::to_vec_pretty(&pins).map_err(|error| Error::invalid(&self.0, error))?;
        files::write(&self.0, &json).map(|_| rule)
    }
}

impl Chat {
    pub fn pins(&self) -> Option<PinFile> {
        self.supervisor.path(&format!("rules/{}.json", self.id.name())).map(PinFile)
    }

    /// Takes the handoff away after a person's `/new`. Returns what the chat is still shown.
    pub fn keep_only_pinned_rules(&self, layout: &MemoryLayout) -> Result<Option<Handoff>> {
        self.withdraw(layout)?;
        let mut pinned = Handoff::default();
        self.pins().inspect(|pins| pins.apply_to(&mut pinned));
        if pinned.items.is_empty() {
            return Ok(None);
        }
        self.publish(layout, Slot::Current, Some(&pinned)).map(|()| Some(pinned))
    }
}

impl Supervisor {
    /// The rules that the chat's next handoff would have, the newest first.
    pub async fn rules(&self, runtime: &RuntimeId, session: &SessionKey) -> Result<Vec<Item>> {
        let chat = self.chat(runtime, session)?;
        let state = chat.runtime.read_state(session).await?;
        chat.off_thread(move |chat| {
            chat.pins().map(|pins| pins.load()).transpose()?;
            Ok(chat.live_handoff(&state)?.rules().into_iter().cloned().collect())
        })
        .await
    }

    /// Changes a chat's rules, and the handoff that its session is shown. Returns the rule that it
    /// added or dropped. It needs a [folder](crate::Storage::Folder).
    pub async fn change_rules(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
        change: RuleChange,
    ) -> Result<Item> {
        self.ensure_may_act()?;
        let chat = self.chat(runtime, session)?;
        let pins = chat
            .pins()
            .ok_or_else(|| Error::new(ErrorKind::Unsupported, "rules need a state folder"))?;
        let _lock = chat.lock_soon().await?;
        let (rules, state) =
            (self.rules(runtime, session).await?, chat.runtime.read_state(session).await?);
        chat.off_thread(move |chat| {
            let rule = pins.change(&change, &rules, chat.supervisor.now())?;
            let mut lineage = chat.follow(&state)?;
            let mut shown = chat.carried(&lineage.generation)?.unwrap_or_default();
            pins.apply_to(&mut shown);
            let is_blank = shown.is_empty() && shown.items.is_empty();
            chat.publish(&chat.layout()?, Slot::Current, Some(&shown).filter(|_| !is_blank))?;
            // The handoff that stands by for a reset of the runtime's is out of date too.
            lineage.synced = None;
            chat.store().commit(|changes| {
                changes
                    .set_lineage(&chat.id, &lineage)
                    .and(changes.set_carried(&chat.id, Some(&shown)))
            })?;
            Ok(rule)
        })
        .await
    }
}
