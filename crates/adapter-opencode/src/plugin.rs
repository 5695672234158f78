//! Our plugin for OpenCode: its file, and the hook command that it runs.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use adapter_common::Sessions;
use adapter_common::hooks_file::can_run;
use serde::Deserialize;
use serde_json::json;
use warden_core::{
    Check, Decoded, Env, Error, ErrorKind, HookCall, HookCommand, HookEvent, HookReply,
    HookedSessions, Hooks, KindSettings, Result, Wiring, WiringContext,
};
use warden_host::files;

use crate::{OpenCodeKind, config_folder, tool};

const COMMANDS: &[HookCommand] = &[HookCommand::new("opencode-hook", 1 << 20)];
const SOURCE: &str = include_str!("../plugin/session-warden.js");
/// How the line of the plugin begins that names the program.
const PROGRAM_LINE: &str = "const PROGRAM = ";

/// What the plugin sends.
#[derive(Deserialize)]
struct Payload {
    event: String,
    session: String,
    folder: PathBuf,
}

impl Hooks for OpenCodeKind {
    fn commands(&self) -> &'static [HookCommand] {
        COMMANDS
    }

    fn decode(&self, _command: &str, _arguments: &[OsString], env: &Env, input: &[u8]) -> Decoded {
        let call = || {
            let payload: Payload = serde_json::from_slice(input).ok()?;
            let event = match payload.event.as_str() {
                "prompt" => HookEvent::BeforeRequest { is_prompt: true, keeps_text: false },
                "request" => HookEvent::BeforeRequest { is_prompt: false, keeps_text: false },
                "idle" => HookEvent::Stop { was_blocked: false, still_running: None },
                _ => return None,
            };
            let transcript = tool::transcript_of(env, &payload.session)?;
            let mut call = HookCall::new(event, payload.session);
            call.transcript = Some(transcript);
            call.folder = Some(payload.folder);
            Some(call)
        };
        call().map_or(Decoded::Ignore, |call| Decoded::Event(Box::new(call)))
    }

    fn encode(&self, _input: &[u8], reply: &HookReply) -> String {
        match reply {
            HookReply::Show { to_model: Some(text), .. } => text.clone(),
            _ => String::new(),
        }
    }

    fn sessions(&self, env: &Env, settings: &KindSettings) -> Option<Arc<dyn HookedSessions>> {
        Sessions::hooked(&Self, env, settings)
    }
}

pub struct Installer {
    env: Env,
    path: PathBuf,
    program: PathBuf,
}

impl Installer {
    pub fn new(env: &Env, context: &WiringContext) -> Self {
        let path = config_folder(env).join("plugins/session-warden.js");
        Self { env: env.clone(), path, program: context.program.clone() }
    }

    /// The content of the plugin's file, if it is ours. Fails if the person has a file of that name.
    fn installed(&self) -> Result<Option<String>> {
        match files::read_text(&self.path)? {
            Some(text) if text.lines().next() != SOURCE.lines().next() => {
                Err(Error::new(ErrorKind::Refused, "session-warden did not write it")
                    .at(&self.path)
                    .remedy("Rename it first"))
            }
            found => Ok(found),
        }
    }
}

impl Wiring for Installer {
    fn install(&self, dry_run: bool) -> Result<Vec<String>> {
        let line = |program: &str| format!("{PROGRAM_LINE}{};", json!(program));
        let text =
            SOURCE.replacen(&line("session-warden"), &line(&self.program.to_string_lossy()), 1);
        if self.installed()?.as_ref() == Some(&text) {
            return Ok(Vec::new());
        } else if !dry_run {
            files::write(&self.path, text.as_bytes())?;
        }
        Ok(vec![format!("write {}", self.path.display())])
    }

    fn uninstall(&self, dry_run: bool) -> Result<Vec<String>> {
        if !matches!(self.installed(), Ok(Some(_))) {
            return Ok(Vec::new());
        } else if !dry_run {
            files::remove(&self.path)?;
        }
        Ok(vec![format!("delete {}", self.path.display())])
    }

    fn advice(&self) -> Vec<String> {
        vec![
            "OpenCode loads the plugin at its next start, for which it needs the network once."
                .into(),
        ]
    }

    fn checks(&self) -> Vec<Check> {
        let check = || {
            let text = self.installed().ok()??;
            let literal = text.lines().find_map(|line| line.strip_prefix(PROGRAM_LINE))?;
            let program: String = serde_json::from_str(literal.trim_end_matches(';')).ok()?;
            let shown = self.path.display();
            Some(match can_run(&self.env, &program) {
                true => Check::ok("opencode", format!("the plugin is in place in {shown}")),
                false => Check::fail(
                    "opencode",
                    format!("{shown} runs {program}, which is not there"),
                    "session-warden install opencode",
                ),
            })
        };
        Vec::from_iter(check())
    }
}
