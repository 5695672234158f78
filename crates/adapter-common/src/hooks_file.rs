//! Edits our hooks in a tool's JSON settings, and leaves everything else in the file unchanged.
//! Claude Code, Codex and Gemini CLI all list their hooks in the same shape.

use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::Value;
use warden_core::{Env, Error, Result};
use warden_host::{files, find_program};

/// The name of our program.
pub const PROGRAM: &str = "session-warden";

/// The hooks that we install in one tool.
#[derive(Clone, Copy)]
pub struct HookSet {
    /// The subcommand of session-warden that the hooks run.
    pub subcommand: &'static str,
    /// The events that the hook is registered for, each with its timeout in the tool's unit.
    pub events: &'static [(&'static str, u64)],
    /// Whether the tool accepts comments in the file. Otherwise it ignores a file that is not
    /// strict JSON, so hooks in one would never run.
    pub allows_comments: bool,
    /// Whether the tool's trust in a hook depends on its position in the list. If so, we never
    /// move a person's hooks.
    pub trusts_by_position: bool,
    /// Adds the further fields that our entry for an event needs.
    pub more_fields: fn(&str) -> Vec<(&'static str, u64)>,
    /// Removes our entries other than hooks from a file.
    pub remove_more: fn(&HooksFile),
}

/// A shell comment that marks a command as ours when the executable is not named `session-warden`.
const TAG: &str = " # session-warden";

