//! Edits our entries in Claude Code's `settings.json`, and leaves everything else in the file
//! unchanged.

use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::Value;
use warden_core::text::shell_word;
use warden_core::{Error, Result};
use warden_host::files;

use super::{EVENTS, PROGRAM};

/// The status line's `refreshInterval`, in seconds. Without that setting, an idle session never
/// redraws its status line.
const REFRESH: u64 = 15;
const AFTER: &str = "statusline --after ";
/// A shell comment that marks a command as ours when the executable is not named `session-warden`.
const TAG: &str = " # session-warden";

/// Splits a shell `command` that we wrote into its first word, unquoted, and the rest.
fn first_word(command: &str) -> (String, &str) {
    let mut word = String::new();
    let mut quote = None;
    let mut is_escaped = false;
    for (at, c) in command.char_indices() {
        match c {
            _ if std::mem::take(&mut is_escaped) => word.push(c),
            '\'' | '"' if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            '\\' if quote.is_none() => is_escaped = true,
            ' ' if quote.is_none() => return (word, &command[at + 1..]),
            _ => word.push(c),
        }
    }
    (word, "")
}

/// If the shell `command` runs session-warden, returns the program and its arguments.
fn ours(command: &str) -> Option<(String, &str)> {
    let (program, rest) = first_word(command.trim());
    let path = Path::new(&program);
    let name = path.file_name()?.to_str()?;
    let has_version = |rest: &str| rest.is_empty() || rest.contains(|c: char| c.is_ascii_digit());
    let is_ours = rest.ends_with(TAG)
        || name.strip_prefix(PROGRAM).is_some_and(has_version)
        || std::env::current_exe().is_ok_and(|own| own == path);
    is_ours.then_some((program, rest))
}

/// The shell command that runs `program`, which is quoted already, with these `arguments`.
fn command_line(program: &str, arguments: &str) -> String {
    let tag = if Path::new(&first_word(program).0).ends_with(PROGRAM) { "" } else { TAG };
    format!("{program} {arguments}{tag}")
}

/// If the command in the settings `entry` runs this `subcommand` of session-warden, returns the
/// program.
fn program_if_ours(subcommand: &str, entry: &Value) -> Option<String> {
    let (program, rest) = ours(entry["command"].as_str()?)?;
    (rest.split(' ').next() == Some(subcommand)).then_some(program)
}

/// A parsed settings file that can be edited without losing its formatting. A missing file is
/// treated as empty.
pub struct SettingsFile {
    path: PathBuf,
    mark: &'static str,
    root: CstRootNode,
    top: CstObject,
}

