//! Types into the tmux pane of a session. Keys sent at the wrong moment would be added to a
//! person's draft or would approve a tool call, so the screen is checked before typing and before
//! pressing Enter.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use warden_core::{Env, Error, ErrorKind, Result};
use warden_host::process::{Process, ProcessTable};
use warden_host::{Command, find_program};

const DEADLINE: Duration = Duration::from_secs(5);
/// The wait before each look at the screen after a paste. An Enter that follows a paste immediately
/// is treated as part of the paste.
const PAUSE: Duration = Duration::from_millis(500);
/// The characters at the start of Claude Code's input box.
const PROMPT: &str = "❯\u{a0}";

/// A tmux pane that a Claude Code process runs in. Its methods block.
#[derive(Clone, Debug)]
pub struct Pane {
    pid: u32,
    socket: PathBuf,
    id: String,
    env: Env,
}

fn busy(why: &str) -> Error {
    Error::new(ErrorKind::Busy, why)
}

impl Pane {
    /// The pane that the process `pid` was started in, or `None` if it was not started in tmux.
    pub(crate) fn of(pid: u32, processes: &dyn ProcessTable, env: &Env) -> Option<Self> {
        Self::of_all(&[pid], processes, env).pop()
    }

    /// The panes that the processes `pids` were started in.
    fn of_all(pids: &[u32], processes: &dyn ProcessTable, env: &Env) -> Vec<Self> {
        let all =
            (!pids.is_empty()).then(|| processes.find(&["claude", "node"], &["TMUX", "TMUX_PANE"]));
        let pane = |process: Process| {
            let pid = Some(process.identity.pid).filter(|pid| pids.contains(pid))?;
            let socket = process.env.get("TMUX")?.rsplitn(3, ',').last()?.into();
            Some(Self {
                pid,
                socket,
                id: process.env.get("TMUX_PANE")?.to_owned(),
                env: env.clone(),
            })
        };
        all.flatten().into_iter().flatten().filter_map(pane).collect()
    }

    fn run(&self, program: &str, arguments: &[&str], input: &str) -> Result<String> {
        let missing = || Error::new(ErrorKind::NotFound, format!("{program} is not on PATH"));
        let path = find_program(program, &self.env).ok_or_else(missing)?;
        let command = Command::new(&path, &self.env).args(arguments).input(input);
        Ok(command.run_blocking(DEADLINE)?.succeeded(program)?.stdout)
    }

    fn tmux(&self, arguments: &[&str], input: &str) -> Result<String> {
        self.run(
            "tmux",
            &[&["-u", "-S", &self.socket.to_string_lossy()], arguments].concat(),
            input,
        )
    }

    fn show(&self, format: &str) -> Result<String> {
        Ok(self.tmux(&["display-message", "-p", "-t", &self.id, format], "")?.trim_end().to_owned())
    }

    /// The name of the pane's tmux session, if no client is attached to it and Claude Code is in
    /// the pane's foreground.
    pub fn detached_session(&self) -> Result<Option<String>> {
        let shown = self.show(
            "#{session_attached}#{session_group_attached}#{window_active_clients} #{session_name}",
        )?;
        let found =
            shown.split_once(' ').filter(|(clients, _)| clients.bytes().all(|digit| digit == b'0'));
        Ok(found.filter(|_| self.is_in_foreground()).map(|(_, name)| name.to_owned()))
    }

    /// Whether Claude Code is the pane's foreground process. If it is suspended or runs inside an
    /// editor, keys would go to the shell or the editor instead.
    fn is_in_foreground(&self) -> bool {
        let own = self
            .run("ps", &["-o", "tty=,stat=", "-p", &self.pid.to_string()], "")
            .unwrap_or_default();
        match (&own.split_whitespace().collect::<Vec<_>>()[..], self.show("#{pane_tty}")) {
            ([terminal, state], Ok(pane)) => {
                pane.strip_prefix("/dev/") == Some(terminal)
                    && state.contains('+')
                    && !state.starts_with('T')
            }
            _ => false,
        }
    }

    /// The text in the input box, without whitespace. Returns `None` if keys would not go to the
    /// input box.
    fn typed(&self) -> Result<Option<String>> {
        let is_plain = self.show("#{pane_in_mode}#{pane_synchronized}#{pane_input_off}")? == "000";
        let screen = self.tmux(&["capture-pane", "-p", "-e", "-t", &self.id], "")?;
        Ok(typed_in(&screen).filter(|_| is_plain && self.is_in_foreground()))
    }

    /// Whether the pane shows an empty input box and no dialog.
    pub(crate) fn is_clear(&self) -> Result<bool> {
        Ok(self.typed()?.is_some_and(|typed| typed.is_empty()) && self.show("#{cursor_x}")? == "2")
    }

