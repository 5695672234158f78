//! Writes newly read calls to the ledger. The calls and the cursors that follow them are committed
//! together.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, params};
use warden_burn::{Payer, Tokens};
use warden_core::Result;

use super::call::{Call, RowKey, Sums, quarter_of};
use super::id_of;
use super::intake::Stamps;
use super::remainders::{self, Total};
use crate::base::store::{FileId, Json, Sql, Store, whole};

const REMEMBER: &str = "INSERT OR IGNORE INTO seen VALUES (?, ?, 0)";

/// How far a source has been read, and the state that is needed to continue from there.
#[derive(Default)]
pub struct Position {
    pub stamp: i64,
    pub skipped: u64,
    pub cursor: String,
    /// The serialized state that the [reader](super::reader) needs to continue.
    pub memory: Vec<u8>,
}

/// What has been read from sources and has not been committed yet.
#[derive(Default)]
pub struct Batch {
    pub calls: Vec<Call>,
    /// The latest values of running totals. Each entry's `id` is that of its counter.
    pub counters: Vec<Call>,
    pub totals: Vec<Total>,
    /// Maps the id under which a call is counted to the id that the server gave it, where the two
    /// differ.
    pub given_ids: BTreeMap<i64, i64>,
    /// The payers by id, each with a rank of how sure the source is about it. A higher rank wins.
    pub payers: BTreeMap<i64, (u8, Payer)>,
    pub models: BTreeMap<i64, String>,
    pub positions: Vec<(i64, Position)>,
}

impl Batch {
    pub fn append(&mut self, part: Self) {
        self.calls.extend(part.calls);
        self.counters.extend(part.counters);
        self.totals.extend(part.totals);
        self.given_ids.extend(part.given_ids);
        self.models.extend(part.models);
        self.positions.extend(part.positions);
        for (id, claim) in part.payers {
            if self.payers.get(&id).is_none_or(|(sureness, _)| *sureness <= claim.0) {
                self.payers.insert(id, claim);
            }
        }
    }
}

pub fn stamps_in(ledger: &Store) -> Result<Stamps> {
    let stamp =
        |row: &rusqlite::Row<'_>| Ok((row.get(0)?, (row.get(1)?, row.get::<_, u32>(2)?.into())));
    ledger.with(|db| {
        db.prepare("SELECT id, stamp, skipped FROM sources")?.query_map([], stamp)?.collect()
    })
}

pub fn position_in(ledger: &Store, source: i64) -> Result<Position> {
    let sql = "SELECT stamp, skipped, cursor, memory FROM sources WHERE id = ?";
    let position = |row: &rusqlite::Row<'_>| {
        Ok(Position {
            stamp: row.get(0)?,
            skipped: row.get::<_, u32>(1)?.into(),
            cursor: row.get(2)?,
            memory: row.get(3)?,
        })
    };
    ledger.with(|db| db.prepare_cached(sql)?.query_row([source], position))
}

/// Commits `batch` and empties it. `file` is the ledger file whose cursors the batch was read from,
/// and the commit fails if that file has been replaced.
pub fn write_batch(ledger: &Store, file: Option<FileId>, batch: &mut Batch) -> Result<()> {
    if batch.calls.is_empty() && batch.positions.is_empty() {
        return Ok(());
    }
    ledger.note_in(file, |changes| {
        let db = changes.connection();
        write_names(db, batch)?;
        let mut calls = std::mem::take(&mut batch.calls);
        merge_reports(&mut calls);
        replace_merged(db, &calls, &std::mem::take(&mut batch.given_ids))?;
        keep_new_or_improved(db, &mut calls)?;
        for reading in std::mem::take(&mut batch.counters) {
            calls.extend(counter_increase(db, reading)?);
        }
        calls.sort_unstable_by_key(Call::row_key);
        calls
            .chunk_by(|a, b| a.row_key() == b.row_key())
            .try_for_each(|row| add_to_row(db, row))?;
        remainders::update(db, std::mem::take(&mut batch.totals), &calls)?;
        calls.clear();
        batch.calls = calls;
        Ok(())
    })
}