/// Splits a shell `command` that we wrote into its first word, unquoted, and the rest.
pub fn first_word(command: &str) -> (String, &str) {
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
pub fn ours(command: &str) -> Option<(String, &str)> {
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
pub fn command_line(program: &str, arguments: &str) -> String {
    let tag = if Path::new(&first_word(program).0).ends_with(PROGRAM) { "" } else { TAG };
    format!("{program} {arguments}{tag}")
}

/// If the command in the settings `entry` runs this `subcommand` of session-warden, returns the
/// program.
pub fn program_if_ours(subcommand: &str, entry: &Value) -> Option<String> {
    let (program, rest) = ours(entry["command"].as_str()?)?;
    (rest.split(' ').next() == Some(subcommand)).then_some(program)
}

/// A parsed settings file that can be edited without losing its formatting. A missing file is
/// treated as empty.
pub struct HooksFile {
    /// The object that the file holds.
    pub top: CstObject,
    hooks: HookSet,
    path: PathBuf,
    mark: &'static str,
    root: CstRootNode,
}

impl HookSet {
    /// Reads the settings file at `path`.
    pub fn read(self, path: &Path) -> Result<HooksFile> {
        self.parse(path, files::read(path)?.as_deref())
    }

    /// Parses `bytes`, the content of the settings file at `path`.
    pub fn parse(self, path: &Path, bytes: Option<&[u8]>) -> Result<HooksFile> {
        let text = files::as_text(path, bytes.unwrap_or_default())?;
        let (mark, json) =
            text.strip_prefix('\u{feff}').map_or(("", text), |json| ("\u{feff}", json));
        let json = if json.trim().is_empty() { "{}\n" } else { json };
        let fault = |cause: &dyn std::fmt::Display| {
            Error::invalid(path, format!("it is not valid JSON: {cause}"))
                .remedy("Correct it. Nothing was changed")
        };
        if !self.allows_comments {
            serde_json::from_str::<serde::de::IgnoredAny>(json).map_err(|error| fault(&error))?;
        }
        let root =
            CstRootNode::parse(json, &ParseOptions::default()).map_err(|error| fault(&error))?;
        let top = root.object_value().ok_or_else(|| fault(&"it is not a JSON object"))?;
        Ok(HooksFile { top, hooks: self, path: path.into(), mark, root })
    }

    /// Finds our hook for `event` in `settings`. Returns its program, and the positions of its
    /// group and of its entry in that group.
    pub fn find(&self, settings: &Value, event: &str) -> Option<(String, usize, usize)> {
        let groups = settings["hooks"][event].as_array()?;
        groups.iter().enumerate().find_map(|(group_at, group)| {
            let mut entries = group["hooks"].as_array()?.iter().enumerate();
            entries.find_map(|(at, entry)| {
                Some((program_if_ours(self.subcommand, entry)?, group_at, at))
            })
        })
    }
}

impl HooksFile {
    /// The file's content, with the edits.
    pub fn bytes(&self) -> Vec<u8> {
        format!("{}{}", self.mark, self.root).into_bytes()
    }

    /// The file's value, with the edits.
    pub fn value(&self) -> Value {
        self.root.to_serde_value().unwrap_or_default()
    }

    /// The error for a `key` whose value has the wrong type.
    pub fn odd(&self, key: &str) -> Error {
        Error::invalid(&self.path, format!("{key} has an unexpected form"))
            .remedy("Correct it. Nothing was changed")
    }

    /// Adds our hooks, which run `program`, after the person's own. A hook of ours that is already
    /// there is replaced where it is.
    pub fn add_hooks(&self, program: &str) -> Result<()> {
        let before = self.value();
        let hooks = self.top.object_value_or_create("hooks").ok_or_else(|| self.odd("hooks"))?;
        for (event, timeout) in self.hooks.events {
            let groups = hooks
                .array_value_or_create(event)
                .ok_or_else(|| self.odd(&format!("hooks.{event}")))?;
            let fields = [
                ("type", "command".into()),
                ("command", command_line(program, self.hooks.subcommand).into()),
                ("timeout", (*timeout).into()),
            ];
            let more =
                (self.hooks.more_fields)(event).into_iter().map(|(key, value)| (key, value.into()));
            let entry = object(fields.into_iter().chain(more));
            let old = self.hooks.find(&before, event).and_then(|(_, group, at)| {
                let entries = groups.elements().get(group)?.as_object()?.array_value("hooks")?;
                entries.elements().get(at)?.as_object()
            });
            match old {
                Some(old) => drop(old.replace_with(entry)),
                None => drop(groups.append(object([("hooks", CstInputValue::Array(vec![entry]))]))),
            }
        }
        Ok(())
    }

    /// Removes our entries, and any containers that this leaves empty.
    pub fn remove_ours(&self) {
        let hooks = self.top.object_value("hooks");
        let is_ours = |entry: &CstNode| {
            entry
                .to_serde_value()
                .is_some_and(|entry| program_if_ours(self.hooks.subcommand, &entry).is_some())
        };
        for event in hooks.iter().flat_map(CstObject::properties) {
            let groups = || event.array_value().map(|groups| groups.elements()).unwrap_or_default();
            let count = groups().len();
            for (at, group) in groups().into_iter().enumerate() {
                let entries = group.as_object().and_then(|group| group.array_value("hooks"));
                let (own, theirs): (Vec<_>, Vec<_>) =
                    entries.iter().flat_map(|all| all.elements()).partition(is_ours);
                let keeps_later_positions = self.hooks.trusts_by_position && at + 1 < count;
                if !theirs.is_empty() || own.is_empty() || keeps_later_positions {
                    own.into_iter().for_each(CstNode::remove);
                } else if groups().len() > 1 {
                    group.remove();
                } else if hooks.as_ref().is_some_and(|hooks| hooks.properties().len() > 1) {
                    event.clone().remove();
                } else {
                    self.top.get("hooks").into_iter().for_each(|hooks| hooks.remove());
                }
            }
        }
        (self.hooks.remove_more)(self);
    }
}

fn object<'a>(fields: impl IntoIterator<Item = (&'a str, CstInputValue)>) -> CstInputValue {
    CstInputValue::Object(fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}

/// Whether `program`, which a hook names, can be run.
pub fn can_run(env: &Env, program: &str) -> bool {
    Path::new(program).is_file() || find_program(program, env).is_some()
}
