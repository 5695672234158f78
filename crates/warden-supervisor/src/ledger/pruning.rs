//! Folding old calls into their sums. The ids stay, so that no call is ever counted twice.

use rusqlite::Row;
use warden_burn::{Price, Prices};
use warden_core::{Result, Timestamp};

use super::call::{Call, RowKey, Sums, quarter_of};
use crate::Supervisor;

impl Supervisor {
    /// Returns how many calls from before `cutoff` lose their own entry.
    pub(crate) fn fold_calls(&self, cutoff: Timestamp, dry_run: bool) -> Result<usize> {
        let Some(ledger) = self.existing_ledger()? else { return Ok(0) };
        let prices = self.0.parts.prices.clone().unwrap_or_else(Prices::built_in);
        let fold = |row: &Row<'_>| {
            let key: RowKey = (row.get(0)?, row.get(1)?, row.get(2)?);
            let calls: Vec<_> = Call::unpack(key, row.get_ref(3)?.as_blob()?).collect();
            // Such a price cannot be worked out from a sum.
            let needs_each =
                prices.of(row.get_ref(4)?.as_str()?).is_some_and(Price::depends_on_size);
            let Sums { last_at: at, count, tokens, .. } = Sums::of(&calls);
            let sum =
                |first: &Call| Call { id: 0, at, count, tokens, shows_context: false, ..*first };
            let folded = calls.first().filter(|_| calls.len() > 1 && !needs_each).map(sum);
            Ok(folded.map(|sum| (key, calls.len(), sum.pack(Vec::new()))))
        };
        ledger.note(|changes| {
            let db = changes.connection();
            let mut select = db.prepare(
                "SELECT quarter, payer, model, calls, name FROM spend JOIN models ON id = model \
                 WHERE quarter < ? AND count > 1",
            )?;
            let rows = select.query_map([quarter_of(cutoff.as_millisecond())], fold)?;
            let folded = rows.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()?;
            // Written anew and not in place, so that the room of the calls is used again.
            let sql = "REPLACE INTO spend SELECT quarter, payer, model, last_at, context, count, \
                input, output, cache_write, cache_write_1h, cache_read, ? \
                FROM spend WHERE (quarter, payer, model) = (?, ?, ?)";
            for ((quarter, payer, model), _, sum) in folded.iter().filter(|_| !dry_run) {
                db.prepare_cached(sql)?.execute((sum, quarter, payer, model))?;
            }
            Ok(folded.iter().map(|(_, calls, _)| calls).sum())
        })
    }
}
