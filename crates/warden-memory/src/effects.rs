//! One-line records of what a tool call changed, and whether it succeeded.

use serde::{Deserialize, Serialize};
use warden_core::text::{is_among, one_line};
use warden_core::{Intent, ToolResult};

use crate::commands::{self, CommandKind, Part};

/// The JSON fields in which services identify what they have created, the most informative first.
const NAMING_FIELDS: [&str; 6] = ["identifier", "key", "html_url", "url", "number", "id"];

/// One thing that a tool call did, and its outcome.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Effect {
    pub kind: Kind,
    /// What was changed or run: a path, a command, or a tool with its main argument.
    pub subject: String,
    /// How the call went, such as `ok` or `failed: 2 of 9 tests`. Empty for a changed file.
    pub outcome: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    File,
    /// A commit, a push, a pull request, a deployment, a message or a change in another service.
    Milestone,
    /// A run of tests, of a linter or of a build.
    Check,
    /// Any other command that may have changed something.
    Command,
}

impl Effect {
    pub fn file(path: &str) -> Self {
        Self { kind: Kind::File, subject: one_line(path, 300), outcome: String::new() }
    }

    /// The effects of one call of `tool`. `result` is `None` if the call ended in the background,
    /// where we cannot see its result.
    pub fn of(tool: &str, intent: &Intent, result: Option<&ToolResult>) -> Vec<Self> {
        match intent {
            Intent::Command(command) => Vec::from_iter(of_command(command, result)),
            Intent::Change(about) => Vec::from_iter(result.map(|it| of_change(tool, about, it))),
            _ if result.is_none_or(|result| result.is_error) => Vec::new(),
            Intent::Edit(path) => vec![Self::file(path)],
            Intent::Patch(paths) => paths.iter().map(|path| Self::file(path)).collect(),
            _ => Vec::new(),
        }
    }

    pub fn line(&self) -> String {
        format!("{} {}", self.subject, self.outcome).trim_end().to_owned()
    }

    /// Whether this effect makes the `older` one redundant.
    pub fn replaces(&self, older: &Self) -> bool {
        // The same command line can make many commits, and only the outcome tells them apart.
        let may_differ = self.kind == Kind::Milestone && self.subject.starts_with('`');
        self.subject == older.subject
            && (!may_differ || older.outcome.starts_with("failed") || self.outcome == older.outcome)
    }
}

fn outcome(verdict: &str, detail: Option<&str>, max: usize) -> String {
    match detail.map(|detail| one_line(detail, max)).filter(|detail| !detail.is_empty()) {
        Some(detail) => format!("{verdict}: {detail}"),
        None => verdict.to_owned(),
    }
}

/// The effect of a tool that changes something in another service. On success, the outcome has the
/// id or link of what was created, if the result gives one.
fn of_change(tool: &str, about: &str, result: &ToolResult) -> Effect {
    let field = |name| {
        let value = result.excerpt.split_once(&format!("\"{name}\":"))?.1;
        value.trim_start_matches([' ', '"']).split(['"', ',', '}']).next()
    };
    let outcome = match result.is_error {
        true => outcome("failed", Some(&result.excerpt), 100),
        false => {
            let made = NAMING_FIELDS.iter().find_map(field).or_else(|| link(&result.excerpt));
            outcome("ok", made, 120)
        }
    };
    let tool = tool.trim_start_matches("mcp__").replace("__", " ");
    Effect { kind: Kind::Milestone, subject: one_line(&format!("{tool} {about}"), 160), outcome }
}

/// The effect of a shell command, named after its most important parts. A command that only reads
/// has none, unless it failed with a message.
fn of_command(command: &str, result: Option<&ToolResult>) -> Option<Effect> {
    let mut parts = commands::parts(command);
    let sort = parts.iter().map(|part| part.sort).max()?;
    let kind = match sort {
        CommandKind::Look if !result.is_some_and(failed_with_message) => return None,
        CommandKind::Look | CommandKind::Other => Kind::Command,
        CommandKind::Check => Kind::Check,
        CommandKind::Milestone | CommandKind::Risky => Kind::Milestone,
    };
    parts.retain(|part| part.sort >= sort.min(CommandKind::Milestone));
    let texts: Vec<_> = parts.iter().map(|part| part.text.as_str()).collect();
    let outcome = result.map_or("ended in the background".into(), |result| {
        outcome_of_command(command, kind, &parts, result)
    });
    Some(Effect { kind, subject: format!("`{}`", one_line(&texts.join("; "), 120)), outcome })
}

