//! Reading the ledger.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use rusqlite::{Connection, Row};
use warden_burn::{Payer, Price, Prices, Spend, Tally};
use warden_core::{Result, Timestamp};

use super::call::{Call, Sums, quarter_of};
use crate::Supervisor;
use crate::store::Sql;

impl Supervisor {
    /// Shows `visit` all that the ledger holds for `period`, oldest first, at these `prices`. It
    /// blocks, and reads no source: [`meter`](Self::meter) does that.
    pub fn spend(
        &self,
        period: RangeInclusive<Timestamp>,
        prices: &Prices,
        visit: impl FnMut(&Spend<'_>),
    ) -> Result<()> {
        self.read_ledger(period, prices, false, visit)
    }

    /// The same, call by call, in no order within a quarter of an hour. A counter's rise is one.
    pub fn calls(
        &self,
        period: RangeInclusive<Timestamp>,
        prices: &Prices,
        visit: impl FnMut(&Spend<'_>),
    ) -> Result<()> {
        self.read_ledger(period, prices, true, visit)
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
        self.ledger()?.with(|db| {
            // One snapshot, or a row could name a payer that was added after the payers were read.
            let db = db.transaction()?;
            let (payers, models) = (payers(&db)?, models(&db, prices)?);
            let mut select = db.prepare_cached(
                "SELECT * FROM spend WHERE quarter BETWEEN ? AND ? ORDER BY quarter",
            )?;
            let mut rows = select.query(edges)?;
            while let Some(row) = rows.next()? {
                let key = (row.get(0)?, row.get(1)?, row.get(2)?);
                let Some((payer, (model, price))) = payers.get(&key.1).zip(models.get(&key.2))
                else {
                    continue;
                };
                let mut show = |sums: Sums, cost| {
                    // A row that is cut down to nothing has no last call.
                    if let Ok(at) = Timestamp::from_millisecond(sums.last_at) {
                        let tally = Tally::new(sums.count, sums.tokens, cost);
                        let mut spend = Spend::new(payer, model, at, tally);
                        spend.context = sums.context;
                        visit(&spend);
                    }
                };
                if one_by_one || edges.contains(&key.0) || price.is_some_and(Price::depends_on_size)
                {
                    let calls = Call::unpack(key, row.get_ref(11)?.as_blob()?);
                    let calls: Vec<_> = calls.filter(|call| millis.contains(&call.at)).collect();
                    for calls in calls.chunks(if one_by_one { 1 } else { usize::MAX }) {
                        let cost = |price| calls.iter().map(|call| cost_of(call, price)).sum();
                        show(Sums::of(calls), price.map(cost));
                    }
                } else {
                    let sums = sums_in(row)?;
                    let cost = price.map(|price| price.of_sum(&sums.tokens));
                    show(sums, cost);
                }
            }
            Ok(())
        })
    }
}

/// A counter does not tell how long each prompt was.
fn cost_of(call: &Call, price: &Price) -> f64 {
    if call.count == 1 { price.of_call(&call.tokens) } else { price.of_sum(&call.tokens) }
}

fn sums_in(row: &Row<'_>) -> Sql<Sums> {
    let count = |column| row.get(column).map(i64::unsigned_abs);
    let tokens = [count(6)?, count(7)?, count(8)?, count(9)?, count(10)?].into();
    let context = row.get::<_, Option<i64>>(4)?.map(i64::unsigned_abs);
    Ok(Sums { last_at: row.get(3)?, context, count: count(5)?, tokens })
}

fn payers(db: &Connection) -> Sql<HashMap<i64, Payer>> {
    let payer = |row: &Row<'_>| {
        let (id, mut payer) = (row.get(5)?, Payer::default());
        (payer.runtime, payer.agent, payer.channel, payer.project, payer.solo) = row.try_into()?;
        Ok((id, payer))
    };
    db.prepare_cached("SELECT runtime, agent, channel, project, solo, id FROM payers")?
        .query_map([], payer)?
        .collect()
}

type Models<'a> = HashMap<i64, (String, Option<&'a Price>)>;

fn models<'a>(db: &Connection, prices: &'a Prices) -> Sql<Models<'a>> {
    let model = |row: &Row<'_>| {
        let (id, name): (i64, String) = row.try_into()?;
        let price = prices.of(&name);
        Ok((id, (name, price)))
    };
    db.prepare_cached("SELECT id, name FROM models")?.query_map([], model)?.collect()
}
