//! What runs inside Claude Code, on captured payloads and real git.

mod failing_open;
mod git;
mod handoffs;
mod install;
mod landing;
mod no_harm;
mod opt_ins;
mod recall;
mod rules;
mod statusline;

use std::cell::Cell;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use warden_core::Timestamp;
use warden_tests::{fixture, json_in};

use crate::{Warden, assert_has, text};

const START: i64 = 1_798_192_800;
const STATE: &str = ".local/state/session-warden";

/// A person's home, with the project `shop` and a clock that the test moves.
struct Desk {
    warden: Warden,
    seconds: Cell<i64>,
}

/// One of their sessions.
#[derive(Clone)]
struct Session<'a> {
    desk: &'a Desk,
    id: String,
    pid: u32,
    folder: PathBuf,
}

fn feed(mut command: Command, input: &[u8]) -> Child {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child
}

/// What a child prints. It must succeed in silence.
#[track_caller]
fn printed(child: Child) -> String {
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), str::from_utf8(&output.stderr)), (Some(0), Ok("")));
    String::from_utf8(output.stdout).unwrap()
}

fn context(output: &Value) -> &str {
    output["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default()
}

fn denial(output: &Value) -> Option<&str> {
    let own = &output["hookSpecificOutput"];
    (own["permissionDecision"] == "deny").then(|| text(&own["permissionDecisionReason"]))
}

impl Desk {
    fn new(settings: &[(&str, &str)]) -> Self {
        let warden =
            settings.iter().fold(Warden::empty(), |warden, (key, value)| warden.with(key, value));
        warden.home.write("shop/cart.rs", "one\n");
        warden.home.write(".claude/projects/.keep", "");
        warden.lend("git");
        Self { warden, seconds: Cell::new(0) }
    }

    /// The same, with `shop` as a repository that has one commit.
    fn with_git(settings: &[(&str, &str)]) -> Self {
        let desk = Self::new(settings);
        for step in ["init -b main", "add .", "commit -m first"] {
            desk.git(step);
        }
        desk
    }

    fn git(&self, words: &str) -> String {
        self.warden.git("shop", words)
    }

    fn pass(&self, seconds: i64) {
        self.seconds.set(self.seconds.get() + seconds);
    }

    fn now(&self) -> i64 {
        START + self.seconds.get()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.warden.command(arguments);
        command.env("WARDEN_NOW", self.now().to_string()).env("NO_COLOR", "1");
        command.current_dir(self.warden.home.join("shop"));
        command
    }

    /// A command at the person's own shell.
    #[track_caller]
    fn run(&self, arguments: &[&str]) -> String {
        printed(feed(self.command(arguments), b""))
    }

    /// What a command prints as JSON, whatever its exit code.
    fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_slice(&self.command(arguments).arg("--json").output().unwrap().stdout)
            .unwrap()
    }

    fn session(&self, id: &str) -> Session<'_> {
        let pid = 4_000_000 + id.bytes().map(u32::from).sum::<u32>();
        Session { desk: self, id: id.into(), pid, folder: self.warden.home.join("shop") }
    }
}

