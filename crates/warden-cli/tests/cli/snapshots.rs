//! Snapshots of all that the commands print, as text and as JSON.
//!
//! After a change that is meant to show, run the tests with `INSTA_UPDATE=always` and read the diff.

use std::fmt::Write as _;
use std::fs::File;

use warden_tests::{HERMES_NEW, HERMES_OLD, JSON, SQLITE, fixture};

use crate::{Ran, Warden};

/// Patterns of what differs from run to run, each with the text that replaces it.
const VARYING: [(&str, &str); 12] = [
    // Claude Code names a project's folder after its path, which is a temporary one here.
    (r"projects/[\w-]*-tmp\w{6}", "projects/[home]"),
    (r"handoffs/[\w.-]*tmp\w{6}[\w.-]*", "handoffs/[project]"),
    (r"notes-_tmp\w{6}[\w-]*", "notes-[project]"),
    // A reset and a backup take their time from the system's clock, and a new id is random.
    (r#""updatedAt": \d+(,\s+"waitingFor")"#, r#""updatedAt": "[time]"$1"#),
    (r"bak-model-switch-[\d-]+", "bak-model-switch-[time]"),
    (r#"("sessionId": "|warden=\\?")[0-9a-f-]{16,}"#, "$1[id]"),
    // Rotations run side by side, and get their numbers in any order.
    (r"(archives/\w+/\d{8}-\d{6})-\d+", "$1-[n]"),
    (r#"(?m)^#\d+ "#, "#[n] "),
    (r"(?m)^ +0s rotate .*", "   0s rotate [one of the three]"),
    (r#""id": \d+"#, r#""id": "[n]""#),
    (r"\d[\d.,]* [MG]i?B (is |are )?free", "[room] free"),
    (r"(?m) +$", ""),
];

/// Runs the `script`, a command on each line, once for its text and once for its JSON. Each run gets
/// a new home from `set_up`. A line that ends in `< FILE` has that fixture as its input.
#[track_caller]
fn assert_snapshots(name: &str, set_up: impl Fn() -> Warden, script: &str) {
    for (form, flags) in [("text", &[][..]), ("json", &["--json"])] {
        let warden = set_up();
        let lines = script.lines().map(str::trim).filter(|line| !line.is_empty());
        let printed: String = lines.map(|line| transcript_of(&warden, line, flags)).collect();
        assert_snapshot(&format!("{name}.{form}"), &printed);
    }
}

#[track_caller]
pub fn assert_snapshot(name: &str, printed: &str) {
    insta::with_settings!({
        filters => VARYING.to_vec(), omit_expression => true, prepend_module_to_snapshot => false,
    }, { insta::assert_snapshot!(name, printed) });
}

/// The command `line` with its output, its errors and its exit code.
pub fn transcript_of(warden: &Warden, line: &str, flags: &[&str]) -> String {
    let (words, input) = line.split_once(" < ").map_or((line, None), |(a, b)| (a, Some(b)));
    // An underscore at the start of a word joins it to the one before, in one argument.
    let joined = words.replace(" _", "\u{1}");
    let words: Vec<_> =
        joined.split_terminator(' ').map(|word| word.replace('\u{1}', " ")).collect();
    let mut command = warden.command(flags);
    command.args(&words);
    if let Some(file) = input {
        command.stdin(File::open(fixture(file)).unwrap());
    }
    let Ran { code, out, err } = Ran::of(&mut command);
    let mut text = format!("$ session-warden {}\n{out}", line.replace(" _", " "));
    err.lines().for_each(|line| writeln!(text, "[stderr] {line}").unwrap());
    if code != Some(0) {
        writeln!(text, "[exit {}]", code.unwrap()).unwrap();
    }
    let home = warden.home.path();
    let text = text.replace(&*home.canonicalize().unwrap().to_string_lossy(), "~");
    text.replace(&*home.to_string_lossy(), "~")
        .replace(env!("CARGO_BIN_EXE_session-warden"), "[program]")
        .replace(env!("CARGO_PKG_VERSION"), "[version]")
        + "\n"
}

/// An empty home, shortly after the fixtures were captured.
fn empty() -> Warden {
    Warden::empty().with("NOW", "1798193400")
}

/// The fleet that the demo leaves behind, as the home.
fn demo_fleet() -> Warden {
    let warden = empty();
    warden.ok(&["demo", "--dir", "."]);
    warden
}

/// A capture of each runtime, side by side.
fn captures(openclaw: &str, hermes: &str) -> Warden {
    let warden = Warden::at(openclaw, "later", 600);
    Warden { home: warden.home.and_hermes(hermes).and_claude(), ..warden }
}

#[test]
fn the_demo() {
    assert_snapshot("demo", &transcript_of(&empty(), "demo --dir fleet", &[]));
}

#[test]
fn the_help() {
    let warden = empty().with_plain("COLUMNS", "80");
    let pages = ["", "--help", "help burn", "help install", "help rules add", "staus", "rotate"];
    let shown = pages.map(|line| transcript_of(&warden, line, &[])).concat();
    assert!(shown.lines().all(|line| line.chars().count() <= 80), "{shown}");
    assert_snapshot("help", &shown);
}

#[test]
fn reports_on_the_demos_fleet() {
    let script = "
        status
        status --agent support
        health builder
        health shop --footer
        history --agent builder
        scan --dry-run
        reap-stalls --dry-run
        burn
        burn --window 7d --by day,agent
        burn --by month,model
        burn --by block --since yesterday
        burn --window all --by project --csv
        calibrate --diagnose
        top --agent builder
        metrics
        jobs
        recall refunds _rounding
        recall coupon --project shop
        handoff support --dry-run
        lessons
        skills
        prompts
        rate-guard --status
        cleanup --dry-run
        logs";
    assert_snapshots("demo-reports", demo_fleet, script);
}

#[test]
fn actions_on_the_demos_fleet() {
    let script = "
        rules add Ask _before _a _refund --agent support --channel main
        rules --agent support
        handoff support
        model-switch support anthropic/claude-opus-4-6 --dry-run
        model-switch support anthropic/claude-opus-4-6
        pause support
        check-budget --agent support --runtime openclaw
        resume support
        rotate builder main --dry-run
        rotate builder main
        rotate builder nowhere
        undo builder main --dry-run
        undo builder main
        restore 99
        note Staging _is _frozen --agent builder
        memory rotate --agent builder
        context-sync
        meter
        scan
        rate-guard --dry-run
        jobs enable reflect
        board --out board
        snapshot --dry-run
        dream --dry-run
        apply-lessons builder
        promote-skill builder unknown
        forget builder main --dry-run
        forget builder main --yes
        cleanup";
    assert_snapshots("demo-actions", demo_fleet, script);
}

#[test]
fn reports_on_the_captures() {
    let script = "
        status --all
        scan --dry-run
        burn --window all
        burn --window all --by model
        handoff alpha --channel main --dry-run
        handoff ada --dry-run
        install openclaw --dry-run
        install hermes --dry-run";
    assert_snapshots("captures", || captures(SQLITE, HERMES_NEW), script);
    assert_snapshots("older-captures", || captures(JSON, HERMES_OLD), script);
}

#[test]
fn a_persons_own_session() {
    let script = "
        install claude --dry-run
        install claude --yes
        walls
        hook < claude-code/hooks/SessionStart.startup.json
        statusline < claude-code/statusline/subscription.after-reply.json
        health < claude-code/statusline/subscription.after-reply.json
        hook < claude-code/hooks/UserPromptSubmit.json
        hook < claude-code/hooks/PreToolUse.Agent.json
        hook < claude-code/hooks/Stop.json
        walls
        wait
        statusline < claude-code/statusline/subscription.limit-reached.json
        hook < claude-code/hooks/StopFailure.rate_limit.json
        wait
        rules add Never _push _to _main
        rules
        note --next Rerun _the _tests
        seal
        resume
        doctor --resume
        keep
        keep --session 7faa
        checkpoint
        reap --dry-run
        init --dry-run
        extract - < claude-code/projects/-home-dev-shop/28fedc37-c5ab-4444-8efe-05347cb91ea4.jsonl
        extract - --handoff < claude-code/projects/-home-dev-shop/28fedc37-c5ab-4444-8efe-05347cb91ea4.jsonl
        uninstall claude --yes";
    let with_claude = || {
        let warden = empty().with_plain("NO_COLOR", "1");
        Warden { home: warden.home.and_claude(), ..warden }
    };
    assert_snapshots("own-session", with_claude, script);
}

#[test]
fn settings_and_a_machine_with_no_runtime() {
    let script = "
        version
        config get max_context_pct
        config set max_context_pct 60
        config set max_context_pct lots
        config set max_contxt_pct 60
        config unset max_context_pct
        config reset
        status
        scan
        run
        burn
        history
        doctor
        oversee --once
        notify test
        install
        install openclaw
        install hermes
        uninstall
        migrate --dry-run
        channel-parity
        openclaw-update --dry-run
        wt list
        reap-worktrees --dry-run
        mcp-supervisor status
        reflect --dry-run
        harvest-skills --dry-run
        harvest-actions
        scorecard --dry-run
        fleet-review --dry-run
        eval-memory --dry-run
        backfill-links";
    assert_snapshots("no-runtime", empty, script);
    // The width of a column depends on the temporary folder's name.
    let table = transcript_of(&empty(), "config list", &[]);
    let cells =
        table.split("  ").filter(|cell| !cell.is_empty()).map(|cell| cell.trim_matches(' '));
    assert_snapshot("settings", &cells.collect::<Vec<_>>().join("  "));
}
