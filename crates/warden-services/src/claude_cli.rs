use std::path::PathBuf;

use serde_json::Value;
use warden_core::text::one_line;
use warden_core::{Answer, Env, Error, ErrorKind, Model, Question, Result, async_trait};
use warden_host::{Command, files, find_program};

/// No hooks, tools, MCP servers, `CLAUDE.md` or transcript. Unlike `--bare`, this keeps the login.
const ISOLATION: [&str; 5] =
    ["--safe-mode", "--tools", "", "--strict-mcp-config", "--no-session-persistence"];

/// Thinking makes a summary slow and dear, and the person's settings may turn it on.
const NO_THINKING: &str =
    r#"{"alwaysThinkingEnabled": false, "env": {"MAX_THINKING_TOKENS": "0"}}"#;
/// `claude -p` would bill one of these in place of the login, without asking.
const KEYS: [&str; 2] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
/// These belong to such a key, and must not lead the login's token to another server.
const ROUTING: [&str; 2] = [BASE_URL, "ANTHROPIC_CUSTOM_HEADERS"];
const BASE_URL: &str = "ANTHROPIC_BASE_URL";

/// `claude -p`, isolated from the user's set-up.
#[derive(Debug)]
pub struct ClaudeCli {
    program: PathBuf,
    model: String,
    env: Env,
    /// The providers whose chats it may read, unless that is any.
    providers: Option<&'static [&'static str]>,
    /// Whether the person's own sessions go to a server that we leave out, with its key.
    skips_their_server: bool,
}

impl ClaudeCli {
    /// `model`, through the `claude` on the `PATH` of `env`, if there is one.
    pub fn find(model: &str, env: &Env) -> Option<Self> {
        // Otherwise `@path` in a transcript would send that file to the model.
        let mut env = env.clone().with("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1");
        let has_key = KEYS.iter().any(|name| env.get(name).is_some());
        let skips_their_server = has_key && env.get(BASE_URL).is_some();
        if has_key {
            env = KEYS.into_iter().chain(ROUTING).fold(env, Env::without);
        }
        let program = find_program("claude", &env)?;
        Some(Self { program, model: model.to_owned(), env, providers: None, skips_their_server })
    }

    /// The same, but it reads only chats that already went where this `claude` goes.
    #[must_use]
    pub fn for_its_own_provider(self) -> Self {
        let home =
            self.env.path("CLAUDE_CONFIG_DIR").unwrap_or_else(|| self.env.expand("~/.claude"));
        let text = files::read_text(&home.join("settings.json")).ok().flatten().unwrap_or_default();
        let settings: Value = serde_json::from_str(&text).unwrap_or_default();
        let is_set = |name: &str| {
            let value = settings["env"][name].as_str().or(self.env.get(name));
            value.is_some_and(|value| !["", "0", "false"].contains(&value))
        };
        let providers: &[&str] = match () {
            () if is_set("CLAUDE_CODE_USE_BEDROCK") => &["amazon-bedrock"],
            () if is_set("CLAUDE_CODE_USE_VERTEX") => &["google-vertex"],
            () if is_set("CLAUDE_CODE_USE_FOUNDRY") || is_set(BASE_URL) => &["claude-code"],
            () if self.skips_their_server => &["anthropic"],
            () => &["anthropic", "claude-code"],
        };
        Self { providers: Some(providers), ..self }
    }
}

#[async_trait]
impl Model for ClaudeCli {
    fn may_read(&self, provider: Option<&str>) -> bool {
        self.providers.is_none_or(|own| provider.is_some_and(|provider| own.contains(&provider)))
    }

    async fn ask(&self, question: &Question) -> Result<Answer> {
        // In an empty folder no project's settings apply. By its name the call is known as ours.
        let parent = self.env.path("TMPDIR").unwrap_or_else(|| "/tmp".into());
        let folder = tempfile::TempDir::with_prefix_in("session-warden-model-", &parent)
            .map_err(|error| Error::io("use", &parent, &error))?;
        let model = question.model.as_ref().unwrap_or(&self.model);
        let output = Command::new(&self.program, &self.env)
            .args(["-p", "--output-format", "json", "--model", model])
            .args(ISOLATION)
            .args(["--settings", NO_THINKING])
            .args(["--system-prompt", &question.instructions])
            .in_folder(folder.path())
            // Our own words come first, because a leading `/clear` would run as a command.
            .input(format!("The material follows.\n\n{}", question.material))
            .run(crate::LONGEST_CALL)
            .await?;
        let failed = |why| Error::new(ErrorKind::Unavailable, format!("claude -p failed: {why}"));
        let answer =
            match serde_json::from_str(&output.stdout).map_err(|_| failed(output.complaint()))? {
                // With the setting `verbose`, it prints every message.
                Value::Array(all) => {
                    all.into_iter().rfind(|one| one["type"] == "result").unwrap_or_default()
                }
                answer => answer,
            };
        // An error's text stands where the answer would, and `subtype` still says "success".
        match answer["result"].as_str() {
            Some(text) if answer["is_error"] != true && output.status.success() => {
                // An alias such as `haiku` has no price, and this names the model behind it.
                let used = answer["modelUsage"].as_object().and_then(|all| all.keys().next());
                Ok(Answer::new(text, crate::usage_in(&answer, used.unwrap_or(model))))
            }
            Some(text) => {
                let status =
                    answer["api_error_status"].as_u64().map(|status| format!("status {status}: "));
                Err(failed(status.unwrap_or_default() + &one_line(text, 300)))
            }
            None => Err(failed(output.complaint())),
        }
    }
}
