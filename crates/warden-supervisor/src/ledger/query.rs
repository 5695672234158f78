//! Queries on the ledger.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::RangeInclusive;

use rusqlite::{Connection, OptionalExtension, Row};
use warden_burn::{Blocks, Payer, Price, Prices, Spend, Tally};
use warden_core::{Result, Timestamp};

use super::Ledger;
use super::call::{Call, Role, Sums, quarter_of, start_of};
use crate::base::store::Sql;

impl Ledger {
    /// Calls `visit` with the spending that the ledger holds for `period`, oldest first, at these
    /// `prices`. It blocks, and reads no source.
    pub fn spend(
        &self,
        period: RangeInclusive<Timestamp>,
        prices: &Prices,
        visit: impl FnMut(&Spend<'_>),
    ) -> Result<()> {
        self.read_ledger(period, prices, false, visit)
    }

    /// Like `spend`, but visits each call separately. Calls within a quarter hour are in no
    /// particular order, and the increase of a counter is visited as one entry.
    pub fn calls(
        &self,
        period: RangeInclusive<Timestamp>,
        prices: &Prices,
        visit: impl FnMut(&Spend<'_>),
    ) -> Result<()> {
        self.read_ledger(period, prices, true, visit)
    }

    /// Groups the times of all calls in the ledger into five-hour blocks. It blocks.
    pub fn blocks(&self) -> Result<Blocks> {
        let sql = "SELECT DISTINCT quarter FROM spend ORDER BY quarter";
        let quarters: Vec<i64> =
            self.store()?.with(|db| db.prepare(sql)?.query_map([], |row| row.get(0))?.collect())?;
        Ok(quarters.into_iter().map(start_of).collect())
    }

    fn read_ledger(
        &self,
        period: RangeInclusive<Timestamp>,
        prices: &Prices,
        one_by_one: bool,
        mut visit: impl FnMut(&Spend<'_>),
    ) -> Result<()> {
        let millis = period.start().as_millisecond()..=period.end().as_millisecond();
        let edges = [*millis.start(), *millis.end()].map(quarter_of);
        self.store()?.with(|db| {
            // Read in one transaction, or a row could name a model that was added after the models
            // were loaded.
            let db = db.transaction()?;
            let mut payers = HashMap::new();
            let models = models(&db, prices)?;
            let mut select_calls = db.prepare_cached("SELECT calls FROM spend WHERE rowid = ?")?;
            let mut select = db.prepare_cached(
                "SELECT quarter, payer, model, last_at, context, count, input, output, cache_write, \
                 cache_write_1h, cache_read, rowid, has_extras FROM spend INDEXED BY spend_sums \
                 WHERE quarter BETWEEN ? AND ? ORDER BY quarter",
            )?;
            let mut rows = select.query(edges)?;
            while let Some(row) = rows.next()? {
                let key = (row.get(0)?, row.get(1)?, row.get(2)?);
                let payer = match payers.entry(key.1) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(payer(&db, key.1)?),
                };
                let Some((payer, (model, price))) = payer.as_ref().zip(models.get(&key.2))
                else {
                    continue;
                };
                let price = price.map(|price| price.at(start_of(key.0)));
                let mut show = |sums: Sums, cost, is_remainder| {
                    // If none of a row's calls is in the period, `last_at` is not a valid time.
                    if let Ok(at) = Timestamp::from_millisecond(sums.last_at) {
                        let tally = Tally::new(sums.count, sums.tokens, cost);
                        let mut spend = Spend::new(payer, model, at, tally);
                        spend.context = sums.context;
                        spend.is_remainder = is_remainder;
                        visit(&spend);
                    }
                };
                let needs_each = row.get(12)? || price.is_some_and(|price| price.depends_on_size());
                if one_by_one || edges.contains(&key.0) || needs_each {
                    let packed: Vec<u8> = select_calls.query_row([row.get::<_, i64>(11)?], |row| row.get(0))?;
                    let calls = Call::unpack(key, &packed);
                    let calls: Vec<_> = calls.filter(|call| millis.contains(&call.at)).collect();
                    for calls in calls.chunks(if one_by_one { 1 } else { usize::MAX }) {
                        let cost = |price| calls.iter().map(|call| cost_of(call, price)).sum();
                        let is_remainder = calls.iter().all(|call| call.role == Role::Remainder);
                        show(Sums::of(calls), price.as_ref().map(cost), is_remainder);
                    }
                } else {
                    let sums = sums_in(row)?;
                    let cost = price.map(|price| price.of_sum(&sums.tokens));
                    show(sums, cost, false);
                }
            }
            Ok(())
        })
    }
}

fn cost_of(call: &Call, price: &Price) -> f64 {
    let mut extras = call.extras;
    // A sum does not record how long each prompt was, so use the rates for short prompts.
    if call.count != 1 {
        extras.prompt = Some(0);
    }
    price.of_call_with(&call.tokens, &extras)
}

fn sums_in(row: &Row<'_>) -> Sql<Sums> {
    let count = |column| row.get(column).map(i64::unsigned_abs);
    let tokens = [count(6)?, count(7)?, count(8)?, count(9)?, count(10)?].into();
    let context = row.get::<_, Option<i64>>(4)?.map(i64::unsigned_abs);
    Ok(Sums { last_at: row.get(3)?, context, count: count(5)?, tokens })
}

pub fn payer(db: &Connection, id: i64) -> Sql<Option<Payer>> {
    let payer = |row: &Row<'_>| {
        let mut payer = Payer::default();
        (payer.runtime, payer.agent, payer.channel, payer.project, payer.solo) = row.try_into()?;
        Ok(payer)
    };
    let sql = "SELECT runtime, agent, channel, project, solo FROM payers WHERE id = ?";
    db.prepare_cached(sql)?.query_row([id], payer).optional()
}

fn models(db: &Connection, prices: &Prices) -> Sql<HashMap<i64, (String, Option<Price>)>> {
    let model = |row: &Row<'_>| {
        let (id, name): (i64, String) = row.try_into()?;
        let price = prices.of(&name);
        Ok((id, (name, price)))
    };
    db.prepare_cached("SELECT id, name FROM models")?.query_map([], model)?.collect()
}
