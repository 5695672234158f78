//! What later releases must keep: the shape of the JSON, and the state that earlier ones wrote.

use std::collections::BTreeSet;

use super::*;

/// A home in which most sorts of state have come about.
fn lived_in() -> Warden {
    let warden =
        Warden::with_everything().with_crontab("").with_plain("CLAUDE_CODE_SESSION_ID", SESSION);
    let home = &warden.home;
    home.write(
        ".openclaw/workspace-beta/memory/pending-lessons-2026-12-24.md",
        "- Knock.\n  > A quote\n",
    );
    for skill in ["ship", "pack"] {
        home.write(
            format!(".openclaw/skills-pending/beta/{skill}/SKILL.md"),
            "---\ndescription: How\n---\nSo.",
        );
    }
    home.write(format!("{CONFIG}/mcp-servers.toml"), "[notes]\ncommand = ['notes']\nport = 1\n");
    let now: i64 = warden.variables[0].1.parse().unwrap();
    let limit = json!({"used_percentage": 40, "resets_at": now + 3600});
    let context = json!({"used_percentage": 30, "context_window_size": 200_000, "total_input_tokens": 60_000});
    let payload = json!({"session_id": SESSION, "context_window": context, "rate_limits": {"five_hour": limit, "seven_day": limit}});
    home.write("payload", &payload.to_string());
    Ran::of(
        warden.anywhere(&["statusline"]).stdin(std::fs::File::open(home.join("payload")).unwrap()),
    );
    warden
}

const SESSION: &str = "7faa9017-c853-4b1f-b6a7-c29bf89c4564";
const COMMANDS: [&str; 52] = [
    "version",
    "status --all",
    "scan --dry-run",
    "reap-stalls --dry-run",
    "rotate alpha main --dry-run",
    "scan",
    "rotate beta main",
    "handoff alpha",
    "model-switch beta mock/small",
    "health alpha main",
    "burn --window all",
    "burn --window all --by day",
    "calibrate --diagnose",
    "pause alpha",
    "status",
    "resume alpha",
    "pause beta",
    "history",
    "restore 4 --to {HOME}/out",
    "note Tea --agent beta",
    "memory rotate --agent beta",
    "note --next Test",
    "seal",
    "resume",
    "keep",
    "reap --dry-run",
    "walls",
    "wait",
    "checkpoint",
    "context-sync",
    "meter",
    "cleanup",
    "oversee --once",
    "jobs",
    "doctor",
    "config",
    "config get max_turns",
    "lessons",
    "apply-lessons beta",
    "skills",
    "promote-skill beta ship",
    "recall Knock",
    "recall alpha",
    "rules add Knock",
    "rules",
    "undo beta",
    "dream --dry-run",
    "prompts",
    "rate-guard --status",
    "mcp-supervisor status",
    "wt list",
    "install openclaw --dry-run",
];

impl Warden {
    /// Some of the state is filed under the names of the working folder and of Claude Code's own.
    fn anywhere(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = self.command(arguments);
        command.current_dir("/");
        if ["statusline", "walls", "wait"].contains(&arguments[0]) {
            command.env("CLAUDE_CONFIG_DIR", "/nonexistent");
        }
        command
    }

    /// What `command` prints as JSON, whatever its exit code.
    fn answer(&self, command: &str) -> Value {
        let words = command.replace(HOME, self.home.path().to_str().unwrap());
        let words: Vec<_> = words.split(' ').chain(["--json"]).collect();
        let ran = Ran::of(&mut self.anywhere(&words));
        serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{command}: {}", ran.err))
    }
}

fn shape(value: &Value, place: &str, lines: &mut BTreeSet<String>) {
    let sort = match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| shape(field, &format!("{place}.{name}"), lines));
            fields.is_empty().then_some("object")
        }
        Value::Array(items) => {
            items.iter().for_each(|item| shape(item, &format!("{place}[]"), lines));
            items.is_empty().then_some("array")
        }
        Value::Null => Some("null"),
        Value::Bool(_) => Some("boolean"),
        Value::Number(_) => Some("number"),
        Value::String(_) => Some("string"),
    };
    lines.extend(sort.map(|sort| format!("{place} {sort}\n")));
}

/// A line may be added to that file. To take one out is to break a promise.
#[test]
fn the_json_has_the_shapes_that_are_promised() {
    let warden = lived_in();
    let mut lines = BTreeSet::new();
    for command in COMMANDS {
        shape(
            &warden.answer(command),
            &format!("{} ", command.split(' ').next().unwrap()),
            &mut lines,
        );
    }
    warden_tests::assert_current(
        "tests/fixtures/json-shapes.txt",
        &lines.into_iter().collect::<String>(),
    );
}

/// What a state folder must still say, with the transcripts gone.
const READINGS: [&str; 5] =
    ["history", "burn --window all --by day", "recall Knock", "walls", "resume --dry-run"];
const HOME: &str = "{HOME}";

fn dump(store: &std::path::Path) -> String {
    let store = Connection::open(store).unwrap();
    let column = |sql: &str| -> Vec<String> {
        store
            .prepare(sql)
            .unwrap()
            .query_map([], |row| row.get(0))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    };
    let mut lines =
        column("SELECT 'PRAGMA user_version = ' || user_version FROM pragma_user_version");
    lines.extend(column("SELECT sql FROM sqlite_schema WHERE name NOT GLOB 'sqlite_*'"));
    for table in
        column("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'")
    {
        let values =
            column(&format!("SELECT 'quote(' || name || ')' FROM pragma_table_info('{table}')"));
        let values = values.join(" || ',' || ");
        lines.extend(column(&format!(
            "SELECT 'INSERT INTO {table} VALUES (' || {values} || ')' FROM {table}"
        )));
    }
    lines.join(";\n") + ";\n"
}

