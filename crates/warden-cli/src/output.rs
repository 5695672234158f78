//! Terminal output and prompts. Results go to stdout, and everything else to stderr.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use serde_json::Value;
use warden_app::find::AgentError;
use warden_core::policy::Level;
use warden_core::text::{one_line, printable};
use warden_core::{Check, Result, Status};
use warden_views::table::{Table, wrapped};

pub const BOLD: Style = Style::new().bold();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();

pub fn style_of(level: Level) -> Style {
    match level {
        Level::Green => GREEN,
        Level::Yellow => YELLOW,
        Level::Red => RED,
    }
}

/// The result of a command that has printed its own output.
pub type Done = Result<(), Failure>;

/// The reason why a command ends with an error or with a non-zero exit code.
pub enum Failure {
    Error(warden_core::Error),
    /// The command cannot act now but may succeed later. The exit code is 2.
    NotNow(String),
    /// Exit with this code, after printing the message unless it is empty.
    Exit(u8, String),
    Output(io::Error),
}

impl From<warden_core::Error> for Failure {
    fn from(error: warden_core::Error) -> Self {
        Self::Error(error)
    }
}

impl From<AgentError> for Failure {
    fn from(error: AgentError) -> Self {
        match error {
            AgentError::Unknown(why) | AgentError::Several(why) => Self::Exit(2, why),
            AgentError::Failed(error) => Self::Error(error),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

impl Failure {
    pub fn report(self) -> ExitCode {
        let (message, code) = match self {
            Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                return ExitCode::SUCCESS;
            }
            Self::Output(error) => (error.to_string(), 1),
            Self::Error(error) => (error.to_string(), 1),
            Self::NotNow(why) => (why, 2),
            Self::Exit(code, why) => (why, code),
        };
        if !message.is_empty() {
            warn(&message);
        }
        ExitCode::from(code)
    }
}

pub fn warn(message: &str) {
    let _ = writeln!(io::stderr(), "session-warden: {}", printable(message));
}

/// Prints all errors but the last as warnings, and returns the last, if any, as the failure.
pub fn fail_with_last(mut faults: Vec<warden_core::Error>) -> Done {
    let last = faults.pop();
    faults.iter().for_each(|fault| warn(&fault.to_string()));
    last.map_or(Ok(()), |fault| Err(fault.into()))
}

/// Prints a line to stdout. The text may be untrusted, so its control characters are replaced.
pub fn say(text: &str) -> Done {
    say_in(Style::new(), text)
}

pub fn say_in(style: Style, text: &str) -> Done {
    Ok(writeln!(anstream::stdout(), "{style}{}{style:#}", printable(text))?)
}

/// Like `say_in`, but breaks the text between words so that it fits the terminal.
pub fn say_wrapped(style: Style, text: &str) -> Done {
    wrapped(&printable(text), "", terminal_width()).iter().try_for_each(|line| say_in(style, line))
}

pub fn say_json(value: &Value) -> Done {
    // Stdout is line-buffered, so without this buffer every few lines would cost a system call.
    let mut out = io::BufWriter::with_capacity(64 << 10, io::stdout());
    writeln!(out, "{value:#}")?;
    Ok(out.flush()?)
}

pub fn say_table(table: &Table) -> Done {
    table.lines().iter().try_for_each(|(style, line)| say_in(*style, line))
}

/// Prints the changes that were made, or in a dry run those that would be made.
pub fn say_changes(changes: &[String], dry_run: bool) -> Done {
    if changes.is_empty() {
        return say("Nothing needed changing.");
    }
    let verb = if dry_run { "would" } else { "done" };
    changes.iter().try_for_each(|change| say(&format!("{verb}: {change}")))
}

pub fn say_checks(checks: &[Check]) -> Done {
    for Check { name, status, finding, fix, .. } in checks {
        let (tag, style) = match status {
            Status::Ok => ("[ok]", GREEN),
            Status::Warn => ("[warn]", YELLOW),
            _ => ("[FAIL]", RED),
        };
        say_in(style, &format!("{tag:6} {name}: {}", one_line(finding, 1000)))?;
        fix.iter().try_for_each(|fix| say(&format!("       fix: {fix}")))?;
    }
    Ok(())
}

/// Whether stdout is a terminal. Routine commands stay silent otherwise, because cron emails any
/// output.
pub fn stdout_is_terminal() -> bool {
    io::stdout().is_terminal()
}

/// Asks a yes-or-no question, and returns the answer, or `None` if stdin is not a terminal.
pub fn ask(question: &str) -> io::Result<Option<bool>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    write!(io::stderr(), "{} [y/N] ", printable(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")))
}

/// Waits until the person has read the screen. It does not wait in a script or a pipe.
pub fn wait_for_enter() -> io::Result<()> {
    if io::stdin().is_terminal() && stdout_is_terminal() {
        write!(io::stderr(), "\nPress Enter to go on. ")?;
        io::stdin().read_line(&mut String::new())?;
    }
    Ok(())
}

/// Lists `changes` and asks for confirmation. It fails if the user declines, and succeeds without
/// asking if there are no changes or stdin is not a terminal.
pub fn confirm(changes: &[String]) -> Done {
    let listed: String = changes.iter().map(|change| format!("  {change}\n")).collect();
    match changes.first().map(|_| ask(&format!("This will:\n{listed}Go ahead?"))).transpose()? {
        Some(Some(false)) => Err(Failure::Exit(1, "nothing was changed".into())),
        _ => Ok(()),
    }
}

/// The width to fit output into: `COLUMNS` if that is set, or else the width of stdout's terminal.
pub fn terminal_width() -> Option<usize> {
    let given = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measured = || Some(rustix::termios::tcgetwinsize(io::stdout()).ok()?.ws_col.into());
    given.or_else(measured).filter(|width| *width > 0)
}
