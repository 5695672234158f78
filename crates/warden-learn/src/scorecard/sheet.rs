//! One day's scorecard results, and the Markdown report of them.

use serde::{Deserialize, Serialize};

use super::Exercise;
use crate::report::{Trend, plain, table};

#[derive(Serialize, Deserialize)]
pub struct Sheet {
    pub date: String,
    /// The fingerprint of the set of tasks that the agents were scored on.
    pub tasks: String,
    pub agents: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub agent: String,
    pub model: Option<String>,
    pub marks: Vec<Mark>,
}

/// The grade for one agent's answer to one task.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mark {
    pub task: String,
    /// The score from 0 to 10, or `None` if the judge failed.
    pub score: Option<f64>,
    pub reason: String,
    /// The beginning of the agent's answer.
    pub answer: String,
}

/// Formats the total of `marks` as points scored out of points possible, such as `17/20`. Marks
/// without a score are counted separately as missing.
fn sum<'a>(marks: impl Iterator<Item = &'a Mark>) -> String {
    let (scores, missing): (Vec<_>, Vec<_>) =
        marks.map(|mark| mark.score).partition(Option::is_some);
    let points = format!(
        "{}/{}",
        (scores.iter().flatten().sum::<f64>() * 10.0).round() / 10.0,
        10 * scores.len()
    );
    match (scores.len(), missing.len()) {
        (0, 0) => "-".into(),
        (0, _) => "missing".into(),
        (_, 0) => points,
        (_, count) => format!("{points}, {count} missing"),
    }
}

impl Entry {
    pub fn total(&self) -> String {
        sum(self.marks.iter())
    }

    /// Returns the total over `all` tasks, or `None` if any has no score. Only complete totals can
    /// be compared between runs.
    fn whole_total(&self, all: &[Exercise]) -> Option<i64> {
        let score = |one: &Exercise| self.marks.iter().find(|mark| mark.task == one.id)?.score;
        Some(all.iter().map(score).sum::<Option<f64>>()?.round() as i64)
    }
}

impl Sheet {
    /// Adds `entry` to the sheet, keeping the agent's earlier marks for other tasks. Returns the
    /// merged entry.
    pub fn add(&mut self, mut entry: Entry) -> Entry {
        for old in self.agents.extract_if(.., |old| old.agent == entry.agent) {
            let is_new = |mark: &Mark| entry.marks.iter().all(|new| new.task != mark.task);
            let kept: Vec<_> = old.marks.into_iter().filter(is_new).collect();
            entry.marks.extend(kept);
        }
        self.agents.push(entry.clone());
        entry
    }

    pub fn trend(&self, entry: &Entry, all: &[Exercise], earlier: &[Self]) -> Trend {
        let before = earlier
            .iter()
            .filter(|sheet| sheet.tasks == self.tasks)
            .flat_map(|sheet| &sheet.agents);
        Trend::new(
            entry.whole_total(all),
            before.filter(|old| old.agent == entry.agent).filter_map(|old| old.whole_total(all)),
        )
    }

    pub fn markdown(&self, all: &[Exercise], earlier: &[Self]) -> String {
        let totals = self.agents.iter().map(|entry| {
            let own = [entry.agent.clone(), entry.model.clone().unwrap_or_default(), entry.total()];
            own.into_iter().chain(self.trend(entry, all, earlier).cells()).collect()
        });
        let mut text = format!(
            "# Scorecard, {}\n\nA model judged each answer without knowing its author. Only whole runs of the same tasks are compared.\n\n{}",
            self.date,
            table(&["Agent", "Model", "Total", "Change", "Trend"], totals)
        );
        let by_task: fn(&Exercise) -> &str = |one| &one.id;
        for (heading, group_of) in
            [("Category", (|one| &one.category) as fn(&Exercise) -> &str), ("Task", by_task)]
        {
            let mut groups: Vec<_> = all.iter().map(group_of).collect();
            groups.sort_unstable();
            groups.dedup();
            let row = |group: &&str| {
                let is_in = |mark: &&Mark| {
                    all.iter().any(|one| one.id == mark.task && group_of(one) == *group)
                };
                let cells = self.agents.iter().map(|entry| sum(entry.marks.iter().filter(is_in)));
                [(*group).to_owned()].into_iter().chain(cells).collect()
            };
            let headings: Vec<_> = [heading]
                .into_iter()
                .chain(self.agents.iter().map(|entry| &*entry.agent))
                .collect();
            text += &format!(
                "\n## By {}\n\n{}",
                heading.to_lowercase(),
                table(&headings, groups.iter().map(row))
            );
        }
        for entry in &self.agents {
            let row = |mark: &Mark| {
                vec![
                    mark.task.clone(),
                    sum([mark].into_iter()),
                    mark.reason.clone(),
                    mark.answer.clone(),
                ]
            };
            let marks =
                table(&["Task", "Score", "Why", "The answer begins"], entry.marks.iter().map(row));
            text += &format!("\n## {}\n\n{marks}", plain(&entry.agent));
        }
        text
    }
}