impl Session<'_> {
    fn transcript(&self) -> PathBuf {
        self.desk.warden.home.join(format!(".claude/projects/shop/{}.jsonl", self.id))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.desk.command(arguments);
        command.env("CLAUDE_CODE_SESSION_ID", &self.id).env("CLAUDE_PID", self.pid.to_string());
        command.env("CLAUDE_PROJECT_DIR", &self.folder).current_dir(&self.folder);
        command
    }

    /// A command that the session's own tool runs.
    #[track_caller]
    fn run(&self, arguments: &[&str]) -> String {
        printed(feed(self.command(arguments), b""))
    }

    /// The captured payload `name` as this session's, with these `changes`.
    fn payload(&self, name: &str, changes: Value) -> Vec<u8> {
        let mut payload = json_in(&fixture(&format!("claude-code/{name}.json")));
        let own = json!({"session_id": self.id, "transcript_path": self.transcript(), "cwd": self.folder,
            "workspace": {"project_dir": self.folder}});
        for (key, value) in [own, changes].iter().filter_map(Value::as_object).flatten() {
            payload[key] = value.clone();
        }
        payload.to_string().into()
    }

    #[track_caller]
    fn hook_with(&self, name: &str, changes: Value) -> Value {
        let output = printed(feed(
            self.command(&["hook"]),
            &self.payload(&format!("hooks/{name}"), changes),
        ));
        if output.is_empty() { Value::Null } else { serde_json::from_str(&output).unwrap() }
    }

    #[track_caller]
    fn hook(&self, name: &str) -> Value {
        self.hook_with(name, Value::Null)
    }

    /// The payload after a response, with the used shares of the context and the 5-hour window.
    fn figures(&self, context: u64, used: f64, resets_at: i64) -> Vec<u8> {
        self.payload("statusline/subscription.after-reply", json!({
            "cost": {"total_cost_usd": 1.5, "total_api_duration_ms": self.desk.seconds.get()},
            "context_window": {"context_window_size": 1_000_000, "total_input_tokens": context * 10_000, "used_percentage": context},
            "rate_limits": {"five_hour": {"used_percentage": used, "resets_at": START + resets_at},
                "seven_day": {"used_percentage": 41, "resets_at": START + 302_400}},
        }))
    }

    #[track_caller]
    fn tick(&self, context: u64, used: f64) -> String {
        printed(feed(self.command(&["statusline"]), &self.figures(context, used, 9000)))
            .trim_end()
            .into()
    }

    fn write(&self, mut line: Value) {
        line["timestamp"] = Timestamp::from_second(self.desk.now()).unwrap().to_string().into();
        line["sessionId"] = json!(self.id);
        line["cwd"] = json!(self.folder);
        line["entrypoint"] = json!("cli");
        warden_host::files::append(&self.transcript(), &format!("{line}\n")).unwrap();
    }

    fn reply(&self, content: Value, output: u64) {
        let id = fastrand::u64(..).to_string();
        let stop = if content["type"] == "text" { "end_turn" } else { "tool_use" };
        self.write(json!({"type": "assistant", "message": {"id": id, "model": "claude-sonnet-5", "content": [content],
            "stop_reason": stop, "usage": {"input_tokens": 10, "output_tokens": output}}}));
    }

    fn ask(&self, prompt: &str) -> Value {
        self.desk.pass(1);
        let output = self.hook_with("UserPromptSubmit", json!({"prompt": prompt}));
        self.write(json!({"type": "user", "message": {"content": prompt}}));
        output
    }

    fn call(&self, name: &str, input: Value) {
        self.reply(json!({"type": "tool_use", "id": name, "name": name, "input": input}), 5);
    }

    fn edit(&self, name: &str, content: &str) {
        std::fs::write(self.folder.join(name), content).unwrap();
        self.call("Write", json!({"file_path": self.folder.join(name)}));
        self.write(json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "Write", "content": "ok"}]}}));
    }

    fn finish(&self) -> Value {
        self.reply(json!({"type": "text", "text": "Done."}), 5);
        self.hook("Stop")
    }

    fn turn(&self, prompt: &str) {
        self.ask(prompt);
        self.finish();
    }

    /// The session that follows a `/clear`, and what it is told.
    fn clear(&self, id: &str) -> (Self, Value) {
        self.desk.pass(1);
        self.hook("SessionEnd.clear");
        let next = Self { id: id.into(), ..self.clone() };
        let told = next.hook("SessionStart.clear");
        (next, told)
    }

    /// The same after a `/reboot`, with the handoff that the new session is told.
    fn reboot(&self, id: &str) -> (Self, String) {
        self.hook_with("UserPromptSubmit", json!({"prompt": "/reboot"}));
        self.run(&["seal"]);
        let command =
            "<command-message>reboot</command-message>\n<command-name>/reboot</command-name>";
        self.write(json!({"type": "user", "message": {"content": command}}));
        self.reply(json!({"type": "text", "text": "Saved. Type /clear."}), 5);
        self.hook("Stop");
        let (next, told) = self.clear(id);
        (next, context(&told).to_owned())
    }

    /// Enters it in Claude Code's registry. The test's own process stands for its.
    fn open_since(&self, seconds: i64) {
        let entry = json!({"pid": std::process::id(), "sessionId": self.id, "cwd": self.folder, "entrypoint": "cli",
            "status": "idle", "startedAt": (self.desk.now() - seconds) * 1000});
        self.desk
            .warden
            .home
            .write(format!(".claude/sessions/{}.json", self.pid), &entry.to_string());
    }
}