/// Whether the call failed and printed more than its exit code. A search that finds nothing also
/// fails, but prints nothing.
fn failed_with_message(result: &ToolResult) -> bool {
    let is_telling = |line: &str| !line.trim().is_empty() && !states_the_exit_code(line.trim());
    result.is_error && result.excerpt.lines().any(is_telling)
}

/// Describes how a command went: `failed`, `ok`, or `ran` if a pipe hid its exit code. The most
/// informative line of its output may follow.
fn outcome_of_command(command: &str, kind: Kind, parts: &[Part], result: &ToolResult) -> String {
    let last_first = || {
        let lines = result.excerpt.lines().chain(result.ending.lines()).rev();
        lines.map(str::trim).filter(|line| !line.is_empty() && !states_the_exit_code(line))
    };
    let is_check = kind == Kind::Check;
    let failure = last_first().find(|line| is_check && counts_failures(line));
    if result.is_error || failure.is_some() {
        let error = || last_first().find(|line| line.to_lowercase().contains("error"));
        return outcome("failed", failure.or_else(error).or(last_first().next()), 100);
    }
    let commits = parts.iter().any(|part| part.text.split(' ').any(|word| word == "commit"));
    let subject = commits.then(|| commands::commit_subject(command)).flatten();
    let evidence = match kind {
        Kind::Check => last_first().find(|line| has_word(line, "passed passing pass ok succeeded")),
        Kind::Milestone if commits => last_first().find_map(commit_in),
        Kind::Milestone => last_first().find_map(link),
        _ => None,
    };
    let is_known = evidence.is_some() || parts.iter().all(|part| !part.is_piped);
    let is_telling = |line: &&str| !is_check || has_word(line, "passed passing");
    let detail = evidence.filter(is_telling).map(|line| line.replacen("] ", " ", 1)).or(subject);
    outcome(if is_known { "ok" } else { "ran" }, detail.as_deref(), 100)
}

fn words(line: &str) -> impl Iterator<Item = &str> + Clone {
    line.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn has_word(line: &str, list: &str) -> bool {
    words(line).any(|word| is_among(list, word))
}

fn states_the_exit_code(line: &str) -> bool {
    line.starts_with("Exit code ") || line.starts_with("(Command exited with code")
}

/// Whether `line` reports failures, as `FAIL pkg/cart` and `38 passed, 2 failed` do.
fn counts_failures(line: &str) -> bool {
    let is_count = |word: &str| word.parse().is_ok_and(|count: u64| count > 0);
    let mut pairs = words(line).zip(words(line).skip(1));
    words(line).any(|word| matches!(word, "FAIL" | "FAILED"))
        || pairs.any(|(count, what)| {
            is_count(count) && is_among("failed failing failures errors", what)
        })
}

/// The hash and the subject in a line of `git commit` output, such as `[main 1a2b3c4] Round the
/// VAT`.
fn commit_in(line: &str) -> Option<&str> {
    let (place, _) = line.strip_prefix('[')?.split_once("] ")?;
    let (branch, hash) = place.rsplit_once(' ')?;
    (hash.len() >= 7 && hash.chars().all(|c| c.is_ascii_hexdigit()))
        .then(|| &line[branch.len() + 2..])
}

/// The first HTTPS link in `text` that is neither a git remote nor truncated.
fn link(text: &str) -> Option<&str> {
    let mut words = text.split(|c: char| c.is_whitespace() || c == '"');
    words.find(|word| {
        word.starts_with("https://") && !word.ends_with(".git") && !word.ends_with('…')
    })
}
