//! `fleet-roster.tsv`.

use std::path::Path;

use warden_core::{Error, Result};
use warden_host::files;

/// An agent's line in the roster.
#[derive(Clone, Default)]
#[allow(missing_docs, reason = "each is named after its column")]
pub struct Listed {
    pub agent: String,
    pub team: String,
    pub channel: String,
    pub role: String,
    pub on_board: bool,
    pub title: String,
    pub blurb: String,
}

/// A role up to its dash.
pub fn short_role(role: &str) -> &str {
    role.split('—').next().unwrap_or_default().trim()
}

/// The lines of the roster at `path`, which need not exist.
pub fn roster_in(path: &Path) -> Result<Vec<Listed>> {
    let mut roster = Vec::<Listed>::new();
    for (number, line) in (1..).zip(files::read_text(path)?.unwrap_or_default().lines()) {
        let mut cells = line.split('\t').map(|cell| cell.trim().trim_matches('"').to_owned());
        let [agent, team, channel, role, board, title, blurb] =
            [(); 7].map(|()| cells.next().unwrap_or_default());
        let fault = |cause: &str| Err(Error::invalid(path, format!("line {number} {cause}")));
        if agent.is_empty() || agent.starts_with('#') || agent.eq_ignore_ascii_case("agent") {
            continue;
        } else if agent.contains([' ', ',', ';']) {
            return fault("does not begin with an agent and a tab")
                .map_err(|error| error.remedy("Put tabs between agent, team, channel and role"));
        }
        let on_board = match board.to_lowercase().as_str() {
            "" if role == "0" || role.ends_with(" 0") => {
                return fault("has a 0 in its role, and nothing in its fifth column, board");
            }
            "" | "1" | "yes" | "true" | "on" => true,
            "0" | "no" | "false" | "off" => false,
            _ => {
                return fault(&format!(
                    "has {board:?} in its fifth column, board, which must be 1 or 0"
                ));
            }
        };
        if roster.iter().any(|earlier| earlier.agent == agent && earlier.on_board != on_board) {
            return fault(&format!("and an earlier one differ on whether {agent} is on the board"));
        }
        roster.push(Listed { agent, team, channel, role, on_board, title, blurb });
    }
    Ok(roster)
}
