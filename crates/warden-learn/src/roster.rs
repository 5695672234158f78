//! Parses `fleet-roster.tsv`, the user's list of agents with their teams and roles.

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
    /// Whether this is the roster line of the agent `name`. Letter case is ignored, because the
    /// runtimes ignore it in agent ids.
    pub fn is_of(&self, name: &str) -> bool {
        self.agent.eq_ignore_ascii_case(name)
    }
}

/// Returns the part of `role` before its first em dash.
pub fn short_role(role: &str) -> &str {
    role.split('—').next().unwrap_or_default().trim()
}

const COLUMNS: [&str; 7] = ["agent", "team", "channel", "role", "board", "title", "blurb"];

struct Row {
    number: usize,
    cells: Vec<String>,
    is_comment: bool,
    has_open_quote: bool,
}

/// Splits the roster's `text` into rows of cells, and leaves out empty rows.
fn rows_of(text: &str) -> Vec<Row> {
    let is_comment = |line: &str| line.trim_start_matches([' ', '"']).starts_with('#');
    // A role can contain commas and semicolons, so they are used as the separator only if no data
    // line has a tab.
    let first = |separators: &[char]| {
        let mut lines = text.lines().rev().filter(|line| !is_comment(line));
        lines.find_map(|line| line.chars().find(|c| separators.contains(c)))
    };
    let separator = first(&['\t']).or(first(&[',', ';'])).unwrap_or('\t') as u8;
    let mut format = csv::ReaderBuilder::new();
    format.delimiter(separator).has_headers(false).trim(csv::Trim::All).buffer_capacity(256);
    let row = |(number, line): (usize, &str)| {
        // Add a second line to detect an unclosed quote, which would swallow that line.
        let padded = format!("{line}\n.");
        let mut records = format.from_reader(padded.as_bytes()).into_records();
        let cells: Vec<_> = records.next()?.ok()?.iter().map(str::to_owned).collect();
        let is_comment = is_comment(line);
        let has_open_quote = records.next().is_none();
        let is_empty = line.is_empty() || cells.iter().all(String::is_empty);
        (!is_empty).then_some(Row { number, cells, is_comment, has_open_quote })
    };
    (1..).zip(text.lines()).filter_map(row).collect()
}

/// If `row` is a header, returns the position in it of each of `COLUMNS`.
fn places_in(Row { cells, is_comment, .. }: &Row) -> Option<[Option<usize>; 7]> {
    let places = COLUMNS.map(|name| cells.iter().position(|cell| cell.eq_ignore_ascii_case(name)));
    let is_header =
        places[0] == Some(0) || places[0].is_some() && places.iter().flatten().count() > 2;
    (is_header && !is_comment).then_some(places)
}

/// Reads the roster at `path`. A missing file gives an empty roster.
pub fn roster_in(path: &Path) -> Result<Vec<Listed>> {
    let rows = rows_of(&files::read_written(path)?.unwrap_or_default());
    let header = rows.iter().position(|row| places_in(row).is_some());
    let mut places = [0, 1, 2, 3, 4, 5, 6].map(Some);
    let mut roster = Vec::<Listed>::new();
    let mut shown = HashMap::new();
    for (at, row @ Row { number, cells, .. }) in rows.iter().enumerate() {
        let fault = |cause: &str| Error::invalid(path, format!("line {number} {cause}"));
        let is_lone = cells.iter().filter(|cell| !cell.is_empty()).count() == 1;
        if let Some(named) = places_in(row) {
            let is_free = |at: &usize| !named.contains(&Some(*at));
            // Refuse an unknown column. If it were mistaken for a known one, it might hide an agent
            // or expose private notes.
            if let Some(at) = (0..cells.len()).find(|at| is_free(at) && !cells[*at].is_empty()) {
                return Err(fault(&format!("has the unknown column {:?}", cells[at]))
                    .remedy(format!("The columns are {}", COLUMNS.join(", "))));
            }
            places = std::array::from_fn(|at| named[at].or(Some(at).filter(is_free)));
            continue;
        }
        // A channel's name can also begin with `#`. So if the channel is the first column, only a
        // row with a single cell is a comment.
        let is_comment = row.is_comment && (is_lone || places[2] != Some(0));
        if is_comment || Some(at) < header && is_lone {
            continue;
        } else if row.has_open_quote {
            return Err(
                fault("has a quote that is not closed").remedy("Keep each cell on one line")
            );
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
