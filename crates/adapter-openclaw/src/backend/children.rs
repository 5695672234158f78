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

/// The running Claude Code processes, each with the session that it is in. `None` if we cannot look.
pub struct Children(Option<Vec<(Process, Option<String>)>>);

impl Children {
    pub fn find(fleet: &Fleet) -> Self {
        let registry = fleet.home.claude_projects.with_file_name("sessions");
        let with_session = |process: Process| {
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
            let session = registered.map(|entry| entry.session_id).or(named.cloned());
            (process, session)
        };
        let found = fleet.processes.find(&["claude", "node"], &[CHAT, OF_GATEWAY]);
        Self(found.map(|processes| processes.into_iter().map(with_session).collect()))
    }

    /// The Claude Code session of the child that says that it serves `chat`.
    pub fn session_of(self, chat: &str) -> Option<String> {
        let serves = |process: &Process| {
            process.env.get(CHAT) == Some(chat) && process.name.starts_with("claude")
        };
        self.0?.into_iter().find_map(|(process, session)| session.filter(|_| serves(&process)))
    }

    pub fn liveness(&self, agent: &Agent, row: &Row, home: &Home) -> Liveness {
        if !agent.runs_on_claude(row) {
            return Liveness::NotExpected;
        }
        let Some(children) = &self.0 else { return Liveness::Unknown };
        let serves = |(process, session): &(Process, Option<String>), key: &str, entry: &Entry| {
            match process.env.get(CHAT) {
                Some(chat) => chat == key && process.name.starts_with("claude"),
                None => session.is_some() && session.as_deref() == entry.claude_session(),
            }
        };
        if let Some((process, _)) =
            children.iter().find(|child| serves(child, &row.key, &row.entry))
        {
            return Liveness::Alive(process.identity.pid);
        }
        // A turn that began a new Claude session has no binding yet that would name its process.
        let might_serve = |child: &(Process, Option<String>)| {
            child.0.env.get(OF_GATEWAY).is_some()
                && child.0.env.get(CHAT).is_none()
                && child.0.cwd == Some(agent.config.run_folder(&agent.id, home))
                && !agent.chats().any(|(key, entry)| serves(child, key, entry))
        };
        match row.entry.claude_session().is_none() || children.iter().any(might_serve) {
            true => Liveness::Unknown,
            false => Liveness::Gone,
        }
    }
}
