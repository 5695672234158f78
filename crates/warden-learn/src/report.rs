//! Helpers for the Markdown reports of the scoring tasks, which show each agent's trend across
//! runs.

use serde::Serialize;
use serde::de::DeserializeOwned;
use warden_core::text::one_line;
use warden_core::{Page, Result};
use warden_host::files;

use crate::records::as_json;
use crate::run::Run;

const RUNS_SHOWN: usize = 8;

/// Returns `text` on one line, with its Markdown characters escaped.
pub fn plain(text: &str) -> String {
    let escape = |c: char| if r"\`*_[]<>|#&~".contains(c) { format!("\\{c}") } else { c.into() };
    one_line(text, 500).chars().map(escape).collect()
}

/// Formats `lines` as a Markdown list under `heading`. Returns an empty string if there are no
/// lines.
pub fn section(heading: &str, lines: &[String]) -> String {
    let list: String = lines.iter().map(|line| format!("- {}\n", one_line(line, 500))).collect();
    if list.is_empty() { list } else { format!("\n## {heading}\n\n{list}") }
}

pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let line = |cells: Vec<String>| {
        format!("| {} |\n", cells.iter().map(|cell| plain(cell)).collect::<Vec<_>>().join(" | "))
    };
    let top = line(headings.iter().map(|heading| (*heading).into()).collect());
    format!(
        "{top}{}|\n{}",
        "|---".repeat(headings.len()),
        rows.into_iter().map(line).collect::<String>()
    )
}

/// Returns a hash of a set of scorecard tasks or eval cases. Only runs with the same fingerprint
/// are compared.
pub fn fingerprint(set: &impl Serialize) -> String {
    format!("{:016x}", warden_core::text::stable_hash(as_json(set).as_bytes()))
}

/// One agent's score in this run, and its scores in the earlier runs that are comparable.
pub struct Trend {
    now: Option<i64>,
    before: Vec<i64>,
}

impl Trend {
    /// Creates a trend from this run's score and the earlier scores `before`, which must be oldest
    /// first.
    pub fn new(now: Option<i64>, before: impl Iterator<Item = i64>) -> Self {
        Self { now, before: before.collect() }
    }

    pub fn change(&self) -> Option<i64> {
        Some(self.now?.saturating_sub(*self.before.last()?))
    }

    /// Returns two table cells: the change since the last run, and the most recent scores.
    pub fn cells(&self) -> [String; 2] {
        let all: Vec<_> = self.before.iter().chain(&self.now).map(i64::to_string).collect();
        let change = self.change().map_or("-".into(), |change| format!("{change:+}"));
        [change, all[all.len().saturating_sub(RUNS_SHOWN)..].join(" → ")]
    }

    /// Returns the change since the last run as a suffix for a line of the digest, or an empty
    /// string if it is unknown.
    pub fn remark(&self) -> String {
        self.change().map(|change| format!(" ({change:+} since the last run)")).unwrap_or_default()
    }
}

impl Run<'_> {
    /// Returns the path of the file `name` in the folder of this day's report.
    pub fn in_report(&self, name: &str) -> std::path::PathBuf {
        self.folder().join(&self.day).join(name)
    }

    /// Loads the JSON file `name` from the report of each earlier day, oldest first.
    pub fn earlier<T: DeserializeOwned>(&self, name: &str) -> Vec<T> {
        let days = files::list(&self.folder()).unwrap_or_default();
        let today = self.folder().join(&self.day);
        days.iter()
            .filter(|day| **day < today)
            .filter_map(|day| files::read_json(&day.join(name)))
            .collect()
    }

    /// Writes the day's `data` as JSON to the file `name`, writes the body of `page` to
    /// `REPORT.md`, and queues `page` for the knowledge stores.
    pub fn report(&self, name: &str, data: &impl Serialize, page: Page) -> Result<()> {
        self.write(&self.in_report(name), &as_json(data))?;
        self.write(&self.in_report("REPORT.md"), &page.body)?;
        self.outcome().text.clone_from(&page.body);
        self.page(&page.with("source", self.task.name()))
    }

    pub fn where_reported(&self) -> String {
        format!("The report is {}", self.in_report("REPORT.md").display())
    }
}
