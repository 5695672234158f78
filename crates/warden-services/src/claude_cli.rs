use std::path::PathBuf;

use serde_json::Value;
use warden_core::text::one_line;
use warden_core::{Answer, Env, Error, ErrorKind, Model, Question, Result, async_trait};
use warden_host::{Command, files, find_program};

/// The arguments that run `claude` without hooks, tools, MCP servers, `CLAUDE.md` or a transcript.
/// Unlike `--bare`, they keep the user's login.
const ISOLATION: [&str; 5] =
    ["--safe-mode", "--tools", "", "--strict-mcp-config", "--no-session-persistence"];

/// Settings that turn thinking off. It makes a summary slow and expensive, and the user's own
/// settings may turn it on.
const NO_THINKING: &str =
    r#"{"alwaysThinkingEnabled": false, "env": {"MAX_THINKING_TOKENS": "0"}}"#;
/// The variables that hold an API key or token. They are removed from the environment, because
/// `claude -p` would silently bill the key instead of using the login.
const KEYS: [&str; 2] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
/// The variables that route an API key's requests. They are removed along with the key, so that the
/// login's token is not sent to another server.
const ROUTING: [&str; 2] = [BASE_URL, "ANTHROPIC_CUSTOM_HEADERS"];
const BASE_URL: &str = "ANTHROPIC_BASE_URL";

/// A model that is asked through `claude -p`, isolated from the user's set-up.
#[derive(Debug)]
pub struct ClaudeCli {
    program: PathBuf,
    model: String,
    env: Env,
    /// The providers whose chats this model may read, or `None` if it may read any chat.
    providers: Option<&'static [&'static str]>,
    /// Whether the user's own sessions go to a custom server whose address and key were removed
    /// from `env`.
    skips_their_server: bool,
}

impl ClaudeCli {
    /// Finds `claude` on the `PATH` of `env`, and sets it up to ask `model`. Returns `None` if it
    /// is not there.
    pub fn find(model: &str, env: &Env) -> Option<Self> {
        // With attachments on, an `@path` in a transcript would send that file to the model.
        let mut env = env.clone().with("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1");
        let has_key = KEYS.iter().any(|name| env.get(name).is_some());
        let skips_their_server = has_key && env.get(BASE_URL).is_some();
        if has_key {
            env = KEYS.into_iter().chain(ROUTING).fold(env, Env::without);
        }
        let program = find_program("claude", &env)?;
        Some(Self { program, model: model.to_owned(), env, providers: None, skips_their_server })
    }

    /// Restricts this model to reading chats that already ran on the provider that this `claude`
    /// uses.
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
        // Run in an empty folder, so that no project's settings apply. The folder's name identifies
        // the call as session-warden's own.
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
            // Start with fixed text, because material that begins with `/clear` would run as a
            // command.
            .input(format!("The material follows.\n\n{}", question.material))
            .run(crate::LONGEST_CALL)
            .await?;
        let failed = |why| Error::new(ErrorKind::Unavailable, format!("claude -p failed: {why}"));
        let answer =
            match serde_json::from_str(&output.stdout).map_err(|_| failed(output.complaint()))? {
                // With the `verbose` setting, `claude` prints an array of all messages.
                Value::Array(all) => {
                    all.into_iter().rfind(|one| one["type"] == "result").unwrap_or_default()
                }
                answer => answer,
            };
        // On an error, `result` holds the error's text and `subtype` still says "success", so check
        // `is_error` and the exit status.
        match answer["result"].as_str() {
            Some(text) if answer["is_error"] != true && output.status.success() => {
                // An alias such as `haiku` has no price, so take the real model's name from
                // `modelUsage`.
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
