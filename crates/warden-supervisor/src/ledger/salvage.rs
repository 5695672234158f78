//! Copies what can be read from a damaged ledger into a new one. The rest is read again from the
//! sources, and no call is counted twice.

use rusqlite::Connection;
use rusqlite::types::Value;

use super::call::{Call, Role};
use super::writing::add_to_row;
use crate::base::store::{Json, Sql, copy_rows, each_row};

pub fn salvage(old: &Connection, new: &Connection) -> Sql {
    let has_names = copy_rows(old, new, "payers")? & copy_rows(old, new, "models")?;
    // Keep the counters only if every `spend` row is readable. A counter that is ahead of the
    // stored entries would never add the lost amounts again.
    let has_counters = each_row(old, "spend", |_| Ok(true))?
        & copy_rows(old, new, "counters")?
        & (new.execute("DELETE FROM counters WHERE NOT json_valid(reading)", [])? == 0);
    let has_totals = copy_rows(old, new, "totals")?
        & (new.execute("DELETE FROM totals WHERE NOT json_valid(models)", [])? == 0);
    copy_rows(old, new, "seen")?;
    new.execute_batch("CREATE TEMP TABLE kept (id INTEGER PRIMARY KEY, quarter)")?;
    let mut is_known =
        new.prepare("SELECT 1 FROM spend WHERE (quarter, payer, model) = (?, ?, ?)")?;
    let mut was_seen = new.prepare("SELECT 1 FROM seen WHERE id = ?")?;
    let mut keep = new.prepare("INSERT OR IGNORE INTO kept VALUES (?, ?)")?;
    let mut folded = Vec::new();
    let has_calls = each_row(old, "spend", |values| {
        use Value::{Blob, Integer};
        let Some([Integer(quarter), Integer(payer), Integer(model), .., Blob(packed)]) =
            values.get(..12)
        else {
            return Ok(false);
        };
        let key = (*quarter, *payer, *model);
        let mut calls = Vec::new();
        if is_known.exists(key)? {
            return Ok(true);
        }
        for call in Call::unpack(key, packed) {
            // A counter's increases are never listed in `seen`. If the counters are lost they are
            // counted again from zero, so their old increases must be dropped.
            if call.id == 0
                || call.role == Role::Remainder
                || has_counters
                || was_seen.exists([call.id])?
            {
                keep.execute((call.id, quarter))?;
                folded.extend((call.id == 0).then_some(*quarter));
                calls.push(call);
            }
        }
        add_to_row(new, &calls).map(|()| true)
    })?;
    // A call that was folded into a sum is known only by its entry in `seen`, so keep the entries
    // of the quarter hours that have such sums.
    new.execute(
        "DELETE FROM seen WHERE quarter NOT IN (SELECT value FROM json_each(?))",
        [Json(folded)],
    )?;
    new.execute_batch(
        "INSERT INTO seen (id, quarter) SELECT * FROM kept WHERE id != 0 \
         ON CONFLICT DO UPDATE SET quarter = excluded.quarter",
    )?;
    match (has_counters, has_names && has_calls && has_totals) {
        (true, true) => copy_rows(old, new, "sources").map(drop),
        (true, false) => Ok(()),
        (false, _) => new.execute_batch("DELETE FROM counters"),
    }
}
