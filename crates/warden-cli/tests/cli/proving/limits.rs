//! What is too large or too deep is refused, in 200 MB of memory.

use std::process::Command;

use super::*;

const READ_BY: [(&str, &[&str]); 11] = [
    (".config/session-warden/config.toml", &["config"]),
    (".config/session-warden/secrets.env", &["config"]),
    (".config/session-warden/prices.json", &["burn"]),
    (".config/session-warden/agent-paths.env", &["status"]),
    (".config/session-warden/fleet-roster.tsv", &["lessons"]),
    (".config/session-warden/timers-labels.json", &["board", "--out", "board"]),
    (".config/session-warden/mcp-servers.toml", &["mcp-supervisor", "status"]),
    (".claude/settings.json", &["install", "claude", "--yes"]),
    (".openclaw/openclaw.json", &["status"]),
    (".openclaw/agents/alpha/sessions/sessions.json", &["status"]),
    (".hermes-ada/config.yaml", &["model-switch", "ada", "other", "--dry-run"]),
];

impl Warden {
    /// It must end by itself, with no panic and no abort.
    #[track_caller]
    fn capped(&self, arguments: &[&str], input: &str) -> Ran {
        let own = self.command(arguments);
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"ulimit -d 200000; exec "$@" <"$0""#, input]).arg(own.get_program());
        shell.args(arguments).env_clear().current_dir(self.home.path());
        // Each thread's stack counts too.
        shell
            .envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .env("TOKIO_WORKER_THREADS", "2");
        let ran = Ran::of(&mut shell);
        assert!(
            matches!(ran.code, Some(0..=3)),
            "{arguments:?} ended with {:?}: {}",
            ran.code,
            ran.err
        );
        ran
    }
}

#[test]
fn a_file_that_is_huge_or_has_no_end() {
    for (path, command) in READ_BY {
        let warden = Warden::with_everything();
        warden.home.write(path, "");
        let file = warden.home.join(path);
        let most = if path.starts_with(CONFIG) { 1 } else { 256 };
        std::fs::File::create(&file).unwrap().set_len((most << 20) + 1).unwrap();
        assert_has(
            &warden.capped(command, "/dev/null").err,
            &[path, &format!("larger than {most} MiB")],
        );
        if path.starts_with(CONFIG) {
            std::fs::remove_file(&file)
                .and_then(|()| std::os::unix::fs::symlink("/dev/zero", &file))
                .unwrap();
            assert_has(&warden.capped(command, "/dev/null").err, &[path, "larger than 1 MiB"]);
        }
    }
}

#[test]
fn nesting_that_would_overflow_a_stack() {
    let deep = |open: &str, close: &str| open.repeat(100_000) + "1" + &close.repeat(100_000);
    for (path, command) in READ_BY {
        let texts = match path.rsplit('.').next().unwrap() {
            "json" => vec![
                format!("{{\"comment\": {}, \"x\": 1, y}}", deep("[", "]")),
                deep("{\"a\":", "}"),
            ],
            "toml" => vec![format!("a = {}", deep("[", "]")), deep("a.", "") + " = 1"],
            "yaml" => vec![format!("a: {}", deep("[", "]")), deep("- ", "")],
            _ if path.ends_with("secrets.env") => vec![
                format!("WARDEN_MAX_TURNS={}", deep("${A:-", "}")),
                format!("A=1\n{}WARDEN_MAX_TURNS=$A", "A=$A$A\n".repeat(64)),
                (0..90_000).map(|number| format!("A{number}=1\n")).collect(),
            ],
            _ => continue,
        };
        let warden = Warden::with_everything();
        for text in texts {
            warden.home.write(path, &text);
            let ran = warden.capped(command, "/dev/null");
            assert!(
                ran.err.contains(path) || path.ends_with("sessions.json"),
                "{path}: {}",
                ran.err
            );
        }
    }
}

#[test]
fn an_input_that_has_no_end_or_is_nested_too_deep() {
    let warden = Warden::with_everything();
    assert_has(
        &warden.capped(&["note", "-"], "/dev/zero").err,
        &["standard input: it is larger than 16 MiB"],
    );
    warden.home.write("deep", &format!("{{\"tool_input\": {}", "[".repeat(1 << 20)));
    for (command, input) in [
        ("hook", "deep"),
        ("hook", "/dev/zero"),
        ("statusline", "deep"),
        ("statusline", "/dev/zero"),
    ] {
        let ran = warden.capped(&[command], input);
        assert_eq!((ran.code, &*ran.err), (Some(0), ""));
    }
}

#[test]
fn a_line_that_is_too_long_or_too_deep_costs_that_line_alone() {
    let warden = Warden::empty();
    let line =
        |content: &str| format!("{{\"type\":\"user\",\"message\":{{\"content\":{content}}}}}\n");
    let nested =
        r#"[{"type":"tool_result","content":"#.repeat(50_000) + "\"x\"" + &"}]".repeat(50_000);
    let long = format!("\"{}\"", "x".repeat(warden_extract::jsonl::MAX_LINE));
    warden.home.write("lines", &[line(&long), line(&nested), line("\"Still here\"")].concat());
    let ran = warden.capped(&["extract", "lines"], "/dev/null");
    assert!(ran.out.contains("USER: Still here") && ran.out.len() < 10_000, "{}", ran.err);
}
