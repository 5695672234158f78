//! Sums spending in groups, such as by agent, model or day.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::{Blocks, Payer, Spend, Tally};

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
    /// A week that starts on Monday.
    Week,
    Month,
    /// One of the report's [`Blocks`].
    Block,
}

impl By {
    /// Whether this groups by a period of time.
    pub fn is_period(self) -> bool {
        matches!(self, Self::Day | Self::Week | Self::Month | Self::Block)
    }
}

/// One row of a report.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Group {
    /// The name of the group: its agent, chat, model or folder, or the start of its period.
    pub name: String,
    /// The group's name under the report's second key, if the report has one.
    pub second_name: Option<String>,
    /// The payer of the first call added. When grouping by agent or session, it represents all of
    /// the group's calls.
    pub payer: Payer,
    /// The sum of the group's calls.
    pub tally: Tally,
    /// The time of the group's last call.
    pub last_at: Timestamp,
    /// The time and the prompt size of the group's last call in a main thread.
    pub context: Option<(Timestamp, u64)>,
    /// The tokens that the group consumed in each quarter of an hour. Empty unless the report was
    /// built with [`over_time`](Report::over_time).
    pub timeline: BTreeMap<Timestamp, u64>,
}

/// Sums of [`Spend`], in groups.
pub struct Report {
    by: By,
    then_by: Option<By>,
    zone: TimeZone,
    blocks: Blocks,
    keeps_timeline: bool,
    /// The groups, indexed by their first and second keys concatenated. Each is stored with the
    /// length of its first key.
    groups: HashMap<Vec<u8>, (usize, Group)>,
    /// A reusable buffer for the keys of the spend being added, so that most additions allocate
    /// nothing.
    keys: Vec<u8>,
}

impl Report {
    /// Creates an empty report grouped `by` this key. Days begin and end in the time zone `zone`.
    pub fn new(by: By, zone: TimeZone) -> Self {
        let (blocks, groups, keys) = Default::default();
        Self { by, then_by: None, zone, blocks, keeps_timeline: false, groups, keys }
    }

    /// Splits each group by a second key, if there is one.
    #[must_use]
    pub fn then_by(self, then_by: Option<By>) -> Self {
        Self { then_by, ..self }
    }

    /// Sets the five-hour blocks that [`By::Block`] groups by.
    #[must_use]
    pub fn in_blocks(self, blocks: Blocks) -> Self {
        Self { blocks, ..self }
    }

    /// Makes the report also record each group's `timeline`.
    #[must_use]
    pub fn over_time(self) -> Self {
        Self { keeps_timeline: true, ..self }
    }

    /// Adds `spend` to its group.
    pub fn add(&mut self, spend: &Spend<'_>) {
        let mut keys = std::mem::take(&mut self.keys);
        keys.clear();
        self.write_key(self.by, spend, &mut keys);
        let first_length = keys.len();
        self.then_by.into_iter().for_each(|by| self.write_key(by, spend, &mut keys));
        let keeps_timeline = self.keeps_timeline;
        let add_to = |group: &mut Group| {
            group.tally += spend.tally;
            group.last_at = group.last_at.max(spend.at);
            group.context = group.context.max(spend.context.map(|tokens| (spend.at, tokens)));
            if keeps_timeline {
                let consumed = group.timeline.entry(spend.at).or_default();
                *consumed = consumed.saturating_add(spend.tally.tokens.consumed());
            }
        };
        if let Some((_, group)) = self.groups.get_mut(&keys) {
            add_to(group);
        } else {
            let mut group = Group {
                name: self.name(self.by, spend),
                second_name: self.then_by.map(|by| self.name(by, spend)),
                payer: spend.payer.clone(),
                last_at: spend.at,
                ..Group::default()
            };
            add_to(&mut group);
            self.groups.insert(keys.clone(), (first_length, group));
        }
        self.keys = keys;
    }

    fn write_key(&self, by: By, spend: &Spend<'_>, keys: &mut Vec<u8>) {
        let Payer { runtime, agent, channel, .. } = spend.payer;
        let parts: &[&[u8]] = match by {
            By::Agent => &[runtime.as_bytes(), agent.as_bytes()],
            By::Session => &[runtime.as_bytes(), agent.as_bytes(), channel.as_bytes()],
            By::Model => &[spend.model.as_bytes()],
            By::Project => &[spend.payer.project_name().as_bytes()],
            By::Block => &[&self.blocks.start_of(spend.at).as_second().to_be_bytes()],
            By::Day | By::Week | By::Month => {
                let day = self.first_day(by, spend.at);
                &[&day.year().to_be_bytes(), &day.day_of_year().to_be_bytes()]
            }
        };
        for part in parts {
            keys.extend_from_slice(part);
            keys.push(0);
        }
    }

    fn name(&self, by: By, spend: &Spend<'_>) -> String {
        match by {
            By::Agent => spend.payer.agent.clone(),
            By::Session => spend.payer.channel.clone(),
            By::Model => spend.model.to_owned(),
            By::Project => spend.payer.project_name().to_owned(),
            By::Block => {
                self.zone.to_datetime(self.blocks.start_of(spend.at)).strftime("%F %R").to_string()
            }
            By::Day | By::Week => self.first_day(by, spend.at).to_string(),
            By::Month => self.first_day(by, spend.at).strftime("%Y-%m").to_string(),
        }
    }

    fn first_day(&self, by: By, at: Timestamp) -> Date {
        let day = self.zone.to_datetime(at).date();
        match by {
            By::Week => {
                day.saturating_sub(jiff::Span::new().days(day.weekday().to_monday_zero_offset()))
            }
            By::Month => day.first_of_month(),
            _ => day,
        }
    }

    /// The groups, sorted by the first key and then the second. Periods are in time order, and
    /// other groups have the highest cost first.
    pub fn into_groups(self) -> Vec<Group> {
        let mut of_first_key = HashMap::<Vec<u8>, Tally>::new();
        for (keys, (length, group)) in self.groups.iter().filter(|_| self.then_by.is_some()) {
            *of_first_key.entry(keys[..*length].to_vec()).or_default() += group.tally;
        }
        let with_whole = |(keys, (length, group)): (Vec<u8>, (usize, Group))| {
            let whole = *of_first_key.get(&keys[..length]).unwrap_or(&group.tally);
            (group, whole)
        };
        let mut groups: Vec<_> = self.groups.into_iter().map(with_whole).collect();
        let by_size = |by: Option<By>, a: &Tally, b: &Tally| match by.is_none_or(By::is_period) {
            true => Ordering::Equal,
            false => size(b).cmp(&size(a)),
        };
        groups.sort_by(|(a, whole_a), (b, whole_b)| {
            by_size(Some(self.by), whole_a, whole_b)
                .then_with(|| a.name.cmp(&b.name))
                .then_with(|| by_size(self.then_by, &a.tally, &b.tally))
                .then_with(|| {
                    (&a.second_name, &a.payer.agent).cmp(&(&b.second_name, &b.payer.agent))
                })
        });
        groups.into_iter().map(|(group, _)| group).collect()
    }
}

/// The sort key of a tally: its cost in millionths of a dollar, and then its consumed tokens. The
/// cost is rounded because the last digits of a floating-point sum depend on the order of addition.
fn size(tally: &Tally) -> (u64, u64) {
    ((tally.cost_usd * 1e6).round() as u64, tally.tokens.consumed())
}
