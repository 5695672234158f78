//! Which chats we hold copies of, and where those are.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use warden_core::{Page, Result, RuntimeId, SessionKey, SessionState};
use warden_host::{blocking, files};

use super::Cleanup;
use crate::base::ChatId;
use crate::pages::TOP;

const LISTING_WAIT: Duration = Duration::from_secs(60);

/// What we hold of one chat, but for its archives and its records in the history.
#[derive(Clone, Default)]
pub struct ChatCopies {
    /// Nothing tells it any more if all that is left is a file with the chat's name.
    pub id: Option<ChatId>,
    /// How its runtime lists it, if it does.
    pub state: Option<SessionState>,
    pub is_in_store: bool,
    pub files: Vec<PathBuf>,
    pub pages: Vec<String>,
}

#[derive(Default)]
pub struct Inventory {
    /// The listed chats and those with a copy, by the name that the store knows them by.
    pub chats: BTreeMap<String, ChatCopies>,
    /// The pages that `snapshot` wrote of a person's own sessions.
    pub snapshots: Vec<Page>,
    pub digests: Vec<Page>,
    /// The runtimes whose listing may lack a chat.
    pub in_doubt: HashSet<RuntimeId>,
}

impl Inventory {
    pub fn entry(&mut self, id: ChatId) -> &mut ChatCopies {
        let stored = self.chats.entry(id.name()).or_default();
        stored.id = Some(id);
        stored
    }

    /// Whether the runtime has surely no such chat any more.
    pub fn is_gone(&self, stored: &ChatCopies) -> bool {
        let is_sure = stored
            .id
            .as_ref()
            .map_or(self.in_doubt.is_empty(), |id| !self.in_doubt.contains(&id.runtime));
        stored.state.is_none() && is_sure
    }
}

pub fn field<'a>(page: &'a Page, name: &str) -> &'a str {
    page.fields.get(name).map_or("", String::as_str)
}

/// The chat that a file or folder in `handoffs/` belongs to. Format version 1 also had `kept-*.md`
/// there, which name no chat.
fn chat_named_by(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    let name = name.trim_end_matches(".md").trim_end_matches("-checkpoint");
    let (readable, hash) = name.rsplit_once('-')?;
    let is_hash = hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_hash && readable != "kept").then_some(name)
}

impl Cleanup {
    pub(super) async fn inventory(&self) -> Result<Inventory> {
        let mut all = Inventory::default();
        for runtime in self.base.runtimes() {
            let listing = tokio::time::timeout(LISTING_WAIT, runtime.list_sessions()).await;
            let listing = listing.ok().and_then(Result::ok);
            if listing.as_ref().is_none_or(|listing| !listing.problems.is_empty()) {
                all.in_doubt.insert(runtime.id().clone());
            }
            for state in listing.into_iter().flat_map(|listing| listing.sessions) {
                let id = ChatId { runtime: runtime.id().clone(), key: state.key.clone() };
                all.entry(id).state = Some(state);
            }
        }
        let ids_of = |key: &SessionKey| -> Vec<_> {
            let id = |runtime: RuntimeId| ChatId { runtime, key: key.clone() };
            self.base.runtimes().iter().map(|runtime| id(runtime.id().clone())).collect()
        };
        for (name, key) in self.base.store().stored_chats()? {
            let id = key.iter().flat_map(ids_of).find(|id| id.name() == name);
            let stored = all.chats.entry(name).or_default();
            stored.id = stored.id.take().or(id);
            stored.is_in_store = true;
        }
        for path in
            self.base.path("handoffs").map_or(Ok(Vec::new()), |folder| files::list(&folder))?
        {
            if let Some(name) = chat_named_by(&path) {
                all.chats.entry(name.to_owned()).or_default().files.push(path);
            }
        }
        let Some(store) = self.pages.stores().next() else { return Ok(all) };
        // A page with another source is one that a person wrote.
        for page in store.outlines("session").await? {
            let key = SessionKey::new(field(&page, "agent"), field(&page, "channel"));
            let is_its =
                |id: &ChatId| page.tags.contains(&Page::agents_tag(&id.runtime, &key.agent));
            match field(&page, "source") {
                "snapshot" => all.snapshots.push(page),
                TOP => {
                    // Its runtime may have left the machine.
                    let absent = || ChatId { runtime: RuntimeId::new(""), key: key.clone() };
                    let id = ids_of(&key).into_iter().find(is_its).unwrap_or_else(absent);
                    all.entry(id).pages.push(page.slug);
                }
                _ => {}
            }
        }
        all.digests = store.outlines("daily-digest").await?;
        all.digests.retain(|page| field(page, "source") == "dream");
        Ok(all)
    }

    /// The ids of the sessions whose transcript is still there, or `None` if a fault may hide some.
    pub(super) async fn sessions_with_a_transcript(&self) -> Option<HashSet<String>> {
        let this = self.clone();
        blocking(move || {
            let mut ids = HashSet::new();
            for history in this.base.runtimes().iter().filter_map(|runtime| runtime.history()) {
                let listed = history.usage_sources().ok().filter(|all| all.problems.is_empty())?;
                let id = |path: &str| Some(Path::new(path).file_stem()?.to_str()?.to_owned());
                ids.extend(listed.sources.iter().filter_map(|source| id(&source.id)));
            }
            Some(ids)
        })
        .await
    }
}
