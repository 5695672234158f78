//! The calls that show only in a session's total, such as Claude Code's web searches and titles.
//!
//! A *remainder* is what a total has beyond the recorded calls and the earlier remainders. It is
//! worked out anew whenever either changes, so the order in which files are read does not matter.
//! Where it is not sure whether a call is in a total, it counts as in it: a remainder may be too
//! small, but no call is counted twice.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use warden_burn::{Extras, Prices, Tokens};
use warden_core::Usage;

use super::call::{Call, Role, quarter_of};
use super::id_of;
use super::writing::{add_to_row, remove_from_row};
use crate::base::store::{Json, Sql, whole};

/// What a session had used when its runtime last added it up. Times are in milliseconds.
pub struct Total {
    /// When counting began. A session and its forks, a *family*, share it.
    pub began: i64,
    pub payer: i64,
    /// The time of the last call that was recorded before it.
    pub after: i64,
    pub models: Vec<(String, Sum)>,
}

impl Total {
    /// It only says that `payer` belongs to the family.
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

/// Keeps these `totals`, and brings up to date the remainders that they or the `new` calls change.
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
    // A call of the main thread is in no total that came before it. Any other call may be.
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

/// It tells a family's remainders from those of another that the same session was in.
fn remainder_id(began: i64, remainder: &Call) -> i64 {
    id_of(&format!(
        "{began} {:?} {:?}",
        (remainder.row_key(), remainder.at),
        remainder.tokens.to_array()
    ))
}

/// In the order of time.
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

/// The remainders of a family, from its `totals` and the calls of each of its `sessions`.
fn remainders(db: &Connection, totals: &[Total], sessions: &[Vec<Call>]) -> Sql<Vec<Call>> {
    let mut names = HashMap::new();
    for model in sessions.iter().flatten().map(|call| call.model).collect::<BTreeSet<_>>() {
        let mut select = db.prepare_cached("SELECT name FROM models WHERE id = ?")?;
        let name = select.query_map([model], |row| row.get::<_, String>(0))?.next().transpose()?;
        names.insert(model, Prices::base_name(&name.unwrap_or_default()));
    }
    let mut left: Vec<_> = sessions.iter().map(|calls| calls.iter().peekable()).collect();
    // By base name: the id of the name that the calls have, and their sum.
    let mut counted = BTreeMap::<String, (i64, Sum)>::new();
    let mut found = Vec::new();
    for total in totals {
        // A region is a setting of the account, so the unrecorded calls of a run were in it too.
        let mut regional = false;
        // Subagents and compactions can follow a run's last call, but only the next run has another.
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
            // The sizes of its prompts are not known, so it gets the rates of short ones.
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

/// What each of a total's `models` has beyond what is `counted`.
///
/// A total names the model that was asked for, and a call the one that answered, which through a
/// relay can be another. So all models together get no more than the whole total has left.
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
    // A model whose calls went by another name has a surplus that is too large, so it comes last.
    surpluses.sort_by_key(|(_, sum)| sum.tokens.total());
    let whole = models.iter().fold(Sum::default(), |all, (_, sum)| all.plus(*sum));
    let mut left = counted.values().fold(whole, |left, (_, sum)| left.less(*sum));
    for (_, sum) in &mut surpluses {
        *sum = sum.zip_with(left, u64::min);
        left = left.less(*sum);
    }
    surpluses
}
