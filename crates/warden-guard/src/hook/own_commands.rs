//! Approves session-warden's own `note` and `seal` commands, so that they do not stop an unattended
//! session at a permission prompt.

use warden_burn::wall::Mode;
use warden_core::text::shell_word;
use warden_core::{HookReply, ToolUse};

use super::Hook;
use crate::PROGRAM;

/// The options of `note` and `seal` that are approved automatically. They change nothing but the
/// session's own handoff.
const OPTIONS: [&str; 4] = ["--next", "--objective", "--done", "--reason"];

/// Splits `arguments` into words as a shell would. Returns `None` if the shell would expand or
/// redirect anything, or run more than one program.
fn plain_words(arguments: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut quote = None;
    let mut chars = arguments.chars();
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

fn only_saves_state(arguments: &str) -> bool {
    let is_known = |pair: &[String]| pair.len() == 2 && OPTIONS.contains(&pair[0].as_str());
    plain_words(arguments).is_some_and(|words| words.chunks(2).all(is_known))
}

impl Hook<'_> {
    /// The rest of `command` after `session-warden note` or `session-warden seal`, if it starts
    /// with one of those. The program must be spelled as its name on `PATH` or as this executable's
    /// path. The shell could resolve any other path differently than we do, possibly to a file in
    /// the project.
    fn own_arguments<'c>(&self, command: &'c str) -> Option<&'c str> {
        // This cheap test saves searching `PATH` for most commands.
        [" note", " seal"].iter().any(|word| command.contains(word)).then_some(())?;
        let on_path = warden_host::find_program(PROGRAM, &self.guard.env)
            .filter(|path| path.is_absolute())
            .map(|_| PROGRAM.to_owned());
        let own = std::env::current_exe()
            .ok()
            .map(|path| shell_word(&path.to_string_lossy()).into_owned());
        let rest = on_path
            .into_iter()
            .chain(own)
            .find_map(|program| command.trim().strip_prefix(&program))?;
        let arguments = rest.strip_prefix(" note").or_else(|| rest.strip_prefix(" seal"))?;
        (arguments.is_empty() || arguments.starts_with([' ', ';'])).then_some(arguments)
    }

    /// Whether the tool call runs `note` or `seal`, with any options, and nothing else.
    pub(super) fn runs_own_command_alone(&self, tool: &ToolUse) -> bool {
        let ToolUse::Shell { command, .. } = tool else { return false };
        self.own_arguments(command).and_then(plain_words).is_some()
    }

    /// Answers a tool call that runs `note` or `seal`. A call that only saves state is allowed.
    /// Near a limit, a call that would wait for permission is refused once, with advice on how to
    /// rewrite it.
    pub(super) fn before_own_command(&self, tool: &ToolUse) -> Option<HookReply> {
        let ToolUse::Shell { command, leaves_sandbox, asks_permission } = tool else { return None };
        if only_saves_state(self.own_arguments(command)?) {
            // Only the person may allow a command to leave the sandbox.
            return (!leaves_sandbox).then_some(HookReply::AllowTool);
        }
        let is_landing = || self.guard.limit_status_of(&self.record).mode() >= Mode::Land;
        (*asks_permission && is_landing() && self.record.once("retyped")).then(|| {
            HookReply::DenyTool(format!(
                "This form would wait for the person's permission. Run each command alone, with its \
                 text in single quotes:\n{}\n{} seal",
                self.note_command(),
                self.guard.program()
            ))
        })
    }
}
