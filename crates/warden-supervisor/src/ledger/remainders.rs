//! Accounts for the calls that appear only in a session's total, such as Claude Code's web searches
//! and title generation.
//!
//! A *remainder* is the part of a total that the recorded calls and the earlier remainders do not
//! cover. It is recomputed whenever the totals or the calls change, so the order in which files are
//! read does not matter. If it is unclear whether a total includes a call, we assume that it does.
//! A remainder may therefore be too small, but no call is counted twice.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use warden_burn::{Extras, Prices, Tokens};
use warden_core::Usage;

use super::call::{Call, Role, quarter_of};
use super::id_of;
use super::writing::{add_to_row, remove_from_row};
use crate::base::store::{Json, Sql, whole};

/// A runtime's own running total of what a session has used. Times are in milliseconds.
pub struct Total {
    /// When counting began. A session and its forks, together called a *family*, share this time.
    pub began: i64,
    pub payer: i64,
    /// The time of the last call that was recorded before this total.
    pub after: i64,
    pub models: Vec<(String, Sum)>,
}

impl Total {
    /// A total with no usage, which only records that `payer` belongs to the family that began at
    /// `began`.
    pub fn empty(began: i64, payer: i64) -> Self {
        Self { began, payer, after: began, models: Vec::new() }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Sum {
    pub tokens: Tokens,
    pub web_searches: u64,
}

impl From<&Usage> for Sum {
    fn from(usage: &Usage) -> Self {
        Self { tokens: usage.into(), web_searches: usage.web_searches }
    }
}

impl Sum {
    fn zip_with(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        let tokens = self.tokens.zip_with(other.tokens, combine);
        Self { tokens, web_searches: combine(self.web_searches, other.web_searches) }
    }

    fn plus(self, other: Self) -> Self {
        self.zip_with(other, u64::saturating_add)
    }

    fn less(self, other: Self) -> Self {
        self.zip_with(other, u64::saturating_sub)
    }
}

/// Stores `totals`, and recomputes the remainders that they or the `new` calls affect.
pub fn update(db: &Connection, totals: Vec<Total>, new: &[Call]) -> Sql {
    let mut families = BTreeSet::new();
    let mut keep = db.prepare_cached(
        "INSERT INTO totals VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE \
         SET tokens = excluded.tokens, models = excluded.models WHERE excluded.tokens > tokens",
    )?;
    for Total { began, payer, after, models } in totals {
        let all = models.iter().fold(Sum::default(), |all, (_, sum)| all.plus(*sum));
        if keep.execute((began, payer, after, whole(all.tokens.total()), Json(models)))? > 0 {
            families.insert(began);
        }
    }
    // A main-thread call cannot be part of an earlier total. Any other call may be.
    let mut changes_from = BTreeMap::new();
    for call in new {
        let from = if call.role == Role::Main { call.at } else { i64::MIN };
        changes_from
            .entry(call.payer)
            .and_modify(|own: &mut i64| *own = from.min(*own))
            .or_insert(from);
    }
    let mut changed = db.prepare_cached(
        "SELECT DISTINCT began FROM totals own WHERE payer = ? \
         AND (SELECT max(after) FROM totals WHERE began = own.began) >= ?",
    )?;
    for change in changes_from {
        for began in changed.query_map(change, |row| row.get(0))? {
            families.insert(began?);
        }
    }
    families.into_iter().try_for_each(|began| update_family(db, began))
}

/// Recomputes the remainders of the session and forks whose counting began at `began`.
fn update_family(db: &Connection, began: i64) -> Sql {
    let total = |row: &rusqlite::Row<'_>| {
        let (payer, after, Json(models)) = row.try_into()?;
        Ok(Total { began, payer, after, models })
    };
    let totals: Vec<Total> = db
        .prepare_cached(
            "SELECT payer, after, models FROM totals WHERE began = ? ORDER BY after, tokens",
        )?
        .query_map([began], total)?
        .collect::<Sql<_>>()?;
    let since = totals.iter().map(|total| total.after).fold(began, i64::min);
    let payers: BTreeSet<_> = totals.iter().map(|total| total.payer).collect();
    let mut sessions = Vec::new();
    let mut old = Vec::new();
    for payer in payers {
        let mut calls = calls_of(db, payer, since)?;
        old.extend(calls.extract_if(.., |call| call.role == Role::Remainder));
        sessions.push(calls);
    }
    old.retain(|remainder| remainder.id == remainder_id(began, remainder));
    let new = remainders(db, &totals, &sessions)?;

    let [old, new] = [old, new]
        .map(|calls| HashMap::<_, _>::from_iter(calls.into_iter().map(|call| (call.id, call))));
    for gone in old.values().filter(|call| new.get(&call.id) != Some(call)) {
        remove_from_row(db, gone)?;
    }
    let mut added = new.values().filter(|call| old.get(&call.id) != Some(call));
    added.try_for_each(|call| add_to_row(db, &[*call]))
}

/// The id of a remainder. It includes `began`, to tell apart the remainders of different families
/// that the same session belonged to.
fn remainder_id(began: i64, remainder: &Call) -> i64 {
    id_of(&format!(
        "{began} {:?} {:?}",
        (remainder.row_key(), remainder.at),
        remainder.tokens.to_array()
    ))
}

/// The calls of `payer` from `since` onwards, in time order.
fn calls_of(db: &Connection, payer: i64, since: i64) -> Sql<Vec<Call>> {
    let mut select = db.prepare_cached(
        "SELECT quarter, model, calls FROM spend WHERE payer = ? AND quarter >= ?",
    )?;
    let mut rows = select.query((payer, quarter_of(since)))?;
    let mut calls = Vec::new();
    while let Some(row) = rows.next()? {
        let key = (row.get(0)?, payer, row.get(1)?);
        calls.extend(Call::unpack(key, row.get_ref(2)?.as_blob()?).filter(|call| call.at >= since));
    }
    calls.sort_unstable_by_key(|call| (call.at, call.role));
    Ok(calls)
}

/// Computes the remainders of a session and its forks, from their `totals` and the recorded calls
/// of each of the `sessions`.
fn remainders(db: &Connection, totals: &[Total], sessions: &[Vec<Call>]) -> Sql<Vec<Call>> {
    let mut names = HashMap::new();
    for model in sessions.iter().flatten().map(|call| call.model).collect::<BTreeSet<_>>() {
        let mut select = db.prepare_cached("SELECT name FROM models WHERE id = ?")?;
        let name = select.query_map([model], |row| row.get::<_, String>(0))?.next().transpose()?;
        names.insert(model, Prices::base_name(&name.unwrap_or_default()));
    }
    let mut left: Vec<_> = sessions.iter().map(|calls| calls.iter().peekable()).collect();
    // For each base model name: the model id that the calls use, and the usage counted so far.
    let mut counted = BTreeMap::<String, (i64, Sum)>::new();
    let mut found = Vec::new();
    for total in totals {
        // The region is an account setting, so if a run's recorded calls were regional, its
        // unrecorded calls were too.
        let mut regional = false;
        // Subagent and compaction calls can come after a run's last main-thread call and still be
        // in its total. A later main-thread call belongs to the next run.
        let may_be_in_it = |call: &&Call| call.at <= total.after || call.role != Role::Main;
        for call in left
            .iter_mut()
            .flat_map(|calls| std::iter::from_fn(move || calls.next_if(may_be_in_it)))
        {
            let (_, sum) =
                counted.entry(names[&call.model].clone()).or_insert((call.model, Sum::default()));
            *sum = sum.plus(Sum { tokens: call.tokens, web_searches: call.extras.web_searches });
            regional |= call.extras.regional;
        }
        for (name, mut sum) in beyond(&total.models, &counted) {
            let (model, so_far) =
                counted.entry(Prices::base_name(name)).or_insert((id_of(name), Sum::default()));
            *so_far = so_far.plus(sum);
            db.prepare_cached("INSERT OR IGNORE INTO models VALUES (?, ?)")?
                .execute((*model, name))?;
            sum.tokens.cache_write_1h = sum.tokens.cache_write_1h.min(sum.tokens.cache_write);
            let mut extras = Extras::default();
            extras.regional = regional;
            extras.web_searches = sum.web_searches;
            // A remainder's prompt sizes are unknown, so it is priced at the rates for short
            // prompts.
            extras.prompt = Some(0);
            let Total { payer, after: at, .. } = *total;
            let call = Call {
                id: 0,
                payer,
                model: *model,
                at,
                count: 1,
                tokens: sum.tokens,
                role: Role::Remainder,
                extras,
            };
            if sum != Sum::default() {
                found.push(Call { id: remainder_id(total.began, &call), ..call });
            }
        }
    }
    Ok(found)
}

/// For each of a total's `models`, returns the usage that exceeds what is already `counted`.
///
/// A total names the model that was requested, and a call names the model that answered. Through a
/// relay the two can differ, so the sum over all models is capped at the uncounted part of the
/// whole total.
fn beyond<'a>(
    models: &'a [(String, Sum)],
    counted: &BTreeMap<String, (i64, Sum)>,
) -> Vec<(&'a str, Sum)> {
    let mut by_base_name = BTreeMap::new();
    for (name, sum) in models {
        let (_, all) =
            by_base_name.entry(Prices::base_name(name)).or_insert((name, Sum::default()));
        *all = all.plus(*sum);
    }
    let surplus = |(base_name, (name, sum)): (String, (&'a String, Sum))| {
        (name.as_str(), counted.get(&base_name).map_or(sum, |(_, counted)| sum.less(*counted)))
    };
    let mut surpluses: Vec<_> = by_base_name.into_iter().map(surplus).collect();
    // If a model's calls were recorded under another name, its surplus is too large. Serve the
    // largest surplus last, so that the cap falls on it.
    surpluses.sort_by_key(|(_, sum)| sum.tokens.total());
    let whole = models.iter().fold(Sum::default(), |all, (_, sum)| all.plus(*sum));
    let mut left = counted.values().fold(whole, |left, (_, sum)| left.less(*sum));
    for (_, sum) in &mut surpluses {
        *sum = sum.zip_with(left, u64::min);
        left = left.less(*sum);
    }
    surpluses
}
