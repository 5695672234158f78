//! Resolves a gateway route to the conversation that it points to.

use warden_core::{Error, ErrorKind, Result, SessionKey};

use crate::Home;
use crate::database::{Conversation, Database, Session};
use crate::notes::Notes;
use crate::routes::{Route, Routes};

/// A home's database and routes, as read at one moment.
pub struct Snapshot<'a> {
    pub home: &'a Home,
    /// The database, which a home does not have until its first turn.
    database: Option<Database>,
    pub routes: Routes,
}

pub struct Chat<'a> {
    pub route: &'a Route,
    pub database: &'a Database,
    pub conversation: Conversation,
    /// Whether the conversation has been reset. Hermes resets lazily, so the route points to the
    /// old conversation until the next message.
    pub is_retired: bool,
    /// The last session of the conversation before this generation.
    pub predecessor: Option<Session>,
    /// Whether the hook saw a person's `/new` begin the conversation.
    pub is_clean_slate: bool,
    /// The generation's name. It is normally based on the previous conversation, whose id is known
    /// before the new conversation has one.
    pub generation: String,
}

pub fn generation_after(session: &Session) -> String {
    format!("after {}", session.id)
}

impl<'a> Snapshot<'a> {
    pub fn take(home: &'a Home) -> Result<Self> {
        home.folder.read_dir().map_err(|error| Error::io("open", &home.folder, &error))?;
        let database = Database::open(home)?;
        let routes = Routes::load(home, database.as_ref())?;
        if database.is_none() && !routes.by_key.is_empty() {
            let error = Error::invalid(&Database::path(home), "it is missing, and there are chats");
            return Err(error.remedy("Restore it from a backup, or start Hermes to make a new one"));
        }
        Ok(Self { home, database, routes })
    }

    pub fn database(&self) -> Option<&Database> {
        self.database.as_ref()
    }

    pub fn chats(&self) -> impl Iterator<Item = Result<Chat<'_>>> {
        let routes = || self.routes.by_key.values();
        self.database
            .iter()
            .flat_map(move |db| routes().map(|route| Chat::of(self.home, route, db)))
    }

    pub fn chat(&self, session: &SessionKey) -> Result<Chat<'_>> {
        self.home.ensure_agent(&session.agent)?;
        let missing = || Error::new(ErrorKind::NotFound, format!("Hermes has no chat {session}"));
        // Prefer an error from reading the routes, because an unreadable route does not mean that
        // the chat is gone.
        let absent = || self.routes.faults.first().cloned().unwrap_or_else(missing);
        let route = self.routes.by_key.get(&session.channel);
        let database = self.database();
        route
            .zip(database)
            .ok_or_else(absent)
            .and_then(|(route, db)| Chat::of(self.home, route, db))
    }

    /// The chat whose current conversation includes the session `id`, if there is exactly one.
    pub fn chat_in(&self, id: &str) -> Result<Option<Chat<'_>>> {
        let Some(database) = self.database() else { return Ok(None) };
        let conversation = database.conversation(id)?;
        let mut routes =
            self.routes.by_key.values().filter(|route| conversation.holds(&route.session_id));
        match (routes.next(), routes.next()) {
            (Some(route), None) => {
                Ok(Some(Chat::of(self.home, route, database)?).filter(|chat| !chat.is_retired))
            }
            _ => Ok(None),
        }
    }
}

impl<'a> Chat<'a> {
    fn of(home: &Home, route: &'a Route, database: &'a Database) -> Result<Self> {
        let conversation = database.conversation(&route.session_id)?;
        let is_retired = route.suspended || (database.is_modern && conversation.tip().is_over());
        let predecessor = match is_retired {
            true => Some(conversation.tip().clone()),
            false => database.predecessor(&route.key, &conversation)?,
        };
        let root = &conversation.root().id;
        // A `/new` right after a reset has the same predecessor as that reset, so it needs a
        // different generation name.
        let is_clean_slate = !is_retired && Notes::of(home, &route.key).is_clean_slate(root);
        let after = predecessor.as_ref().filter(|_| !is_clean_slate).map(generation_after);
        let generation = after.unwrap_or_else(|| format!("from {root}"));
        Ok(Self {
            route,
            database,
            conversation,
            is_retired,
            predecessor,
            is_clean_slate,
            generation,
        })
    }
}
