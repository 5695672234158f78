//! `completions` and `man`, whose output is generated from the clap definitions.

use std::io::{self, Write};
use std::path::Path;

use warden_app::Frontend;
use warden_core::Error;

use super::help;
use crate::output::Done;

pub fn completions(frontend: &Frontend, shell: clap_complete::Shell) -> Done {
    // Generate into a buffer, because `clap_complete` panics if it writes to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut help::command(frontend), "session-warden", &mut script);
    // For bash, `clap_complete` encodes the hyphen in `session-warden` in two different ways, which
    // breaks the completion of flags.
    let script =
        String::from_utf8_lossy(&script).replace("session__subcmd__warden", "session__warden");
    Ok(io::stdout().write_all(script.as_bytes())?)
}

pub fn man(frontend: &Frontend, folder: Option<&Path>) -> Done {
    let Some(folder) = folder else {
        return Ok(clap_mangen::Man::new(help::command(frontend)).render(&mut io::stdout())?);
    };
    let written = std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(help::command(frontend), folder));
    Ok(written.map_err(|error| Error::io("write to", folder, &error))?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::args::examples::EXAMPLES;

    fn section(command: &clap::Command, name: &str) -> String {
        let text = |words: Option<&clap::builder::StyledStr>| {
            words.map(ToString::to_string).unwrap_or_default().replace('|', r"\|")
        };
        let is_its_own = |arg: &&clap::Arg| {
            !arg.is_hide_set() && !["help", "json"].contains(&arg.get_id().as_str())
        };
        let row = |arg: &clap::Arg| {
            let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
            let takes_a_value = arg.get_action().takes_values();
            let choices: Vec<_> =
                arg.get_possible_values().iter().map(|one| one.get_name().to_owned()).collect();
            let defaults: Vec<_> =
                arg.get_default_values().iter().map(|one| one.to_string_lossy().into()).collect();
            let notes = [("one of", choices), ("default", defaults)].map(|(what, values)| {
                let is_shown = takes_a_value && !values.is_empty();
                if is_shown {
                    format!(" ({what} `{}`)", values.join("`, `"))
                } else {
                    String::new()
                }
            });
            format!("| `{short}{arg}` | {}{} |\n", text(arg.get_help()), notes.concat())
        };
        let rows: String = command.get_arguments().filter(is_its_own).map(row).collect();
        let table = if rows.is_empty() { rows } else { format!("\n| | |\n|---|---|\n{rows}") };
        // The examples of a subcommand are shown with those of its command.
        let is_its = |(line, _): &&(&str, &str)| line.split(' ').next() == Some(name);
        let shown = |(line, what): &(&str, &str)| format!("session-warden {line}    # {what}\n");
        let lines: String = EXAMPLES.iter().filter(is_its).map(shown).collect();
        let examples = if lines.is_empty() { lines } else { format!("\n```sh\n{lines}```\n") };
        let inner = command
            .get_subcommands()
            .filter(|inner| !inner.is_hide_set() && inner.get_name() != "help");
        let inner: String =
            inner.map(|inner| section(inner, &format!("{name} {}", inner.get_name()))).collect();
        format!(
            "\n### `{name}`\n\n{}.\n{examples}{table}{inner}",
            text(command.get_long_about().or(command.get_about()))
                .replace("\n\n", " ")
                .trim_end_matches('.')
        )
    }

    #[test]
    fn the_reference_page_is_current() {
        let mut all = help::command(&crate::Cli::new().into_frontend());
        all.build();
        let mut page = "# Command reference\n\nThis page is generated from `--help`. Every command also takes `--json`. \
            [Scripting](scripting.md) has the exit codes, the JSON and the files.\n"
            .to_owned();
        for (group, names) in help::GROUPS {
            page += &format!("\n## {group}\n");
            page.extend(
                names.split(' ').filter_map(|name| Some(section(all.find_subcommand(name)?, name))),
            );
        }
        warden_tests::assert_current("docs/reference.md", &page);
    }
}
