//! Finds the chats that we hold copies of, and where those copies are.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use warden_core::{Page, Result, RuntimeId, SessionKey, SessionState};
use warden_host::{blocking, files};

use super::Cleanup;
use crate::base::ChatId;
use crate::pages::SLUG_ROOT;

const LISTING_WAIT: Duration = Duration::from_secs(60);

/// The copies that we hold of one chat, apart from its archives and its records in the history.
#[derive(Clone, Default)]
pub struct ChatCopies {
    /// The chat's id, or `None` if it cannot be recovered, as when all that is left is a file named
    /// after the chat.
    pub id: Option<ChatId>,
    /// The chat's state as its runtime lists it, or `None` if the runtime does not list it.
    pub state: Option<SessionState>,
    pub is_in_store: bool,
    pub files: Vec<PathBuf>,
    pub pages: Vec<String>,
}

/// The chats that the runtimes list, and the copies of chats and sessions that we hold.
#[derive(Default)]
pub struct Inventory {
    /// Every chat that a runtime lists or that we have a copy of, keyed by its name in the store.
    pub chats: BTreeMap<String, ChatCopies>,
    /// The pages that the `snapshot` command wrote about a person's own sessions.
    pub snapshots: Vec<Page>,
    pub digests: Vec<Page>,
    /// The runtimes whose listing failed or had problems, and so may be missing a chat.
    pub in_doubt: HashSet<RuntimeId>,
}

impl Inventory {
    pub fn entry(&mut self, id: ChatId) -> &mut ChatCopies {
        let stored = self.chats.entry(id.name()).or_default();
        stored.id = Some(id);
        stored
    }

    /// Whether the chat is certainly gone: its runtime's listing is complete and does not include
    /// it.
    pub fn is_gone(&self, stored: &ChatCopies) -> bool {
        let is_sure = stored
            .id
            .as_ref()
            .map_or(self.in_doubt.is_empty(), |id| !self.in_doubt.contains(&id.runtime));
        stored.state.is_none() && is_sure
    }
}

/// The value of the page's field `name`, or an empty string if it has no such field.
pub fn field<'a>(page: &'a Page, name: &str) -> &'a str {
    page.fields.get(name).map_or("", String::as_str)
}

/// The name of the chat that a file or folder in `handoffs/` belongs to. Returns `None` for other
/// names, such as the `kept-*.md` files of format version 1.
fn chat_named_by(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    let name = name.trim_end_matches(".md").trim_end_matches("-checkpoint");
    let (readable, hash) = name.rsplit_once('-')?;
    let is_hash = hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_hash && readable != "kept").then_some(name)
}

impl Cleanup {
    /// Lists the chats of every runtime, and finds our copies in the store, in `handoffs/` and
    /// among the pages of the first knowledge store.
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
        // A page whose `source` field matches neither case below was written by a person, and is
        // not one of our copies.
        for page in store.outlines("session").await? {
            let key = SessionKey::new(field(&page, "agent"), field(&page, "channel"));
            let is_its =
                |id: &ChatId| page.tags.contains(&Page::agents_tag(&id.runtime, &key.agent));
            match field(&page, "source") {
                "snapshot" => all.snapshots.push(page),
                SLUG_ROOT => {
                    // The chat's runtime may have been removed from this machine, so its id can be
                    // unknown.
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

    /// The ids of the sessions whose transcript still exists, or `None` if an error may have hidden
    /// some of them.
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