fn write_names(db: &Connection, batch: &mut Batch) -> Sql {
    let mut claim = db.prepare_cached(
        "REPLACE INTO payers SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7 \
         WHERE NOT EXISTS (SELECT 1 FROM payers WHERE id = ?1 AND sureness > ?2)",
    )?;
    for (id, (sureness, payer)) in std::mem::take(&mut batch.payers) {
        claim.execute((
            id,
            sureness,
            payer.runtime,
            payer.agent,
            payer.channel,
            payer.project,
            payer.solo,
        ))?;
    }
    for model in std::mem::take(&mut batch.models) {
        db.prepare_cached("INSERT OR IGNORE INTO models VALUES (?, ?)")?.execute(model)?;
    }
    let mut advance = db.prepare_cached("REPLACE INTO sources VALUES (?, ?, ?, ?, ?)")?;
    for (id, position) in batch.positions.drain(..) {
        advance.execute((
            id,
            position.stamp,
            u32::try_from(position.skipped).unwrap_or(u32::MAX),
            position.cursor,
            position.memory,
        ))?;
    }
    Ok(())
}

/// Merges duplicate reports, leaving one entry for each call, sorted by id.
fn merge_reports(calls: &mut Vec<Call>) {
    calls.sort_unstable_by_key(|call| call.id);
    calls.dedup_by(|next, kept| {
        let is_same = next.id == kept.id;
        *kept = if is_same { kept.merged(*next) } else { *kept };
        is_same
    });
}

/// Reduces `calls` to what has to be inserted: new calls, and improved reports of known calls. A
/// row with an outdated report is deleted from the ledger, and its other calls are added to `calls`
/// to be inserted again.
fn keep_new_or_improved(db: &Connection, calls: &mut Vec<Call>) -> Sql {
    let mut remember = db.prepare_cached(REMEMBER)?;
    let mut look_up = db.prepare_cached("SELECT quarter FROM seen WHERE id = ?")?;
    let mut known = BTreeMap::<i64, BTreeMap<i64, Call>>::new();
    let mut new = 0;
    for at in 0..calls.len() {
        let call = calls[at];
        if remember.execute((call.id, quarter_of(call.at)))? > 0 {
            calls[new] = call;
            new += 1;
        } else {
            known
                .entry(look_up.query_row([call.id], |row| row.get(0))?)
                .or_default()
                .insert(call.id, call);
        }
    }
    calls.truncate(new);

    for (quarter, reports) in known {
        for (key, mut row) in rows_in(db, quarter)? {
            let better = |old: &Call| {
                reports.get(&old.id).map(|report| old.merged(*report)).filter(|new| new != old)
            };
            let improved: Vec<_> = row.iter().filter_map(better).collect();
            if improved.is_empty() {
                continue;
            }
            row.retain(|old| better(old).is_none());
            take_row(db, key)?;
            for call in &improved {
                db.prepare_cached("UPDATE seen SET quarter = ?2 WHERE id = ?1")?
                    .execute((call.id, quarter_of(call.at)))?;
            }
            calls.extend(row.into_iter().chain(improved));
        }
    }
    Ok(())
}

/// Corrects entries from version 1 of the ledger, which counted all calls that shared a server id
/// as one call, the largest. Such an entry is removed when the same call is `read` again under an
/// id of its own.
fn replace_merged(db: &Connection, read: &[Call], given_ids: &BTreeMap<i64, i64>) -> Sql {
    let mut look_up =
        db.prepare_cached("SELECT quarter FROM seen WHERE id = ? AND may_be_several")?;
    for (call, given_id) in read.iter().filter_map(|call| Some((call, *given_ids.get(&call.id)?))) {
        let Some(quarter) = look_up.query_row([given_id], |row| row.get(0)).optional()? else {
            continue;
        };
        let entries = rows_in(db, quarter)?.into_iter().flat_map(|(_, calls)| calls);
        let update = match entries.into_iter().find(|old| old.id == given_id) {
            Some(old) if old.tokens.prompt() == call.tokens.prompt() => {
                remove_from_row(db, &old)?;
                // The first of those calls may still be counted under the server's id.
                "DELETE FROM seen WHERE id = ?"
            }
            None if quarter == quarter_of(call.at) => {
                // The old entry has been folded into a sum, so that sum already includes this call.
                db.prepare_cached(REMEMBER)?.execute((call.id, quarter))?;
                "UPDATE seen SET may_be_several = 0 WHERE id = ?"
            }
            _ => continue,
        };
        db.prepare_cached(update)?.execute([given_id])?;
    }
    Ok(())
}