#[test]
#[ignore = "it is run once for each release, and adds that release's state to the fixtures"]
fn keep_the_state_of_this_version() {
    let warden = lived_in();
    let folder = fixture("state").join(env!("CARGO_PKG_VERSION"));
    assert!(!folder.exists(), "the state of a release is never replaced");
    COMMANDS.iter().for_each(|command| drop(warden.answer(command)));
    let keep = |path: PathBuf, bytes: Vec<u8>| {
        let portable =
            |text: String| text.replace(warden.home.path().to_str().unwrap(), HOME).into_bytes();
        std::fs::create_dir_all(folder.join(&path).parent().unwrap()).unwrap();
        let bytes = String::from_utf8(bytes).map_or_else(|binary| binary.into_bytes(), portable);
        std::fs::write(folder.join(path), bytes).unwrap();
    };
    for (path, bytes) in files_under(&warden.state("")) {
        match path.to_str().unwrap() {
            "warden.sqlite" | "ledger.sqlite" => {
                keep(
                    PathBuf::from("folder").join(path.with_extension("sql")),
                    dump(&warden.state("").join(&path)).into(),
                );
            }
            name if name.contains(".sqlite")
                || name.starts_with("locks/")
                || name.ends_with(".log") => {}
            _ => keep(PathBuf::from("folder").join(path), bytes),
        }
    }
    for (path, bytes) in files_under(&warden.home.join(".openclaw/workspace-alpha")) {
        keep(PathBuf::from("workspace").join(path), bytes);
    }
    let answers: serde_json::Map<_, _> =
        READINGS.map(|command| (command.into(), warden.answer(command))).into_iter().collect();
    keep("expected.json".into(), format!("{:#}\n", Value::Object(answers)).into());
}

/// Later releases may add fields.
fn assert_holds(found: &Value, expected: &Value, place: &str) {
    match (found, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(name, field)| {
                assert_holds(&found[name], field, &format!("{place}.{name}"))
            });
        }
        (Value::Array(found), Value::Array(items)) if found.len() == items.len() => {
            found
                .iter()
                .zip(items)
                .for_each(|(found, item)| assert_holds(found, item, &format!("{place}[]")));
        }
        // A handoff's layout may change, and all that it told must still be there.
        (Value::String(found), Value::String(handoff)) if handoff.contains("\n## ") => {
            let reworded = handoff.replace(
                "Files that are as they were: 1; nothing else differs either",
                "Nothing has changed. Files checked: 1",
            );
            let told = reworded.lines().filter(|line| !line.starts_with("## "));
            told.for_each(|line| assert_has(found, &[line.trim_start_matches(['-', '>', ' '])]));
        }
        _ => assert_eq!(found, expected, "{place}"),
    }
}

#[test]
fn the_state_of_every_release_opens_whole() {
    let releases = warden_host::files::list(&fixture("state")).unwrap();
    assert!(!releases.is_empty());
    for release in releases {
        let warden = Warden::at(JSON, "later", 200).with_plain("CLAUDE_CODE_SESSION_ID", SESSION);
        for transcripts in [".claude", ".openclaw/agents"] {
            std::fs::remove_dir_all(warden.home.join(transcripts)).unwrap();
        }
        let here = |text: &str| text.replace(HOME, warden.home.path().to_str().unwrap());
        for (path, bytes) in files_under(&release.join("folder")) {
            let bytes = String::from_utf8(bytes)
                .map_or_else(|binary| binary.into_bytes(), |text| here(&text).into());
            warden.write_bytes(&format!("{STATE}/{}", path.display()), &bytes);
            if path.extension().is_some_and(|ending| ending == "sql") {
                let store =
                    Connection::open(warden.state("").join(path.with_extension("sqlite"))).unwrap();
                store.execute_batch(str::from_utf8(&bytes).unwrap()).unwrap();
            }
        }
        let workspace = files_under(&release.join("workspace"));
        for (path, bytes) in &workspace {
            warden.write_bytes(&format!(".openclaw/workspace-alpha/{}", path.display()), bytes);
        }
        let expected = here(&std::fs::read_to_string(release.join("expected.json")).unwrap());
        let expected: serde_json::Map<_, _> = serde_json::from_str(&expected).unwrap();
        for (command, expected) in expected {
            assert_holds(
                &warden.answer(&command),
                &expected,
                &format!("{}: {command} ", release.display()),
            );
        }
        let unpacked = warden.answer("restore 1 --to {HOME}/out");
        assert!(!files_under(&warden.home.join("out")).is_empty(), "{unpacked}");
        assert_eq!(warden.json(&["status"])["pauses"][0]["agent"], "beta");
        assert_eq!(warden.json(&["scan"])["problems"], json!([]));
        assert!(!warden.deeds().contains(&"alert store".into()));

        let all = |folder: PathBuf| {
            String::from_utf8(files_under(&folder).into_values().flatten().collect()).unwrap()
        };
        let left = all(warden.home.join(".openclaw/workspace-alpha"));
        let saved = all(warden.state("handoffs"));
        let context = workspace.get(&PathBuf::from("CONTEXT.md")).cloned().unwrap_or_default();
        assert!(str::from_utf8(&context).unwrap().lines().all(|line| saved.contains(line)));
        assert!(!left.contains("agent:alpha") && !left.contains("WARDEN"), "{left}");
    }
}
