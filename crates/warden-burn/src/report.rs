//! Adding up what was spent.

use std::collections::{BTreeMap, HashMap};
use std::ops::AddAssign;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::Tokens;

/// Some calls, and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Tally {
    /// How many there are.
    pub calls: u64,
    /// Their tokens.
    pub tokens: Tokens,
    /// The list price of those that have one.
    pub cost_usd: f64,
    /// How many have none.
    pub unpriced_calls: u64,
}

impl Tally {
    /// `calls` with these `tokens`, which have a price or not.
    pub fn new(calls: u64, tokens: Tokens, cost_usd: Option<f64>) -> Self {
        Self {
            calls,
            tokens,
            cost_usd: cost_usd.unwrap_or(0.0),
            unpriced_calls: cost_usd.map_or(calls, |_| 0),
        }
    }

    /// The list price, unless no call has one.
    pub fn known_cost(&self) -> Option<f64> {
        (self.calls == 0 || self.unpriced_calls < self.calls).then_some(self.cost_usd)
    }

    /// The list price as `$1.50`, as `$1.50+` if some calls have none, or as `unpriced`.
    #[doc(hidden)]
    pub fn cost_in_words(&self) -> String {
        let more = if self.unpriced_calls > 0 { "+" } else { "" };
        self.known_cost().map_or("unpriced".into(), |dollars| format!("${dollars:.2}{more}"))
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.unpriced_calls = self.unpriced_calls.saturating_add(other.unpriced_calls);
        self.tokens += other.tokens;
        self.cost_usd += other.cost_usd;
    }
}

/// A session that pays for calls.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Payer {
    /// The [id](warden_core::RuntimeId) of its runtime.
    pub runtime: String,
    /// Its agent.
    pub agent: String,
    /// Its chat, or else its own id.
    pub channel: String,
    /// The folder that it works in, if that is known.
    pub project: Option<String>,
    /// Whether it is a person's own.
    pub solo: bool,
}

/// The calls of one session to one model, within one quarter of an hour of UTC.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Spend<'a> {
    /// Who paid.
    pub payer: &'a Payer,
    /// The model.
    pub model: &'a str,
    /// The time of the last of them.
    pub at: Timestamp,
    /// Their sum.
    pub tally: Tally,
    /// The prompt size of the last of them that was in the main thread.
    pub context: Option<u64>,
}

impl<'a> Spend<'a> {
    /// Calls that say nothing about the session's context.
    pub fn new(payer: &'a Payer, model: &'a str, at: Timestamp, tally: Tally) -> Self {
        Self { payer, model, at, tally, context: None }
    }
}

/// What a report is grouped by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named after what it groups by")]
pub enum By {
    Agent,
    Session,
    Model,
    Project,
    Day,
    /// It starts on Monday.
    Week,
    Month,
}

impl By {
    /// Whether its groups follow each other in time.
    pub fn is_period(self) -> bool {
        matches!(self, Self::Day | Self::Week | Self::Month)
    }
}

/// One row of a report.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Group {
    /// Its agent, chat, model, folder or first day.
    pub name: String,
    /// The payer of its first call, which by agent or session speaks for them all.
    pub payer: Payer,
    /// Its sum.
    pub tally: Tally,
    /// The time of its last call.
    pub last_at: Timestamp,
    /// The time and the prompt size of its last call in a main thread.
    pub context: Option<(Timestamp, u64)>,
    /// What it consumed in each quarter of an hour, if the report [keeps that](Report::over_time).
    pub timeline: BTreeMap<Timestamp, u64>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Text(String),
    Date(Date),
}

/// Sums of [`Spend`], in groups.
pub struct Report {
    by: By,
    zone: TimeZone,
    keeps_timeline: bool,
    groups: HashMap<Key, Group>,
}

impl Report {
    /// An empty one, whose days are those of `zone`.
    pub fn new(by: By, zone: TimeZone) -> Self {
        Self { by, zone, keeps_timeline: false, groups: HashMap::new() }
    }

    /// Also keeps each group's timeline.
    #[must_use]
    pub fn over_time(self) -> Self {
        Self { keeps_timeline: true, ..self }
    }

    /// Adds `spend` to its group.
    pub fn add(&mut self, spend: &Spend<'_>) {
        let Payer { runtime, agent, channel, project, .. } = spend.payer;
        let day = || self.zone.to_datetime(spend.at).date();
        let monday = |day: Date| {
            day.saturating_sub(jiff::Span::new().days(day.weekday().to_monday_zero_offset()))
        };
        let (key, name) = match self.by {
            By::Agent => (Key::Text([&**runtime, agent].join("\0")), &**agent),
            By::Session => (Key::Text([&**runtime, agent, channel].join("\0")), &**channel),
            By::Model => (Key::Text(spend.model.to_owned()), spend.model),
            By::Project => {
                let name = project.as_ref().unwrap_or(agent);
                (Key::Text(name.clone()), &**name)
            }
            By::Day => (Key::Date(day()), ""),
            By::Week => (Key::Date(monday(day())), ""),
            By::Month => (Key::Date(day().first_of_month()), ""),
        };
        let group = self.groups.entry(key).or_insert_with_key(|key| {
            let name = match (key, self.by) {
                (Key::Date(date), By::Month) => date.strftime("%Y-%m").to_string(),
                (Key::Date(date), _) => date.to_string(),
                (Key::Text(_), _) => name.to_owned(),
            };
            Group { name, payer: spend.payer.clone(), last_at: spend.at, ..Group::default() }
        });
        group.tally += spend.tally;
        group.last_at = group.last_at.max(spend.at);
        group.context = group.context.max(spend.context.map(|tokens| (spend.at, tokens)));
        if self.keeps_timeline {
            let consumed = group.timeline.entry(spend.at).or_default();
            *consumed = consumed.saturating_add(spend.tally.tokens.consumed());
        }
    }

    /// The groups: periods in their order, and the others biggest first.
    pub fn into_groups(self) -> Vec<Group> {
        let mut groups: Vec<_> = self.groups.into_values().collect();
        let size =
            |group: &Group| if self.by.is_period() { 0 } else { group.tally.tokens.consumed() };
        groups.sort_by(|a, b| {
            (size(b), &a.name, &a.payer.agent).cmp(&(size(a), &b.name, &b.payer.agent))
        });
        groups
    }
}
