//! How the command line finds Hermes homes and calls the hook, and the settings that are specific
//! to Hermes.

use std::ffi::OsString;
use std::sync::Arc;

use warden_core::{
    ArchiveFormat, CallingChat, Decoded, Discovery, Env, HookCommand, Hooks, KindInfo, KindSetting,
    Runtime, RuntimeKind, ValueType,
};
use warden_host::OwnCommand;

use crate::{Archived, Hermes, Home};

#[rustfmt::skip]
const SETTINGS: &[KindSetting] = &[
    KindSetting::new("hermes_homes", ValueType::Paths,
        "The Hermes home folders to supervise. If empty, every one that can be found is supervised.")
        .before("hooks_folder"),
    KindSetting::new("hermes_unit", ValueType::Text,
        "The name of the systemd unit that runs a Hermes gateway, in which `{agent}` stands for the agent's name. If empty, the usual names, such as `hermes-gateway`, are tried.")
        .before("hooks_folder"),
    KindSetting::new("hermes_bin", ValueType::Text,
        "The path of the `hermes` program. If empty, it is looked up on `PATH`, or else taken from the gateway.")
        .before("hooks_folder"),
];

/// The hook's subcommand. Its input limit is large because Hermes passes the whole conversation,
/// pictures included.
const COMMANDS: &[HookCommand] = &[HookCommand::new("hermes-hook", 256 << 20)];

/// Hermes as a [`RuntimeKind`].
#[derive(Clone, Copy, Debug)]
pub struct HermesKind;

impl RuntimeKind for HermesKind {
    fn info(&self) -> KindInfo {
        let mut info = KindInfo::new("hermes", "Hermes");
        info.folders = &["~/.hermes", "~/.hermes-*"];
        info.folder_variable = "HERMES_HOME";
        info.folder_setting = "hermes_homes";
        info.settings = SETTINGS;
        info.service_variables = &["HERMES_HOME"];
        info.how_to_resume = "Send this in the chat: /resume";
        info
    }

    fn discover(&self, discovery: &Discovery) -> Vec<Arc<dyn Runtime>> {
        let Discovery { env, settings, .. } = discovery;
        let homes = match settings.list("hermes_homes") {
            [] => Home::discover(env),
            named => named.iter().map(|folder| Home::at(env.expand(folder), env)).collect(),
        };
        let set_up = |mut home: Home| {
            if let Some(unit) = settings.text("hermes_unit") {
                home = home.with_unit(unit);
            }
            if let Some(program) = settings.path("hermes_bin", env) {
                home = home.with_program(program);
            }
            if let Some(program) = &discovery.program {
                home = home.with_hook_program(program);
            }
            home.command = OwnCommand::of(discovery);
            Arc::new(Hermes::new(home)) as _
        };
        homes.into_iter().map(set_up).collect()
    }

    fn calling_chat(&self, env: &Env) -> Option<CallingChat> {
        let Some(key) = env.get("HERMES_SESSION_KEY") else {
            return env.get("HERMES_SESSION_ID").map(CallingChat::named);
        };
        // Every home uses the same keys, so the key alone does not name a chat.
        let folder = env.path("HERMES_HOME").unwrap_or_else(|| env.expand("~/.hermes"));
        let mut chat = CallingChat::named(key);
        chat.runtime = Some(Hermes::new(Home::at(folder, env)).id().clone());
        Some(chat)
    }

    fn hooks(&self) -> Option<&dyn Hooks> {
        Some(self)
    }

    fn archive_format(&self) -> Option<&'static dyn ArchiveFormat> {
        Some(&Archived)
    }
}

impl Hooks for HermesKind {
    fn commands(&self) -> &'static [HookCommand] {
        COMMANDS
    }

    /// Answers the hook call directly. The only argument is the home's folder, which holds
    /// everything that the answer needs, so no settings are read.
    fn decode(&self, _command: &str, arguments: &[OsString], _env: &Env, input: &[u8]) -> Decoded {
        let home = Home::at(arguments.first().cloned().unwrap_or_default(), &Env::default());
        Decoded::Print(Hermes::new(home).answer_hook(input))
    }
}
