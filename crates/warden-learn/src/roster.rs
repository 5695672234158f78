//! `fleet-roster.tsv`.

use std::collections::HashMap;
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

impl Listed {
    /// Whether it is the line of the agent `name`. The runtimes' ids are the same in any letter case.
    pub fn is_of(&self, name: &str) -> bool {
        self.agent.eq_ignore_ascii_case(name)
    }
}

/// A role up to its dash.
pub fn short_role(role: &str) -> &str {
    role.split('—').next().unwrap_or_default().trim()
}

const COLUMNS: [&str; 7] = ["agent", "team", "channel", "role", "board", "title", "blurb"];

/// The rows that are neither empty nor a comment, each with its line.
fn rows_of(text: &str) -> Vec<(usize, Vec<String>)> {
    let lines = (1..).zip(text.lines());
    let lines: Vec<_> =
        lines.filter(|(_, line)| !line.trim_start_matches([' ', '"']).starts_with('#')).collect();
    // A role can hold commas and semicolons, so those separate only where there is no tab.
    let first = |separators: &[char]| {
        lines.iter().rev().find_map(|(_, line)| line.chars().find(|c| separators.contains(c)))
    };
    let separator = first(&['\t']).or(first(&[',', ';'])).unwrap_or('\t') as u8;
    let mut format = csv::ReaderBuilder::new();
    format.delimiter(separator).has_headers(false).trim(csv::Trim::All).buffer_capacity(256);
    let row = |(number, line): &(usize, &str)| {
        let cells = format.from_reader(line.as_bytes()).into_records().next()?.ok()?;
        let cells: Vec<_> = cells.iter().map(str::to_owned).collect();
        cells.iter().any(|cell| !cell.is_empty()).then_some((*number, cells))
    };
    lines.iter().filter_map(row).collect()
}

/// Where each of our columns is, if `cells` are a header.
fn places_in(cells: &[String]) -> Option<[Option<usize>; 7]> {
    let places = COLUMNS.map(|name| cells.iter().position(|cell| cell.eq_ignore_ascii_case(name)));
    let is_header =
        places[0] == Some(0) || places[0].is_some() && places.iter().flatten().count() > 2;
    is_header.then_some(places)
}

/// The lines of the roster at `path`, which need not exist.
pub fn roster_in(path: &Path) -> Result<Vec<Listed>> {
    let rows = rows_of(&files::read_written(path)?.unwrap_or_default());
    let header = rows.iter().position(|(_, cells)| places_in(cells).is_some());
    let is_lone = |cells: &[String]| cells.iter().filter(|cell| !cell.is_empty()).count() == 1;
    let (mut places, mut roster) = ([0, 1, 2, 3, 4, 5, 6].map(Some), Vec::<Listed>::new());
    let mut shown = HashMap::new();
    for (at, (number, cells)) in rows.iter().enumerate() {
        let fault = |cause: &str| Error::invalid(path, format!("line {number} {cause}"));
        if let Some(named) = places_in(cells) {
            // A column with a name of its own is the one that would be in its place, if that is free.
            let is_free = |at: &usize| !named.contains(&Some(*at));
            places = std::array::from_fn(|at| named[at].or(Some(at).filter(is_free)));
            continue;
        } else if Some(at) < header && is_lone(cells) {
            continue;
        }
        let [agent, team, channel, role, board, title, blurb] =
            places.map(|at| at.and_then(|at| cells.get(at)).cloned().unwrap_or_default());
        if agent.is_empty() || agent.contains([' ', ',', ';', '|']) {
            return Err(fault("does not begin with an agent and a tab")
                .remedy("Put tabs between agent, team, channel and role, or # before a comment"));
        }
        let on_board = match board.to_lowercase().as_str() {
            "" if role == "0" || role.ends_with(" 0") => {
                return Err(fault("has a 0 in its role, and nothing in its fifth column, board"));
            }
            "" | "1" | "yes" | "true" | "on" => true,
            "0" | "no" | "false" | "off" => false,
            _ => {
                return Err(fault(&format!(
                    "has {board:?} in its fifth column, board, which must be 1 or 0"
                )));
            }
        };
        if shown.insert(agent.to_lowercase(), on_board) == Some(!on_board) {
            return Err(fault(&format!(
                "and an earlier one differ on whether {agent} is on the board"
            )));
        }
        roster.push(Listed { agent, team, channel, role, on_board, title, blurb });
    }
    Ok(roster)
}
