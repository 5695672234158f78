//! Our own `note` and `seal`, which must not stop an unattended session at a permission prompt.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use warden_burn::wall::Mode;

use super::Hook;
use crate::PROGRAM;
use crate::install::first_word;

/// These change nothing but the session's own handoff.
const OPTIONS: [&str; 3] = ["--next", "--objective", "--reason"];

/// The words of `command`, if a shell would run one program for it and expand or redirect nothing.
fn plain_words(command: &str) -> Option<Vec<String>> {
    let (mut words, mut word) = (Vec::new(), None::<String>);
    let (mut quote, mut chars) = (None, command.trim().chars());
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), c) if open == c => quote = None,
            (Some('\''), c) => word.get_or_insert_default().push(c),
            (_, '\\') => word.get_or_insert_default().push(chars.next()?),
            (_, '$' | '`') => return None,
            (None, '\'' | '"') => (quote, _) = (Some(c), word.get_or_insert_default()),
            (None, ' ' | '\t') => words.extend(word.take()),
            (None, c) if !c.is_alphanumeric() && !"-_./=:,+@%".contains(c) => return None,
            (_, c) => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

impl Hook<'_> {
    /// A project can hold a program of its own with our name.
    fn is_this_program(&self, word: &str) -> bool {
        let found = match word {
            PROGRAM => warden_host::find_program(PROGRAM, &self.guard.env),
            path => Some(PathBuf::from(path)),
        };
        let real = |path: &Path| path.canonicalize().ok().filter(|_| path.is_absolute());
        let own = std::env::current_exe().ok().as_deref().and_then(real);
        own.is_some() && found.as_deref().and_then(real) == own
    }

    fn only_saves_state(&self, command: &str) -> bool {
        let words = plain_words(command).unwrap_or_default();
        let [program, _, options @ ..] = &words[..] else { return false };
        let is_known = |pair: &[String]| pair.len() == 2 && OPTIONS.contains(&pair[0].as_str());
        options.chunks(2).all(is_known) && self.is_this_program(program)
    }

    /// The answer to a tool call that runs `note` or `seal`, if it needs one.
    pub(super) fn before_own_command(&self) -> Option<Value> {
        let text = self
            .payload
            .tool_input
            .filter(|_| self.payload.tool_name.as_deref() == Some("Bash"))?;
        let input = [" note", " seal"]
            .iter()
            .any(|word| text.get().contains(word))
            .then(|| self.input())??;
        let command = input["command"].as_str()?;
        let (program, rest) = first_word(command.trim());
        matches!(rest.split(' ').next(), Some("note" | "seal")).then_some(())?;
        if self.only_saves_state(command) {
            // Leaving the sandbox is for the person to allow.
            let allow = || self.specific(json!({"permissionDecision": "allow"}));
            return (input["dangerouslyDisableSandbox"] != true).then(allow);
        }
        let would_ask = self.payload.permission_mode.as_deref() != Some("bypassPermissions");
        let is_landing = || self.guard.picture_of(&self.record).mode() >= Mode::Land;
        (would_ask && self.is_this_program(&program) && is_landing() && self.record.once("retyped")).then(|| {
            self.deny(&format!(
                "This form would wait for the person's permission. Run each command alone, with its \
                 text in single quotes:\n{}\n{} seal",
                self.note_command(),
                self.guard.program()
            ))
        })
    }
}
