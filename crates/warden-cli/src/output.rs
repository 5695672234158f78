//! Results to stdout, and everything else to stderr.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use serde_json::Value;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
use warden_core::policy::Level;
use warden_core::text::{one_line, printable};
use warden_core::{Check, Status};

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

pub type Done = Result<(), Failure>;

/// Why a command did not do its job.
pub enum Failure {
    Error(warden_core::Error),
    /// It may work later.
    NotNow(String),
    /// The exit code is part of the answer. The text may be empty.
    Exit(u8, String),
    Output(io::Error),
}

impl From<warden_core::Error> for Failure {
    fn from(error: warden_core::Error) -> Self {
        Self::Error(error)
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

/// Tells of each fault, and fails with the last.
pub fn last_of(mut faults: Vec<warden_core::Error>) -> Done {
    let last = faults.pop();
    faults.iter().for_each(|fault| warn(&fault.to_string()));
    last.map_or(Ok(()), |fault| Err(fault.into()))
}

/// Prints a line of text that may have come from outside.
pub fn say(text: &str) -> Done {
    say_in(Style::new(), text)
}

pub fn say_in(style: Style, text: &str) -> Done {
    Ok(writeln!(anstream::stdout(), "{style}{}{style:#}", printable(text))?)
}

pub fn say_json(value: &Value) -> Done {
    // Or else each few lines would be a write of their own.
    let mut out = io::BufWriter::with_capacity(64 << 10, io::stdout());
    writeln!(out, "{value:#}")?;
    Ok(out.flush()?)
}

/// Prints the changes that were made, or would be.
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

/// Under cron, anything on stdout becomes an email.
pub fn is_watched() -> bool {
    io::stdout().is_terminal()
}

/// The answer to a question of yes or no, or `None` if there is nobody to ask.
pub fn ask(question: &str) -> io::Result<Option<bool>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    write!(io::stderr(), "{} [y/N] ", printable(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")))
}

/// Shows `changes` to the person at the terminal, if there is one, and fails unless they agree.
pub fn confirm(changes: &[String]) -> Done {
    let listed: String = changes.iter().map(|change| format!("  {change}\n")).collect();
    match changes.first().map(|_| ask(&format!("This will:\n{listed}Go ahead?"))).transpose()? {
        Some(Some(false)) => Err(Failure::Exit(1, "nothing was changed".into())),
        _ => Ok(()),
    }
}

/// `COLUMNS`, or else the width of the terminal that the results go to.
fn terminal_width() -> Option<usize> {
    let given = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measured = || Some(rustix::termios::tcgetwinsize(io::stdout()).ok()?.ws_col.into());
    given.or_else(measured).filter(|width| *width > 0)
}

/// Shortens `cell` to `width`. The end of a path or a name tells more than its start.
fn keep_the_end(cell: &mut String, width: usize) {
    if cell.width() > width {
        let mut used = "…".width();
        let fits = |letter: &char| {
            used += letter.width().unwrap_or(0);
            used <= width
        };
        let kept: usize = cell.chars().rev().take_while(fits).map(char::len_utf8).sum();
        cell.replace_range(..cell.len() - kept, "…");
    }
}

const NARROWEST_COLUMN: usize = 10;

/// Columns that line up. A heading that starts with a space aligns its column to the right.
pub struct Table(Vec<(Style, Vec<String>)>);

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        Self(vec![(BOLD, headings.iter().map(|heading| (*heading).to_owned()).collect())])
    }

    pub fn row(&mut self, style: Style, cells: &[&str]) {
        self.0.push((style, cells.iter().map(|cell| one_line(cell, 400)).collect()));
    }

    fn width(&self, column: usize) -> usize {
        self.0.iter().map(|(_, cells)| cells[column].trim().width()).max().unwrap_or(0)
    }

    /// Takes out the columns with these `headings`.
    pub fn remove(&mut self, headings: &[&str]) {
        while let Some(column) = self.0[0].1.iter().position(|own| headings.contains(&own.as_str()))
        {
            self.0.iter_mut().for_each(|(_, cells)| drop(cells.remove(column)));
        }
    }

    /// Makes it as narrow as the terminal, if there is one. Sets of columns `give_way` in their
    /// order, and then the widest column loses the start of its cells.
    pub fn fit(&mut self, give_way: &[&[&str]]) {
        let Some(room) = terminal_width() else { return };
        let columns = |table: &Self| 0..table.0[0].1.len();
        let excess = |table: &Self| {
            columns(table)
                .map(|column| table.width(column) + 2)
                .sum::<usize>()
                .saturating_sub(room + 2)
        };
        for headings in give_way {
            if excess(self) > 0 {
                self.remove(headings);
            }
        }
        for _ in 0..excess(self) {
            let widest = columns(self).max_by_key(|column| self.width(*column)).unwrap_or(0);
            let width = self.width(widest).saturating_sub(1).max(NARROWEST_COLUMN);
            self.0.iter_mut().for_each(|(_, cells)| keep_the_end(&mut cells[widest], width));
        }
    }

    pub fn print(&self) -> Done {
        let columns: Vec<_> = self.0[0]
            .1
            .iter()
            .enumerate()
            .map(|(at, heading)| (self.width(at), heading.starts_with(' ')))
            .collect();
        self.0.iter().try_for_each(|(style, cells)| {
            let padded = cells.iter().map(|cell| cell.trim()).zip(&columns).map(
                |(cell, (width, to_the_right))| {
                    let padding = " ".repeat(width - cell.width());
                    if *to_the_right {
                        format!("{padding}{cell}  ")
                    } else {
                        format!("{cell}{padding}  ")
                    }
                },
            );
            say_in(*style, padded.collect::<String>().trim_end())
        })
    }
}

/// An instant in the machine's time zone, with its offset.
pub fn local_time(at: warden_core::Timestamp) -> String {
    at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}
