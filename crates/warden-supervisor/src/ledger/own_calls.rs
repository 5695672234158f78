//! Copies our own model calls into the ledger, because the main store keeps them only for a limited
//! time.

use rusqlite::{OptionalExtension, Row};
use warden_burn::{Extras, Payer};
use warden_core::Result;

use super::call::{Call, Role};
use super::writing::{Batch, Position};
use super::{Ledger, id_of};
use crate::base::store::{JOB_SUBJECT_PREFIX, PROBE_SUBJECT_PREFIX, Store};

impl Ledger {
    /// Returns all of our own model calls in the main store, or an empty batch if they have not
    /// changed since `ledger` last imported them. The ledger recognises repeated calls by their
    /// ids.
    pub(super) fn own_calls(&self, ledger: &Store) -> Result<Batch> {
        let mut batch = Batch::default();
        let source = id_of(Payer::WARDEN);
        let sql = "SELECT count(*) || ' ' || max(at) FROM model_calls WHERE model NOT NULL";
        let stamp: Option<String> =
            self.base.store().with(|db| db.query_row(sql, [], |row| row.get(0)))?;
        let sql = "SELECT stamp FROM sources WHERE id = ?";
        let known = ledger.with(|db| db.query_row(sql, [source], |row| row.get(0)).optional())?;
        let Some(stamp) = stamp.map(|text| id_of(&text)).filter(|stamp| Some(*stamp) != known)
        else {
            return Ok(batch);
        };
        let sql = "SELECT id, at, chat, model, input, output, cache_write, cache_read \
            FROM model_calls WHERE model NOT NULL";
        self.base.store().with(|db| {
            db.prepare(sql)?.query_map([], |row| add(&mut batch, row))?.collect::<Result<(), _>>()
        })?;
        batch.positions.push((source, Position { stamp, ..Position::default() }));
        Ok(batch)
    }
}

fn add(batch: &mut Batch, row: &Row<'_>) -> rusqlite::Result<()> {
    let (number, at, subject, model): (i64, i64, String, String) = row.try_into()?;
    let count = |column| row.get(column).map(i64::unsigned_abs);
    let purpose = match () {
        () if subject.starts_with(JOB_SUBJECT_PREFIX) => "jobs",
        () if subject.starts_with(PROBE_SUBJECT_PREFIX) => "probes",
        () => "summaries",
    };
    let call = Call {
        id: id_of(&format!("{} {number} {at}", Payer::WARDEN)),
        payer: id_of(&format!("{} {purpose}", Payer::WARDEN)),
        model: id_of(&model),
        at,
        count: 1,
        tokens: [count(4)?, count(5)?, count(6)?, 0, count(7)?].into(),
        role: Role::Aside,
        extras: Extras::default(),
    };
    batch.payers.entry(call.payer).or_insert_with(|| (0, Payer::warden(purpose)));
    batch.models.insert(call.model, model);
    batch.calls.extend((call.tokens.total() > 0).then_some(call));
    Ok(())
}