impl SettingsFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, files::read(path)?.as_deref())
    }

    pub fn parse(path: &Path, bytes: Option<&[u8]>) -> Result<Self> {
        let text = files::as_text(path, bytes.unwrap_or_default())?;
        let (mark, json) =
            text.strip_prefix('\u{feff}').map_or(("", text), |json| ("\u{feff}", json));
        let json = if json.trim().is_empty() { "{}\n" } else { json };
        let fault = |cause: &dyn std::fmt::Display| {
            Error::invalid(path, format!("it is not valid JSON: {cause}"))
                .remedy("Correct it. Nothing was changed")
        };
        // Claude Code ignores a file that is not strict JSON, so hooks in one would never run.
        serde_json::from_str::<serde::de::IgnoredAny>(json).map_err(|error| fault(&error))?;
        let root =
            CstRootNode::parse(json, &ParseOptions::default()).map_err(|error| fault(&error))?;
        let top = root.object_value().ok_or_else(|| fault(&"it holds no object"))?;
        Ok(Self { path: path.into(), mark, root, top })
    }

    pub fn bytes(&self) -> Vec<u8> {
        format!("{}{}", self.mark, self.root).into_bytes()
    }

    pub fn value(&self) -> Value {
        self.root.to_serde_value().unwrap_or_default()
    }

    fn odd(&self, key: &str) -> Error {
        Error::invalid(&self.path, format!("{key} has an unexpected form"))
            .remedy("Correct it. Nothing was changed")
    }

    /// The program of our hook for `event`, if `settings` have one.
    pub fn hook_in(settings: &Value, event: &str) -> Option<String> {
        let groups = settings["hooks"][event].as_array()?;
        let mut entries = groups.iter().filter_map(|group| group["hooks"].as_array()).flatten();
        entries.find_map(|entry| program_if_ours("hook", entry))
    }

    /// The program that the status line runs, if this file's status line is ours.
    pub fn own_status_line(&self) -> Option<String> {
        program_if_ours("statusline", &self.value()["statusLine"])
    }

    /// The command of this file's status line, unless that status line is ours.
    pub fn foreign_status_line(&self) -> Option<String> {
        let command = self.value()["statusLine"]["command"].as_str()?.to_owned();
        (self.own_status_line().is_none() && !command.trim().is_empty()).then_some(command)
    }

    pub fn add_hooks(&self, program: &str) -> Result<()> {
        let hooks = self.top.object_value_or_create("hooks").ok_or_else(|| self.odd("hooks"))?;
        for (event, timeout) in EVENTS {
            let groups = hooks
                .array_value_or_create(event)
                .ok_or_else(|| self.odd(&format!("hooks.{event}")))?;
            let entry = [
                ("type", "command".into()),
                ("command", command_line(program, "hook").into()),
                ("timeout", timeout.into()),
            ];
            groups.append(object([("hooks", CstInputValue::Array(vec![object(entry)]))]));
        }
        Ok(())
    }

    /// Sets the status line to ours. Ours chains the status line that this file has or, if it has
    /// none, the one in the file `beneath`.
    pub fn add_status_line(&self, program: &str, beneath: Option<&Path>) -> Result<()> {
        let theirs =
            self.foreign_status_line().map(|command| format!("{AFTER}{}", shell_word(&command)));
        let of_file = beneath
            .map(|path| format!("statusline --after-file {}", shell_word(&path.to_string_lossy())));
        let is_alone = theirs.is_none() && of_file.is_none();
        let command = command_line(program, &theirs.or(of_file).unwrap_or("statusline".into()));
        if self
            .top
            .get("statusLine")
            .is_some_and(|line| line.value().is_some_and(|value| value.as_null_keyword().is_some()))
        {
            self.top.get("statusLine").into_iter().for_each(|line| line.remove());
        }
        let line =
            self.top.object_value_or_create("statusLine").ok_or_else(|| self.odd("statusLine"))?;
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

    /// Removes our hooks and any containers that this leaves empty, and restores the status line
    /// that ours chains.
    pub fn remove_ours(&self) {
        let hooks = self.top.object_value("hooks");
        let is_ours = |entry: &CstNode| {
            entry.to_serde_value().is_some_and(|entry| program_if_ours("hook", &entry).is_some())
        };
        for event in hooks.iter().flat_map(CstObject::properties) {
            for group in event.array_value().iter().flat_map(|groups| groups.elements()) {
                let entries = group.as_object().and_then(|group| group.array_value("hooks"));
                let (own, theirs): (Vec<_>, Vec<_>) =
                    entries.iter().flat_map(|all| all.elements()).partition(is_ours);
                if !theirs.is_empty() || own.is_empty() {
                    own.into_iter().for_each(CstNode::remove);
                } else if event.array_value().is_some_and(|groups| groups.elements().len() > 1) {
                    group.remove();
                } else if hooks.as_ref().is_some_and(|hooks| hooks.properties().len() > 1) {
                    event.clone().remove();
                } else {
                    self.top.get("hooks").into_iter().for_each(|hooks| hooks.remove());
                }
            }
        }
        let Some(line) = self.top.get("statusLine").filter(|_| self.own_status_line().is_some())
        else {
            return;
        };
        let value = self.value();
        let chained = value["statusLine"]["command"]
            .as_str()
            .and_then(|command| ours(command)?.1.strip_prefix(AFTER));
        match chained.zip(line.object_value().and_then(|line| line.get("command"))) {
            Some((theirs, command)) => command.set_value(first_word(theirs).0.into()),
            None => line.remove(),
        }
        // Repeat, because the restored status line may belong to another copy of session-warden.
        self.remove_ours();
    }
}

fn object<const N: usize>(fields: [(&str, CstInputValue); N]) -> CstInputValue {
    CstInputValue::Object(fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}
