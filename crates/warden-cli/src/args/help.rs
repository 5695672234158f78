//! Builds the main page of `--help`, and adds the examples to each command's page.

use std::fmt::Write;

use clap::CommandFactory;
use warden_app::Frontend;
use warden_app::commands::install;

use super::Args;
use super::examples::EXAMPLES;

/// The groups in which `--help` lists the commands, as a heading and space-separated names. Each
/// command is in exactly one.
pub const GROUPS: [(&str, &str); 9] = [
    ("Every day", "status top burn walls recall continue resume history"),
    ("Set up", "demo install doctor config notify uninstall migrate"),
    ("Your own sessions", "note rules seal wait health keep reap checkpoint init"),
    ("Act on a chat or an agent", "rotate undo handoff pause model-switch restore extract forget"),
    ("Supervise agents", "run scan jobs logs cleanup board metrics oversee"),
    (
        "Keep a fleet running",
        "rate-guard channel-parity openclaw-update wt reap-worktrees mcp-supervisor",
    ),
    (
        "Learn from past work",
        "reflect lessons apply-lessons harvest-skills skills promote-skill scorecard fleet-review \
         eval-memory snapshot dream backfill-links prompts memory calibrate",
    ),
    (
        "Run by other programs",
        "statusline hook mcp finish-reboot chat-command check-budget context-sync meter reap-stalls harvest-actions",
    ),
    ("About this program", "completions man version"),
];

/// Longer lines than this are hard to read, however wide the terminal is.
const WIDEST: usize = 100;

fn heading(text: &str) -> String {
    let style = *clap::builder::Styles::default().get_header();
    format!("{style}{text}:{style:#}\n")
}

fn overview(all: &clap::Command) -> String {
    let width = all.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or(0);
    let mut text = String::new();
    for (group, names) in GROUPS {
        text += &heading(group);
        for command in names.split(' ').filter_map(|name| all.find_subcommand(name)) {
            let summary = command.get_about().cloned().unwrap_or_default();
            let _ = writeln!(text, "  {:width$}  {summary}", command.get_name());
        }
        text.push('\n');
    }
    text
}

/// Adds to `command`, which is typed as `words`, the examples that begin with those words.
fn with_examples(command: clap::Command, words: &str) -> clap::Command {
    let is_its = |(line, _): &&(&str, &str)| {
        line.strip_prefix(words).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    let shown = |(line, what): &(&str, &str)| format!("  # {what}\n  session-warden {line}\n");
    let examples: String = EXAMPLES.iter().filter(is_its).map(shown).collect();
    command.after_help(heading("Examples") + &examples).mut_subcommands(|inner| {
        let words = format!("{words} {}", inner.get_name());
        with_examples(inner, &words)
    })
}

/// Builds the complete clap command, with the examples and the valid `install` targets.
pub fn command(frontend: &Frontend) -> clap::Command {
    let kinds = frontend.kinds_by_use().into_iter().map(|kind| kind.install_name);
    let targets: Vec<_> = kinds.chain([install::SERVICE]).collect();
    Args::command().mut_subcommands(|mut command| {
        let name = command.get_name().to_owned();
        if matches!(&*name, "install" | "uninstall") {
            command = command.mut_args(|arg| {
                if arg.get_id() == "target" { arg.value_parser(targets.clone()) } else { arg }
            });
        }
        with_examples(command, &name)
    })
}

/// Like `command`, but laid out for `--help`.
pub fn pages(frontend: &Frontend) -> clap::Command {
    let all = command(frontend);
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}{}{{options}}\n\n\
         Without a command, it shows what it found on this machine, and the next step.\n\
         `session-warden help COMMAND` explains a command, with examples.",
        overview(&all),
        heading("Options"),
    );
    // A command that has a long description would get clap's long form, with three lines for each flag.
    all.help_template(template).max_term_width(WIDEST).mut_subcommands(|command| {
        match command.get_long_about().cloned() {
            Some(whole) => command.about(whole).long_about(None),
            None => command,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_is_in_one_group() {
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| names.split(' ')).collect();
        let all = command(&crate::Cli::new().into_frontend());
        let mut names: Vec<_> = all.get_subcommands().map(clap::Command::get_name).collect();
        grouped.sort_unstable();
        names.sort_unstable();
        assert_eq!(grouped, names);
    }

    #[test]
    fn each_command_has_an_example_and_each_example_is_valid() {
        let all = command(&crate::Cli::new().into_frontend());
        let mut left: Vec<_> = all.get_subcommands().collect();
        while let Some(command) = left.pop() {
            let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(
                examples.contains("  session-warden "),
                "{} has no example",
                command.get_name()
            );
            left.extend(command.get_subcommands().filter(|inner| !inner.is_hide_set()));
        }
        for (line, _) in EXAMPLES {
            let words = shlex::split(&format!("session-warden {line}")).unwrap_or_default();
            assert_eq!(
                all.clone().try_get_matches_from(words).err().map(|error| error.to_string()),
                None
            );
        }
    }
}
