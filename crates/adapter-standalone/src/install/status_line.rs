//! Edits the status line in Claude Code's `settings.json`.

use std::path::Path;

use adapter_common::HooksFile;
use adapter_common::hooks_file::{command_line, first_word, ours, program_if_ours};
use warden_core::Result;
use warden_core::text::shell_word;

/// The status line's `refreshInterval`, in seconds. Without that setting, an idle session never
/// redraws its status line.
const REFRESH: u64 = 15;
const AFTER: &str = "statusline --after ";

/// The program that the status line runs, if `file`'s status line is ours.
pub fn own_program(file: &HooksFile) -> Option<String> {
    program_if_ours("statusline", &file.value()["statusLine"])
}

/// The command of `file`'s status line, unless that status line is ours.
pub fn foreign_command(file: &HooksFile) -> Option<String> {
    let command = file.value()["statusLine"]["command"].as_str()?.to_owned();
    (own_program(file).is_none() && !command.trim().is_empty()).then_some(command)
}

/// Sets the status line to ours. Ours chains the status line that `file` has or, if it has
/// none, the one in the file `beneath`.
pub fn add(file: &HooksFile, program: &str, beneath: Option<&Path>) -> Result<()> {
    let theirs = foreign_command(file).map(|command| format!("{AFTER}{}", shell_word(&command)));
    let of_file = beneath
        .map(|path| format!("statusline --after-file {}", shell_word(&path.to_string_lossy())));
    let is_alone = theirs.is_none() && of_file.is_none();
    let command = command_line(program, &theirs.or(of_file).unwrap_or("statusline".into()));
    if file
        .top
        .get("statusLine")
        .is_some_and(|line| line.value().is_some_and(|value| value.as_null_keyword().is_some()))
    {
        file.top.get("statusLine").into_iter().for_each(|line| line.remove());
    }
    let line =
        file.top.object_value_or_create("statusLine").ok_or_else(|| file.odd("statusLine"))?;
    // Set no refresh interval when a status line is chained, because each refresh would also
    // run that command, which may be slow.
    let refresh = is_alone.then(|| ("refreshInterval", REFRESH.into()));
    for (key, value) in
        [("type", "command".into()), ("command", command.into())].into_iter().chain(refresh)
    {
        match line.get(key) {
            Some(found) if key == "command" => found.set_value(value),
            Some(_) => {}
            None => drop(line.append(key, value)),
        }
    }
    Ok(())
}

/// Removes our status line from `file`, and restores the one that ours chains.
pub fn remove(file: &HooksFile) {
    // Repeat, because the restored status line may belong to another copy of session-warden.
    while let Some(line) = file.top.get("statusLine").filter(|_| own_program(file).is_some()) {
        let value = file.value();
        let chained = value["statusLine"]["command"]
            .as_str()
            .and_then(|command| ours(command)?.1.strip_prefix(AFTER));
        match chained.zip(line.object_value().and_then(|line| line.get("command"))) {
            Some((theirs, command)) => command.set_value(first_word(theirs).0.into()),
            None => line.remove(),
        }
    }
}