    /// Pastes `text` and presses Enter, if the pane is clear and `may_submit` still returns true
    /// just before the Enter. If it cannot submit after pasting, it tries to erase the pasted text.
    pub(crate) fn submit(&self, text: &str, may_submit: impl Fn() -> bool) -> Result<()> {
        if !self.is_clear()? {
            return Err(busy("its pane has a draft or a dialog"));
        }
        let buffer = format!("session-warden-{}", self.pid);
        let text = warden_core::text::printable(text);
        self.tmux(&["load-buffer", "-b", &buffer, "-"], &text)?;
        self.tmux(&["paste-buffer", "-p", "-d", "-b", &buffer, "-t", &self.id], "")?;
        let wanted = text.split_whitespace().collect::<String>();
        let mut typed = None;
        for _look in 0..6 {
            std::thread::sleep(PAUSE);
            typed = self.typed()?;
            if typed.as_ref().is_none_or(|typed| !wanted.starts_with(typed) || *typed == wanted) {
                break;
            }
        }
        let is_folded = |typed: &str| {
            typed.starts_with("[Pastedtext") && typed.find(']') == Some(typed.len() - 1)
        };
        let press = |key: &str, times: usize| {
            self.tmux(&["send-keys", "-N", &times.to_string(), "-t", &self.id, key], "").map(drop)
        };
        let length = text.chars().count();
        match typed {
            Some(typed) if (typed == wanted || is_folded(&typed)) && may_submit() => {
                return press("Enter", 1);
            }
            Some(typed) if typed.ends_with(&wanted) => press("BSpace", length)?,
            // The person has typed after our text. Delete our text, or it would run as a command
            // when they press Enter.
            Some(typed) if typed.starts_with(&wanted) && !text.contains('\n') => press("Home", 1)
                .and_then(|()| press("DC", length))
                .and_then(|()| press("End", 1))?,
            _ => {}
        }
        Err(busy("someone began to use its pane"))
    }
}

/// Where tmux shows each of the processes `pids`, as `session:window.pane`. Each tmux server is asked
/// once.
pub fn pane_addresses(
    pids: &[u32],
    processes: &dyn ProcessTable,
    env: &Env,
) -> HashMap<u32, String> {
    let mut lists = HashMap::new();
    let address = |pane: Pane| {
        let list = lists.entry(pane.socket.clone()).or_insert_with(|| {
            pane.tmux(&["list-panes", "-a", "-F", "#{pane_id} #S:#I.#P"], "").unwrap_or_default()
        });
        let address =
            list.lines().find_map(|line| line.strip_prefix(&pane.id)?.strip_prefix(' '))?;
        Some((pane.pid, address.to_owned()))
    };
    Pane::of_all(pids, processes, env).into_iter().filter_map(address).collect()
}

/// Extracts the text in the input box, without whitespace, from a `screen` captured with escape
/// sequences. The box is the area between the last two horizontal rules.
fn typed_in(screen: &str) -> Option<String> {
    let text = without_hints(screen);
    let lines: Vec<_> = text.lines().collect();
    let is_rule = |line: &&str| line.starts_with("──");
    let end = lines.iter().rposition(is_rule)?;
    let inside = lines[lines[..end].iter().rposition(is_rule)? + 1..end].join("\n");
    let typed = inside.strip_prefix(PROMPT)?;
    // A box that holds only empty lines also counts as a draft.
    let is_blank = typed.trim().is_empty() && typed.contains('\n');
    Some(if is_blank { "\n".into() } else { typed.split_whitespace().collect() })
}

/// Strips the escape sequences from `screen`, and removes the suggestion that Claude Code shows in
/// an empty input box. A suggestion is faint, except for its first letter, which is under the
/// cursor.
fn without_hints(screen: &str) -> String {
    let mut text = String::new();
    let mut is_faint = false;
    let mut is_inverse = false;
    let mut under_cursor = None;
    for (at, piece) in screen.split('\x1b').enumerate() {
        let (codes, shown) = piece
            .strip_prefix('[')
            .and_then(|rest| rest.split_once('m'))
            .filter(|_| at > 0)
            .unwrap_or(("x", piece));
        for code in codes.split(';').take_while(|code| !matches!(*code, "38" | "48")) {
            match code {
                "" | "0" => (is_faint, is_inverse) = (false, false),
                "2" | "22" => is_faint = code == "2",
                "7" | "27" => is_inverse = code == "7",
                _ => {}
            }
        }
        for c in shown.chars() {
            let is_hint = is_faint && c != '\n' && c != '─' && !PROMPT.contains(c);
            if let Some(start) = under_cursor.take().filter(|_| is_hint) {
                text.truncate(start);
            }
            under_cursor = (is_inverse && !is_hint).then_some(text.len());
            text.extend((!is_hint).then_some(c));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_is_told_from_an_empty_box_a_suggestion_and_a_dialog() {
        let rule = "\x1b[0m\x1b[38;5;2m────────\n";
        let boxed = |inside: &str| {
            format!("❯ an earlier prompt\n{rule}\x1b[39m❯\u{a0}{inside}\n{rule}  status\n")
        };
        for (screen, typed) in [
            (boxed("\x1b[7m"), Some("")),
            (boxed("\x1b[7mT\x1b[0;2mry \"fix lint\""), Some("")),
            (boxed("\x1b[7mh\x1b[0malf a thought"), Some("halfathought")),
            (boxed("\x1b[7mx\x1b[0m"), Some("x")),
            (boxed("\x1b[38;5;153m/clear\x1b[7m\x1b[39m "), Some("/clear")),
            (boxed("\n  "), Some("\n")),
            (boxed("\n  second line"), Some("secondline")),
            (format!("{}{rule} Do you want to proceed?\n ❯ 1. Yes\n", boxed("")), None),
            (format!("{rule}! ls\n{rule}"), None),
            ("$ ".into(), None),
        ] {
            assert_eq!(typed_in(&screen).as_deref(), typed, "{screen}");
        }
    }
}