fn rows_in(db: &Connection, quarter: i64) -> Sql<Vec<(RowKey, Vec<Call>)>> {
    let row = |row: &rusqlite::Row<'_>| {
        let key = (quarter, row.get(0)?, row.get(1)?);
        Ok((key, Call::unpack(key, row.get_ref(2)?.as_blob()?).collect()))
    };
    db.prepare_cached("SELECT payer, model, calls FROM spend WHERE quarter = ?")?
        .query_map([quarter], row)?
        .collect()
}

/// Stores a counter's new `reading`, and returns its increase since the previous reading as one
/// entry, dated at the counter's last call. Returns `None` if it has not increased.
fn counter_increase(db: &Connection, reading: Call) -> Sql<Option<Call>> {
    let mut select = db.prepare_cached("SELECT reading FROM counters WHERE id = ?")?;
    let before: Option<Json<(u64, Tokens)>> =
        select.query_row([reading.id], |row| row.get(0)).optional()?;
    let (count, tokens) = before.map(|json| json.0).unwrap_or_default();
    let now = (reading.count.max(count), reading.tokens.zip_with(tokens, u64::max));
    db.prepare_cached("REPLACE INTO counters VALUES (?, ?)")?.execute((reading.id, Json(now)))?;
    let id = reading.id ^ id_of(&now.1.total().to_string());
    let rise = Call {
        id,
        count: now.0 - count,
        tokens: now.1.zip_with(tokens, u64::saturating_sub),
        ..reading
    };
    Ok((now != (count, tokens)).then_some(rise))
}

/// Adds `calls` to their row of the `spend` table, creating the row if necessary. All of them must
/// have the same row key.
pub fn add_to_row(db: &Connection, calls: &[Call]) -> Sql {
    let Some((quarter, payer, model)) = calls.first().map(Call::row_key) else { return Ok(()) };
    let mut insert = db.prepare_cached(
        "INSERT OR IGNORE INTO spend VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )?;
    let Sums { last_at, context, count, tokens } = Sums::of(calls);
    let [input, output, write, write_1h, read] = tokens.to_array().map(whole);
    let packed = calls.iter().fold(Vec::new(), |bytes, call| call.pack(bytes));
    let context = context.map(whole);
    let count = whole(count);
    if insert.execute(params![
        quarter,
        payer,
        model,
        last_at,
        context,
        count,
        input,
        output,
        write,
        write_1h,
        read,
        packed,
        calls.iter().any(Call::has_extras)
    ])? > 0
    {
        return Ok(());
    }
    drop(insert);
    add_to_row(db, &[&take_row(db, (quarter, payer, model))?, calls].concat())
}

pub fn remove_from_row(db: &Connection, call: &Call) -> Sql {
    let mut row = take_row(db, call.row_key())?;
    row.retain(|other| other != call);
    add_to_row(db, &row)
}

/// Deletes the `spend` row with this key, which must exist, and returns its calls.
pub fn take_row(db: &Connection, key: RowKey) -> Sql<Vec<Call>> {
    let sql = "DELETE FROM spend WHERE (quarter, payer, model) = (?, ?, ?) RETURNING calls";
    let packed: Vec<u8> = db.prepare_cached(sql)?.query_row(key, |row| row.get(0))?;
    Ok(Call::unpack(key, &packed).collect())
}
