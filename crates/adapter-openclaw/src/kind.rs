//! How the command line finds OpenClaw installations, and the settings that are specific to
//! OpenClaw.

use std::sync::Arc;

use warden_core::{
    ArchiveFormat, CallingChat, Discovery, Env, KindInfo, KindSetting, Runtime, RuntimeKind,
    ValueType,
};
use warden_host::OwnCommand;

use crate::{Home, OpenClaw, Transcript};

#[rustfmt::skip]
const SETTINGS: &[KindSetting] = &[
    KindSetting::new("unmanaged_agents", ValueType::Words,
        "The agent names that OpenClaw uses for its own pools of subagents. They are neither supervised nor reported, unless OpenClaw's config declares them.")
        .with_default("claude, claude-code, main").before("dry_run"),
    KindSetting::new("openclaw_home", ValueType::Text,
        "The folder in which OpenClaw keeps its state. If empty, OpenClaw's usual folder and the folders of all its profiles are used.")
        .before("hooks_folder"),
    KindSetting::new("openclaw_quiet_limits_seconds", ValueType::Seconds,
        "Show an OpenClaw chat at most one notice about a limit, a fallback model or a lost login in this many seconds. 0 shows every notice. This needs our plugin.")
        .before("wt_root"),
    KindSetting::new("openclaw_plain_errors", ValueType::Switch,
        "Replace raw error messages in OpenClaw chats with a plain sentence. This needs our plugin.")
        .before("wt_root"),
];

/// OpenClaw as a [`RuntimeKind`].
#[derive(Clone, Copy, Debug)]
pub struct OpenClawKind;

impl OpenClawKind {
    /// The installations that [`discover`](RuntimeKind::discover) finds, as `OpenClaw` values
    /// instead of trait objects.
    pub fn installations(discovery: &Discovery) -> Vec<OpenClaw> {
        let Discovery { env, settings, .. } = discovery;
        let homes = match settings.path("openclaw_home", env) {
            Some(state) => vec![Home::at(state, env)],
            None => Home::discover(env),
        };
        let set_up = |mut home: Home| {
            home.pools = settings.list("unmanaged_agents").to_vec();
            home.notices = Some((
                settings.duration("openclaw_quiet_limits_seconds"),
                settings.is_on("openclaw_plain_errors"),
            ));
            if let Some(projects) = settings.path("claude_projects", env) {
                home.claude_projects = projects;
            }
            home.command = OwnCommand::of(discovery);
            home.offline = discovery.is_offline;
            OpenClaw::new(home)
        };
        homes.into_iter().map(set_up).collect()
    }
}

impl RuntimeKind for OpenClawKind {
    fn info(&self) -> KindInfo {
        let mut info = KindInfo::new("openclaw", "OpenClaw");
        info.folders = &["~/.openclaw"];
        info.folder_variable = "OPENCLAW_STATE_DIR";
        info.folder_setting = "openclaw_home";
        info.settings = SETTINGS;
        info.service_variables = &[
            "OPENCLAW_HOME",
            "OPENCLAW_STATE_DIR",
            "OPENCLAW_CONFIG_PATH",
            "OPENCLAW_PROFILE",
            "OPENCLAW_GATEWAY_PORT",
            "OPENCLAW_BIN",
        ];
        info.child_variables = &["OPENCLAW_CLI", "OPENCLAW_MCP_SESSION_KEY"];
        info.notes_folder = "~/.openclaw/workspace/memory";
        info.declare_command = "openclaw agents add";
        info.repair_command = "openclaw doctor --fix";
        info
    }

    fn discover(&self, discovery: &Discovery) -> Vec<Arc<dyn Runtime>> {
        Self::installations(discovery).into_iter().map(|found| Arc::new(found) as _).collect()
    }

    fn calling_chat(&self, env: &Env) -> Option<CallingChat> {
        env.get("OPENCLAW_MCP_SESSION_KEY").map(CallingChat::named)
    }

    fn archive_format(&self) -> Option<&'static dyn ArchiveFormat> {
        Some(&Transcript)
    }
}
