use std::path::PathBuf;

use warden_core::Liveness;
use warden_extract::claude::Registered;
use warden_host::files;
use warden_host::process::{Identity, Process};

use super::Unbound;
use crate::Home;
use crate::entry::{Entry, Status};
use crate::installation::{Agent, Chats, Installation};
use crate::store::Row;

/// The environment variable that names the chat that a Claude Code process serves. Only older
/// gateways set it.
const CHAT: &str = "OPENCLAW_MCP_SESSION_KEY";
/// An environment variable that marks a process as started by OpenClaw.
const OF_GATEWAY: &str = "OPENCLAW_CLI";

/// The running Claude Code processes, or `None` if the process table cannot be read.
pub struct Children(Option<Vec<Child>>);

/// A running process that may be a Claude Code started by the gateway.
pub struct Child {
    pub process: Process,
    /// The id of the Claude Code session that the process runs, if known.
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

    /// Whether OpenClaw started this process for `agent`. The working folder is compared, because
    /// another installation can have a chat with the same key.
    pub fn is_of(&self, agent: &Agent) -> bool {
        [CHAT, OF_GATEWAY].iter().any(|name| self.process.env.get(name).is_some())
            && self.process.cwd.as_ref() == Some(&agent.run_folder)
    }

    /// Whether this is an interactive Claude Code. A person can open one in a terminal that an
    /// agent started, and it then inherits the agent's environment variables.
    fn is_interactive(&self) -> bool {
        self.registered.as_ref().is_some_and(|entry| entry.entrypoint.as_deref() == Some("cli"))
    }

    /// Whether the command line mentions OpenClaw's MCP tools, which it does only if a gateway
    /// started the process.
    fn has_gateways_tools(&self) -> bool {
        let marks = ["/openclaw-cli-mcp-", "mcp__openclaw__"];
        self.process
            .identity
            .cmdline
            .iter()
            .any(|word| marks.iter().any(|mark| word.contains(mark)))
    }

    /// Whether the process works for `agent` but cannot be matched to any chat. That happens when a
    /// turn begins a new Claude Code session, which the chat's entry does not name yet.
    pub fn is_unclaimed(&self, agent: &Agent) -> bool {
        self.is_of(agent)
            && self.process.env.get(CHAT).is_none()
            && !agent.chats().any(|(key, entry)| self.serves(key, entry))
    }
}

impl Children {
    pub fn find(installation: &Installation) -> Self {
        let registry = registry(&installation.home);
        let child = |process: Process| {
            let identity = &process.identity;
            let entry =
                files::read(&registry.join(format!("{}.json", identity.pid))).ok().flatten();
            let registered = entry.and_then(|bytes| Registered::parse(&bytes));
            let registered = registered.filter(|entry| {
                identity.started_at(entry.start_ticks()).unwrap_or(cfg!(not(target_os = "linux")))
            });
            let named = identity
                .cmdline
                .iter()
                .skip_while(|arg| !matches!(arg.as_str(), "--resume" | "--session-id"))
                .nth(1);
            let session = registered.as_ref().map(|entry| &entry.session_id).or(named).cloned();
            Child { process, session, registered }
        };
        let found = installation.processes.find(&["claude", "node"], &[CHAT, OF_GATEWAY]);
        Self(found.map(|processes| processes.into_iter().map(child).collect()))
    }

    pub fn all(self) -> impl Iterator<Item = Child> {
        self.0.into_iter().flatten()
    }

    /// The one non-interactive process of `agent` for which `fits` holds, or `None` if that is
    /// ambiguous. A Claude Code that a tool runs inherits the chat's key, so if several fit, only
    /// those that the gateway started count.
    fn only(self, agent: &Agent, fits: impl Fn(&Child) -> bool) -> Option<Child> {
        let is_own = |child: &Child| child.is_of(agent) && !child.is_interactive();
        let mut own: Vec<_> = self.all().filter(|child| is_own(child) && fits(child)).collect();
        if own.len() > 1 {
            own.retain(Child::has_gateways_tools);
        }
        own.pop().filter(|_| own.is_empty())
    }

    /// The process of `agent` whose environment names `chat`, if there is exactly one.
    pub fn of_chat(self, agent: &Agent, chat: &str) -> Option<Child> {
        self.only(agent, |child| child.serves(chat, &Entry::default()))
    }

    /// The process that works on the running turn of `row`, if there is exactly one.
    pub fn of_turn(self, agent: &Agent, row: &Row, installation: &Installation) -> Option<Child> {
        let begun = match installation.transcripts.unbound(agent, row, installation) {
            Some(Unbound::Certain(path)) => path.file_stem()?.to_str().map(str::to_owned),
            _ => None,
        };
        let works_on_it = |child: &Child| match &begun {
            Some(_) => child.session == begun,
            None => child.serves(&row.key, &row.entry),
        };
        self.only(agent, works_on_it).filter(|_| row.entry.status == Some(Status::Running))
    }

    /// The Claude Code processes that a gateway of this installation started and that have no
    /// gateway among their ancestors any more, each with its agent's id.
    pub fn orphans(self, installation: &Installation) -> Vec<(String, Identity)> {
        let gateways = crate::gateway::pids(&installation.home, &*installation.processes);
        let left: Vec<_> = (self.all().filter(Child::has_gateways_tools))
            .filter(|child| !gateways.contains(&child.process.parent) && !child.is_interactive())
            .collect();
        let Some(all) = left.first().and_then(|_| installation.processes.find(&[""], &[])) else {
            return Vec::new();
        };
        let parent = |of: &Process| all.iter().find(|other| other.identity.pid == of.parent);
        // An `openclaw` command counts as an owner too, because it runs a turn itself when no
        // gateway is up.
        let may_own_it = |above: &Process| {
            gateways.contains(&above.identity.pid)
                || crate::gateway::NAMES.iter().any(|name| above.name.starts_with(name))
        };
        let agents = installation.read_agents(Chats::None).0;
        let with_agent = |child: Child| {
            let above = std::iter::successors(parent(&child.process), |process| parent(process));
            let agent = agents.iter().find(|agent| child.is_of(agent))?;
            (!above.take(all.len()).any(may_own_it))
                .then(|| (agent.id.clone(), child.process.identity))
        };
        left.into_iter().filter_map(with_agent).collect()
    }

    pub fn liveness(&self, agent: &Agent, row: &Row) -> Liveness {
        if !agent.runs_on_claude(row) {
            return Liveness::NotExpected;
        }
        let Some(children) = &self.0 else { return Liveness::Unknown };
        if let Some(child) = children.iter().find(|child| child.serves(&row.key, &row.entry)) {
            return Liveness::Alive(child.process.identity.pid);
        }
        let might_serve = |child: &Child| child.is_unclaimed(agent);
        match row.entry.claude_session().is_none() || children.iter().any(might_serve) {
            true => Liveness::Unknown,
            false => Liveness::Gone,
        }
    }
}
