//! Builds the main page of `--help`, and the examples on each command's page.

use std::fmt::Write;

use clap::CommandFactory;
use warden_app::Frontend;
use warden_app::commands::install;

use super::Args;

/// The groups in which `--help` lists the commands, as a heading and space-separated names. Each
/// command is in exactly one. Only the first group shows each command's description.
pub const GROUPS: [(&str, &str); 10] = [
    ("Start here", "demo status install doctor burn"),
    ("Look", "top health history logs walls wait calibrate board metrics"),
    (
        "Act on a chat or an agent",
        "rotate undo handoff rules model-switch pause resume restore forget extract",
    ),
    (
        "Supervise",
        "run scan jobs reap-stalls context-sync meter check-budget oversee cleanup notify",
    ),
    ("Your own sessions", "continue note seal keep reap checkpoint init memory"),
    ("Run by Claude Code", "statusline hook mcp"),
    (
        "Care for a fleet",
        "rate-guard channel-parity openclaw-update wt reap-worktrees mcp-supervisor",
    ),
    (
        "Learn",
        "recall reflect lessons apply-lessons harvest-skills skills promote-skill harvest-actions snapshot dream backfill-links prompts",
    ),
    ("Score", "scorecard fleet-review eval-memory"),
    ("Set up", "config migrate uninstall completions man version"),
];

/// Example command lines with their descriptions. Each is shown in the help of its command.
const EXAMPLES: [(&str, &str); 29] = [
    ("scan --dry-run", "What would be done now"),
    ("install claude", "Only the status line and the hooks of Claude Code"),
    ("burn --window 7d --by agent", "Who consumed this week's tokens"),
    ("rotate scout main", "Give one chat a new session"),
    ("config set max_context_pct 60", "Rotate earlier"),
    ("status --agent scout --json", "One agent, for a script"),
    ("install --dry-run", "What would be changed, everywhere"),
    ("doctor --fix", "Make the safe repairs, then check"),
    ("doctor --resume", "Could a fresh session continue the work here?"),
    ("burn --window all --by day --csv", "All history, for a spreadsheet"),
    ("config set agents.scout.max_turns 100", "A limit for one agent"),
    ("handoff scout --dry-run", "What its next sessions would be told"),
    ("model-switch scout anthropic/claude-sonnet-4-6", "Save its work, then change its model"),
    ("restore 12", "Bring back the transcript of entry 12 in `history`"),
    ("health scout --footer", "The line that can end its messages"),
    ("note --next 'Rerun the migration test'", "The first step of your next session"),
    ("rules add 'Never push to main'", "For every handoff of this project"),
    ("rules --agent scout", "The rules of each of its chats"),
    ("jobs enable reflect", "Draw lessons every night"),
    ("recall what did we decide about refunds", "Where that came up before"),
    ("recall --open 12-345", "The talk around one hit"),
    ("continue --in codex", "Give Codex the work that a limit has stopped here"),
    ("continue --after-reset", "Continue in the same tool once the limit lifts"),
    ("resume --list", "What can be continued, in any tool"),
    ("undo scout main", "Take that chat back to its previous session"),
    ("apply-lessons scout --all", "Accept all that wait"),
    ("migrate --dry-run", "What taking over would change"),
    ("completions fish", "For ~/.config/fish/completions/session-warden.fish"),
    ("man --out man1", "A page for each command, in that folder"),
];
/// How many of the first `EXAMPLES` are also shown on the main page of `--help`.
const FRONT_PAGE_EXAMPLES: usize = 5;
const WIDTH: usize = 100;

fn heading(text: &str) -> String {
    let style = *clap::builder::Styles::default().get_header();
    format!("{style}{text}:{style:#}\n")
}

fn examples(lines: &[&(&str, &str)]) -> String {
    let width = lines.iter().map(|(line, _)| line.len()).max().unwrap_or_default();
    let shown = |(line, what): &&(&str, &str)| format!("  session-warden {line:width$}  {what}\n");
    heading("Examples") + &lines.iter().map(shown).collect::<String>()
}

fn overview(all: &clap::Command) -> String {
    let [(first, names), others @ ..] = GROUPS;
    let mut text = heading(first);
    for command in names.split(' ').filter_map(|name| all.find_subcommand(name)) {
        let _ = writeln!(
            text,
            "  {:9}{}",
            command.get_name(),
            command.get_about().cloned().unwrap_or_default()
        );
    }
    for (group, names) in others {
        let mut lines = vec![String::new()];
        for name in names.split(' ') {
            lines.extend(
                lines
                    .last()
                    .filter(|line| line.len() + name.len() + 2 > WIDTH)
                    .map(|_| String::new()),
            );
            lines.iter_mut().last().into_iter().for_each(|line| *line += &format!("  {name}"));
        }
        let _ = writeln!(text, "\n{}{}", heading(group), lines.join("\n"));
    }
    text
}

/// Builds the complete clap command, with the help text and the valid `install` targets.
pub fn command(frontend: &Frontend) -> clap::Command {
    let kinds = frontend.kinds_by_use().into_iter().map(|kind| kind.install_name);
    let targets: Vec<_> = kinds.chain([install::SERVICE]).collect();
    let all = Args::command().mut_subcommands(|mut command| {
        if matches!(command.get_name(), "install" | "uninstall") {
            command = command.mut_args(|arg| {
                if arg.get_id() == "target" { arg.value_parser(targets.clone()) } else { arg }
            });
        }
        let is_its = |(line, _): &&(&str, &str)| line.split(' ').next() == Some(command.get_name());
        match EXAMPLES.iter().filter(is_its).collect::<Vec<_>>() {
            own if own.is_empty() => command,
            own => command.after_help(examples(&own)),
        }
    });
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}\n{}{{options}}\n\n{}\n`session-warden help COMMAND` explains one.",
        overview(&all),
        heading("Options"),
        examples(&EXAMPLES.iter().take(FRONT_PAGE_EXAMPLES).collect::<Vec<_>>())
    );
    all.help_template(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_is_in_one_group_and_each_example_parses() {
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| names.split(' ')).collect();
        let all = command(&crate::Cli::new().into_frontend());
        let mut names: Vec<_> = all.get_subcommands().map(clap::Command::get_name).collect();
        grouped.sort_unstable();
        names.sort_unstable();
        assert_eq!(grouped, names);
        for (line, _) in EXAMPLES {
            let (plain, quoted) = line.split_once(" '").map_or((line, None), |(a, b)| (a, Some(b)));
            let words = ["session-warden"].into_iter().chain(plain.split(' ')).chain(quoted);
            assert_eq!(
                command(&crate::Cli::new().into_frontend())
                    .try_get_matches_from(words)
                    .err()
                    .map(|error| error.to_string()),
                None
            );
        }
    }
}
