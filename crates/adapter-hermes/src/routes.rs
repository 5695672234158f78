//! The gateway's map from a chat's key to its session.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use warden_core::{Error, Result};
use warden_host::files;

use crate::database::{Database, FORMAT_CHANGE_REMEDY};
use crate::{Home, notes};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Route {
    #[serde(skip)]
    pub key: String,
    pub session_id: String,
    /// When the route last changed, which is as soon as a message arrives. It is in local time, so
    /// it is only checked for changes and never parsed.
    pub updated_at: Option<String>,
    pub last_prompt_tokens: Option<u64>,
    #[serde(default)]
    pub suspended: bool,
    /// Whether the chat was just reset by a person's `/new`, or by an overflow that compaction
    /// could not fix. The next message clears it.
    #[serde(default)]
    pub is_fresh_reset: bool,
    #[serde(default)]
    pub origin: Value,
    #[serde(default)]
    model_override: Value,
}

impl Route {
    /// The model that the chat chose with `/model`.
    pub fn chosen_model(&self) -> Option<&str> {
        self.model_override["model"].as_str()
    }

    #[must_use]
    pub fn choosing(self, model: Option<&str>) -> Self {
        Self { model_override: serde_json::json!({"model": model}), ..self }
    }
}

#[derive(Default)]
pub struct Routes {
    pub by_key: BTreeMap<String, Route>,
    pub faults: Vec<Error>,
    /// Whether the routes belong to another home, which means that this home is a copy of that one.
    pub are_copied: bool,
}

fn file(home: &Home) -> PathBuf {
    home.folder.join("sessions/sessions.json")
}

fn entries_in(path: &Path, bytes: &[u8]) -> Result<Map<String, Value>> {
    let damaged = |error| Error::invalid(path, format!("it is not a JSON object: {error}"));
    serde_json::from_slice(bytes).map_err(|error| damaged(error).remedy("Restore it from a backup"))
}

/// The profile of `root` that holds the sessions of the chat `key`, or `None` if `root` holds them
/// itself.
fn profile_of(key: &str, root: &Home, database: &Database) -> Result<Option<Home>> {
    let name = key.split(':').nth(1).filter(|name| *name != "main");
    let Some(profile) = name.and_then(|name| root.profile(name)) else { return Ok(None) };
    Ok(database.sessions_of(key)?.is_empty().then_some(profile))
}

impl Routes {
    /// The routes whose sessions are in `database`. A gateway that serves several profiles keeps
    /// all routes in the home that started it, and each session in its profile.
    pub fn load(home: &Home, database: Option<&Database>) -> Result<Self> {
        let mut routes = Self::stored(home, database)?;
        let Some(database) = database.filter(|database| database.is_modern) else {
            return Ok(routes);
        };
        for key in Vec::from_iter(routes.by_key.keys().cloned()) {
            if profile_of(&key, home, database)?.is_some() {
                routes.by_key.remove(&key);
            }
        }
        if let Some(Err(fault)) = home.root().map(|root| routes.add_from_root(home, &root)) {
            routes.faults.push(fault);
        }
        routes.add_dropped(home, database)?;
        Ok(routes)
    }

    fn add_from_root(&mut self, home: &Home, root: &Home) -> Result<()> {
        let Some(database) = Database::open(root)?.filter(|database| database.is_modern) else {
            return Ok(());
        };
        for (key, route) in Self::stored(root, Some(&database))?.by_key {
            if profile_of(&key, root, &database)?.is_some_and(|profile| profile.agent == home.agent)
            {
                self.by_key.insert(key, route);
            }
        }
        Ok(())
    }

    /// Reads the routes as the gateway does: from the database's table, plus any in `sessions.json`
    /// that the table lacks.
    fn stored(home: &Home, database: Option<&Database>) -> Result<Self> {
        let mut routes = Self::default();
        let path = file(home);
        let rows = database.map(Database::routes).transpose()?.unwrap_or_default();
        let own_scope = home.folder.join("sessions").canonicalize().ok();
        let real = |scope: &str| Path::new(scope).canonicalize().ok();
        let (own, foreign): (Vec<_>, Vec<_>) = rows
            .into_iter()
            .partition(|(scope, ..)| own_scope.is_some() && real(scope) == own_scope);
        routes.are_copied =
            own.is_empty() && foreign.iter().any(|(scope, ..)| real(scope).is_some());

        let mirror = files::read(&path)?.map(|bytes| entries_in(&path, &bytes));
        // Fall back to the rows of another scope, because a home that was moved keeps its old path
        // as its scope until its gateway starts.
        let rows = if own.is_empty() && mirror.is_none() { foreign } else { own };
        match mirror.transpose() {
            Ok(entries) => {
                let chats = entries.into_iter().flatten().filter(|(key, _)| !key.starts_with('_'));
                chats
                    .for_each(|(key, entry)| routes.add(&path, key, serde_json::from_value(entry)));
            }
            Err(fault) if rows.is_empty() => return Err(fault),
            Err(fault) => routes.faults.push(fault),
        }
        for (_, key, entry) in rows {
            routes.add(&Database::path(home), key, serde_json::from_str(&entry));
        }
        Ok(routes)
    }

    /// Adds the saved routes of chats that we reset. A starting gateway drops those routes, and
    /// does not recreate one until the chat's next message.
    fn add_dropped(&mut self, home: &Home, database: &Database) -> Result<()> {
        for (key, route) in notes::saved_routes(home, self.by_key.keys().cloned()) {
            let latest = database.sessions_of(&key)?.pop();
            if latest.is_some_and(|latest| latest.id == route.session_id && latest.is_over()) {
                self.by_key.insert(key.clone(), Route { key, ..route });
            }
        }
        Ok(())
    }

    fn add(&mut self, from: &Path, key: String, route: serde_json::Result<Route>) {
        match route {
            Ok(route) => drop(self.by_key.insert(key.clone(), Route { key, ..route })),
            Err(error) => {
                let cause = format!("the route {key} cannot be read: {error}");
                self.faults.push(Error::invalid(from, cause).remedy(FORMAT_CHANGE_REMEDY));
                self.by_key.remove(&key);
            }
        }
    }
}

/// Marks the route as suspended, so that the chat's next message starts a new session. The gateway
/// must be stopped, or it would overwrite the change.
pub fn suspend(home: &Home, key: &str) -> Result<()> {
    let path = file(home);
    files::update(&path, |old| {
        let mut entries = entries_in(&path, old.unwrap_or_default())?;
        let entry = entries.get_mut(key).and_then(Value::as_object_mut);
        let entry = entry.ok_or_else(|| Error::invalid(&path, format!("it has no route {key}")))?;
        entry.insert("suspended".into(), true.into());
        Ok(Some(format!("{:#}", Value::Object(entries)).into_bytes()))
    })
    .map(drop)
}
