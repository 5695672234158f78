use std::path::PathBuf;

use warden_core::Liveness;
use warden_extract::claude::Registered;
use warden_host::files;
use warden_host::process::Process;

use crate::Home;
use crate::entry::Entry;
use crate::fleet::{Agent, Fleet};
use crate::store::Row;

/// Only the older gateway tells its child which chat it serves.
const CHAT: &str = "OPENCLAW_MCP_SESSION_KEY";
const OF_GATEWAY: &str = "OPENCLAW_CLI";

/// The running Claude Code processes. `None` if we cannot look.
pub struct Children(Option<Vec<Child>>);

pub struct Child {
    pub process: Process,
    /// The session that it is in.
    pub session: Option<String>,
    pub registered: Option<Registered>,
}

/// The folder in which each Claude Code process describes itself.
pub fn registry(home: &Home) -> PathBuf {
    home.claude_projects.with_file_name("sessions")
}

impl Child {
    pub fn serves(&self, key: &str, entry: &Entry) -> bool {
        match self.process.env.get(CHAT) {
            Some(chat) => chat == key && self.process.name.starts_with("claude"),
            None => self.session.is_some() && self.session.as_deref() == entry.claude_session(),
        }
    }

    /// Whether it works for `agent`. Another installation can have a chat with the same key.
    pub fn is_of(&self, agent: &Agent, home: &Home) -> bool {
        [CHAT, OF_GATEWAY].iter().any(|name| self.process.env.get(name).is_some())
            && self.process.cwd == Some(agent.config.run_folder(&agent.id, home))
    }

    /// A turn that began a new Claude session has no binding yet that would name its process.
    pub fn is_unclaimed(&self, agent: &Agent, home: &Home) -> bool {
        self.is_of(agent, home)
            && self.process.env.get(CHAT).is_none()
            && !agent.chats().any(|(key, entry)| self.serves(key, entry))
    }
}

impl Children {
    pub fn find(fleet: &Fleet) -> Self {
        let registry = registry(&fleet.home);
        let child = |process: Process| {
            let identity = &process.identity;
            let entry =
                files::read(&registry.join(format!("{}.json", identity.pid))).ok().flatten();
            let registered = entry.and_then(|bytes| Registered::parse(&bytes));
            let registered =
                registered.filter(|entry| entry.start_ticks() == Some(identity.start_ticks));
            let named = identity
                .cmdline
                .iter()
                .skip_while(|arg| !matches!(arg.as_str(), "--resume" | "--session-id"))
                .nth(1);
            let session = registered.as_ref().map(|entry| &entry.session_id).or(named).cloned();
            Child { process, session, registered }
        };
        let found = fleet.processes.find(&["claude", "node"], &[CHAT, OF_GATEWAY]);
        Self(found.map(|processes| processes.into_iter().map(child).collect()))
    }

    pub fn all(self) -> impl Iterator<Item = Child> {
        self.0.into_iter().flatten()
    }

    /// The only child that says that it serves this chat of `agent`.
    pub fn of_chat(self, agent: &Agent, chat: &str, home: &Home) -> Option<Child> {
        let mut own = self
            .all()
            .filter(|child| child.is_of(agent, home) && child.serves(chat, &Entry::default()));
        own.next().filter(|_| own.next().is_none())
    }

    pub fn liveness(&self, agent: &Agent, row: &Row, home: &Home) -> Liveness {
        if !agent.runs_on_claude(row) {
            return Liveness::NotExpected;
        }
        let Some(children) = &self.0 else { return Liveness::Unknown };
        if let Some(child) = children.iter().find(|child| child.serves(&row.key, &row.entry)) {
            return Liveness::Alive(child.process.identity.pid);
        }
        let might_serve = |child: &Child| child.is_unclaimed(agent, home);
        match row.entry.claude_session().is_none() || children.iter().any(might_serve) {
            true => Liveness::Unknown,
            false => Liveness::Gone,
        }
    }
}
