//! Shrinks the ledger by replacing old calls with their sums. The calls' ids are kept, so that no
//! call is ever counted twice.

use std::collections::BTreeMap;

use rusqlite::Row;
use warden_burn::Extras;
use warden_core::{Result, Timestamp};

use super::Ledger;
use super::call::{Call, Role, RowKey, Sums, quarter_of, start_of};

impl Ledger {
    /// Replaces the individual calls from before `cutoff` with their sums, unless `dry_run` is set.
    /// Returns how many calls that affects.
    pub fn fold_calls(&self, cutoff: Timestamp, dry_run: bool) -> Result<usize> {
        let Some(ledger) = self.existing_store()? else { return Ok(0) };
        let prices = self.prices();
        let fold_row = |row: &Row<'_>| {
            let key: RowKey = (row.get(0)?, row.get(1)?, row.get(2)?);
            let calls: Vec<_> = Call::unpack(key, row.get_ref(3)?.as_blob()?).collect();
            // A price that depends on the size of each prompt cannot be computed from a sum.
            let needs_each = prices
                .of(row.get_ref(4)?.as_str()?)
                .is_some_and(|price| price.at(start_of(key.0)).depends_on_size());
            let folded = fold(&calls);
            let is_shorter = folded.len() < calls.len() && !needs_each;
            let packed = folded.iter().fold(Vec::new(), |bytes, call| call.pack(bytes));
            Ok(is_shorter.then_some((key, calls.len(), packed)))
        };
        ledger.note(|changes| {
            let db = changes.connection();
            let mut select = db.prepare(
                "SELECT quarter, payer, model, calls, name FROM spend JOIN models ON id = model \
                 WHERE quarter < ? AND count > 1",
            )?;
            let rows = select.query_map([quarter_of(cutoff.as_millisecond())], fold_row)?;
            let folded = rows.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()?;
            // The row is replaced instead of updated in place, so that SQLite reuses the freed
            // space.
            let sql = "REPLACE INTO spend SELECT quarter, payer, model, last_at, context, count, \
                input, output, cache_write, cache_write_1h, cache_read, ?, has_extras \
                FROM spend WHERE (quarter, payer, model) = (?, ?, ?)";
            for ((quarter, payer, model), _, sum) in folded.iter().filter(|_| !dry_run) {
                db.prepare_cached(sql)?.execute((sum, quarter, payer, model))?;
            }
            Ok(folded.iter().map(|(_, calls, _)| calls).sum())
        })
    }
}

/// Merges `calls` into one sum for each price (fast or not, regional or not). Remainders stay
/// separate, because they may have to be recomputed.
fn fold(calls: &[Call]) -> Vec<Call> {
    let mut folded = Vec::new();
    let mut alike = BTreeMap::<_, Vec<Call>>::new();
    for call in calls {
        let Extras { fast, regional, .. } = call.extras;
        match call.role {
            Role::Remainder => folded.push(*call),
            _ => alike.entry((fast, regional)).or_default().push(*call),
        }
    }
    for calls in alike.values() {
        let Sums { last_at: at, count, tokens, .. } = Sums::of(calls);
        let mut sum = Call { id: 0, at, count, tokens, role: Role::Other, ..calls[0] };
        sum.extras.web_searches = calls.iter().map(|call| call.extras.web_searches).sum();
        folded.push(sum);
    }
    folded
}
