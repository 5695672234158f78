//! How the command line finds Claude Code, and the settings that are specific to Claude Code.

use std::fmt::Debug;
use std::sync::Arc;

use adapter_common::{Attribution, Homes};
use warden_core::{
    Account, CallingChat, Discovery, Env, Hooks, KindInfo, KindSetting, KindSettings, Launch,
    Runtime, RuntimeKind, ValueType,
};

use crate::Standalone;

pub const ID: &str = "standalone";
pub const SESSION_VARIABLE: &str = "CLAUDE_CODE_SESSION_ID";

#[rustfmt::skip]
const SETTINGS: &[KindSetting] = &[
    KindSetting::new("claude_projects", ValueType::Text,
        "Claude Code's `projects` folder, which holds its transcripts. If empty, the `projects` folders in `CLAUDE_CONFIG_DIR` and `~/.claude` are used.")
        .before("hermes_homes"),
    KindSetting::new("claude_config_dirs", ValueType::Paths,
        "The config folders of your other Claude Code accounts. Folders with a name like `~/.claude-work` are found without being listed.")
        .before("hermes_homes"),
    KindSetting::new("agent_path_map", ValueType::Text,
        "The file of rules that give your own sessions an agent name, based on their folder. If empty, `agent-paths.env` is read from beside `config.toml`, or else from the bash version of session-warden.")
        .before("hermes_homes"),
];

const HOMES: Homes = Homes {
    variable: "CLAUDE_CONFIG_DIR",
    usual: "~/.claude",
    below: "",
    setting: "claude_config_dirs",
    proof: "projects",
};

/// Claude Code as a [`RuntimeKind`]. Register it after the gateways, so that it leaves out the
/// sessions that they run.
#[derive(Clone, Copy, Debug)]
pub struct ClaudeCodeKind;

/// The sessions in all of Claude Code's folders, or `None` if it has no folder on this machine.
pub fn find(env: &Env, settings: &KindSettings) -> Option<Standalone> {
    let (mut projects, cowork) = match settings.path("claude_projects", env) {
        Some(named) => (vec![named], Vec::new()),
        None => {
            let beside = HOMES.beside_the_usual(env).into_iter().map(|root| root.join("projects"));
            (
                Standalone::discover(env).into_iter().chain(beside).collect(),
                Standalone::discover_cowork(env),
            )
        }
    };
    let further = settings.list(HOMES.setting).iter();
    projects.extend(further.map(|root| env.expand(root).join("projects")));
    let is_there = !projects.is_empty() || !cowork.is_empty();
    is_there.then(|| Standalone::new(projects, env).with_cowork(cowork))
}

impl RuntimeKind for ClaudeCodeKind {
    fn info(&self) -> KindInfo {
        let mut info = KindInfo::new(ID, "Claude Code");
        info.install_name = "claude";
        info.is_personal = true;
        info.folders = &["~/.claude"];
        info.folder_variable = "CLAUDE_CONFIG_DIR";
        info.folder_setting = "claude_projects";
        info.program = "claude";
        info.plan_provider = "claude";
        info.settings = SETTINGS;
        info.service_variables = &["CLAUDE_CONFIG_DIR"];
        info.notes_folder = "~/.claude/memory";
        info.how_to_resume = "Resume it yourself, in its folder: claude --resume";
        info
    }

    fn discover(&self, discovery: &Discovery) -> Vec<Arc<dyn Runtime>> {
        let Discovery { env, settings, .. } = discovery;
        let Some(mut standalone) = find(env, settings) else { return Vec::new() };
        standalone.rules_file = Some(Attribution::file_in(discovery));
        standalone.reported_window = discovery.reported_window.clone();
        if let Some(consent) = discovery.consent.clone() {
            standalone = standalone.rotating_with(discovery.state.join("chats"), consent);
        }
        for other in discovery.found.clone() {
            let id = other.id().clone();
            standalone =
                standalone.leaving_out(id, move || other.footprint(ID).unwrap_or_default());
        }
        match &discovery.id_prefix {
            Some(prefix) => standalone.id_prefix.clone_from(prefix),
            None => standalone.cutoff = discovery.cutoff.clone(),
        }
        vec![Arc::new(standalone)]
    }

    fn calling_chat(&self, env: &Env) -> Option<CallingChat> {
        env.get(SESSION_VARIABLE).map(CallingChat::named)
    }

    fn accounts(&self, env: &Env, settings: &KindSettings) -> Vec<Account> {
        HOMES.accounts(env, settings)
    }

    fn launch(&self, prompt: &str, has_terminal: bool) -> Option<Launch> {
        // Claude Code attaches the file that `@.env` names, unless it is part of a word.
        let escaped = |part: &str| match part.strip_suffix('@') {
            Some(text) if !text.ends_with(|c: char| c.is_ascii_alphanumeric()) => {
                format!("{text}\\@")
            }
            _ => part.to_owned(),
        };
        let prompt: String = prompt.split_inclusive('@').map(escaped).collect();
        Some(if has_terminal {
            Launch::in_terminal(&[], &prompt)
        } else {
            Launch::headless(&["-p"], &prompt)
        })
    }

    fn hooks(&self) -> Option<&dyn Hooks> {
        Some(self)
    }
}
