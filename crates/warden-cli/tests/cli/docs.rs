//! Runs the commands that the docs and the help show, on the demo's sessions.

use std::fs;

use warden_tests::doc_pages;

use crate::{Ran, Warden};

/// The commands that do not exit with 0 on the demo, by how they start, each with words of its answer.
/// Most need a gateway, a tool or a service that the demo lacks, and their own tests supply one.
const OTHER_ANSWERS: &[(&str, &str)] = &[
    ("doctor", "the gateway of openclaw is not running"),
    ("health", "YELLOW"),
    ("continue", "is not on PATH"),
    ("notify test", "no way to send alerts is set up"),
    ("migrate", "there is no bash session-warden"),
    ("undo", "Hermes cannot be reached"),
    ("forget", "With --yes it will"),
    ("openclaw-update", "the openclaw command is not on PATH"),
    ("wt done", "is the main checkout"),
    ("mcp-supervisor", "Give each a table with its command and port"),
    ("mcp", "connection closed"),
    ("reflect", NO_MODEL),
    ("harvest-skills", NO_MODEL),
    ("scorecard", NO_MODEL),
    ("fleet-review", NO_MODEL),
    ("eval-memory", NO_MODEL),
    ("snapshot", NO_MODEL),
    ("skills cards", "no way to post cards is set up"),
    ("harvest-actions", "no way to post cards is set up"),
    ("backfill-links", "no GBrain is set up"),
];
const NO_MODEL: &str = "no model is available";

/// The lines of the shell examples in `page` that call session-warden.
fn commands_in(page: &str) -> Vec<&str> {
    let blocks = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.flat_map(str::lines).filter(|line| line.starts_with("session-warden")).collect()
}

/// The demo's home, in which `shop` is a git repository and session-warden is on the `PATH`.
fn demo() -> Warden {
    let warden = Warden::empty().with_plain("NO_COLOR", "1");
    warden.ok(&["demo", "--dir", "."]);
    warden.lend("git");
    warden.lend("cat");
    let program = env!("CARGO_BIN_EXE_session-warden");
    std::os::unix::fs::symlink(program, warden.home.join("bin/session-warden")).unwrap();
    for words in ["init -q -b main", "add .", "commit -qm Start"] {
        warden.git("shop", words);
    }
    warden.with_crontab("")
}

/// Runs the `lines` in order in one home, and describes each that fails unexpectedly.
fn failures_of(lines: &[&str]) -> Vec<String> {
    let warden = demo();
    let failure = |line: &&str| {
        let line = line.split("  #").next().unwrap().trim();
        let words = line.trim_start_matches("session-warden").trim();
        // The daemon would never end, so only its flags are checked.
        let help = if words.split(' ').next() == Some("run") { "--help" } else { "" };
        let mut shell = warden.command_of("/bin/sh".as_ref(), &["-c", &format!("{line} {help}")]);
        let Ran { code, out, err } = Ran::of(shell.current_dir(warden.home.join("shop")));
        let answer = out + &err;
        let is_expected =
            |(start, told): &(&str, &str)| words.starts_with(start) && answer.contains(told);
        (code != Some(0) && !OTHER_ANSWERS.iter().any(is_expected))
            .then(|| format!("{line}\n{answer}"))
    };
    lines.iter().filter_map(failure).collect()
}

#[test]
fn the_commands_in_the_docs_work() {
    let mut failures = Vec::new();
    let mut count = 0;
    for path in doc_pages() {
        let page = fs::read_to_string(&path).unwrap();
        let lines = commands_in(&page);
        if !lines.is_empty() {
            let name = path.file_name().unwrap().display();
            failures.extend(failures_of(&lines).iter().map(|failure| format!("{name}: {failure}")));
        }
        count += lines.len();
    }
    assert!(count > 50, "only {count} commands were found");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
