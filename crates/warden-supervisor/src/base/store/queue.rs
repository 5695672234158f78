//! The `outbox` table, which holds the queued wakes, alerts, follow-ups and pages.

use std::collections::BTreeMap;
use std::time::Duration;

use rusqlite::{OptionalExtension, Params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warden_core::time::after;
use warden_core::{Page, Result, Timestamp};

use super::values::Json;
use super::{Changes, Sql, Store};
use crate::base::chat::ChatId;

/// How long a closed item is kept. Until then its key prevents a duplicate from being queued.
const KEPT_MILLIS: i64 = 30 * 86_400_000;
/// The longest time that a retry is ever postponed. An item that is due later than this was queued
/// before the clock was set back, and is treated as due.
const LONGEST_DELAY_MILLIS: i64 = 3_600_000;
/// The SQL condition for an item that is due. `?2` is the time, and `?3` is `LONGEST_DELAY_MILLIS`.
const IS_DUE: &str = "closed_at IS NULL AND (due_at <= ?2 OR due_at > ?2 + ?3)";

/// A queue in the outbox. Each lane is drained separately, so that a slow model or a frozen gateway
/// does not delay the other lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Wakes,
    Alerts,
    FollowUps,
}

impl Lane {
    pub fn name(self) -> &'static str {
        match self {
            Self::Wakes => "wakes",
            Self::Alerts => "alerts",
            Self::FollowUps => "follow-ups",
        }
    }

    /// The stored form of `item`: an object whose one key says what the item is.
    fn tagged<T>(self, item: &T) -> Json<BTreeMap<&'static str, &T>> {
        let tag = match self {
            Self::Wakes => "wake",
            Self::Alerts => "alert",
            Self::FollowUps => "follow_up",
        };
        Json(BTreeMap::from([(tag, item)]))
    }
}

/// Deserializes a stored item, whichever lane's tag it is wrapped in.
#[derive(Deserialize)]
enum Tagged<T> {
    #[serde(rename = "wake", alias = "alert", alias = "follow_up")]
    Item(T),
}

/// A queued item that is due for delivery.
pub struct Queued<T> {
    pub key: String,
    /// Failed attempts so far.
    pub attempts: u32,
    pub expired: bool,
    pub item: T,
}

impl Store {
    /// The keys of the lane's items that are due, oldest first.
    pub fn due_keys(&self, lane: Lane, now: Timestamp) -> Result<Vec<String>> {
        let sql = format!("SELECT key FROM outbox WHERE lane = ?1 AND {IS_DUE} ORDER BY rowid");
        let values = (lane.name(), now.as_millisecond(), LONGEST_DELAY_MILLIS);
        self.with(|db| db.prepare_cached(&sql)?.query_map(values, |row| row.get(0))?.collect())
    }

    /// The item with this `key`, if it is still due.
    pub fn due_item<T: DeserializeOwned>(
        &self,
        key: &str,
        now: Timestamp,
    ) -> Result<Option<Queued<T>>> {
        let sql = format!(
            "SELECT key, attempts, expires_at < ?2, item FROM outbox WHERE key = ?1 AND {IS_DUE}"
        );
        let queued = |row: &rusqlite::Row<'_>| {
            let (key, attempts, expired, Json(Tagged::Item(item))) = row.try_into()?;
            Ok(Queued { key, attempts, expired, item })
        };
        let values = (key, now.as_millisecond(), LONGEST_DELAY_MILLIS);
        self.with(|db| db.prepare_cached(&sql)?.query_row(values, queued).optional())
    }

    /// Returns how many items are waiting, and how many of those have failed more than five times.
    /// Pages are not counted.
    pub fn backlog(&self) -> Result<(u32, u32)> {
        let sql = "SELECT count(*), count(*) FILTER (WHERE attempts > 5) FROM outbox \
            WHERE closed_at IS NULL AND lane NOT GLOB 'pages-*'";
        self.with(|db| db.query_row(sql, [], |row| row.try_into()))
    }

    /// The page that has waited longest in `lane`, with its key.
    pub fn next_page(&self, lane: &str) -> Result<Option<(String, Page)>> {
        let sql = "SELECT key, item FROM outbox WHERE rowid = (SELECT rowid FROM outbox \
            WHERE lane = ? AND closed_at IS NULL ORDER BY due_at, rowid LIMIT 1)";
        let found = |row: &rusqlite::Row<'_>| row.try_into().map(|(key, Json(page))| (key, page));
        self.with(|db| db.prepare_cached(sql)?.query_row([lane], found).optional())
    }

    /// Whether an item with this key has been queued, even if it has since been closed. Asking also
    /// extends the time for which a closed item is kept.
    pub fn was_queued(&self, key: &str, now: Timestamp) -> Result<bool> {
        let sql = "SELECT closed_at FROM outbox WHERE key = ?";
        let now = now.as_millisecond();
        let closed: Option<Option<i64>> =
            self.with(|db| db.prepare_cached(sql)?.query_row([key], |row| row.get(0)).optional())?;
        if closed.flatten().is_some_and(|at| now - at > KEPT_MILLIS / 10) {
            self.note(|changes| {
                changes.run("UPDATE outbox SET closed_at = ? WHERE key = ?", (now, key))
            })?;
        }
        Ok(closed.is_some())
    }
}

impl Changes<'_> {
    /// Queues `item`, unless an item with the same `key` has already been queued. Returns whether
    /// it was added.
    pub fn queue(
        &self,
        lane: Lane,
        key: &str,
        item: &impl Serialize,
        now: Timestamp,
        lifetime: Duration,
    ) -> Sql<bool> {
        let sql = "INSERT OR IGNORE INTO outbox (key, lane, due_at, expires_at, item) VALUES (?, ?, ?, ?, ?)";
        let expires_at = after(now, lifetime).as_millisecond();
        self.run(sql, (key, lane.name(), now.as_millisecond(), expires_at, lane.tagged(item)))
    }

    /// Queues `page`, replacing any waiting page with the same slug. Each version gets a new key,
    /// so that finishing the delivery of an older version cannot remove the newer one.
    pub fn queue_page(&self, lane: &str, page: &Page, now: Timestamp, lifetime: Duration) -> Sql {
        let start = format!("{lane} {} ", page.slug);
        self.unqueue_page(lane, &page.slug)?;
        let sql = "INSERT INTO outbox (key, lane, due_at, expires_at, item) \
            VALUES (? || hex(randomblob(8)), ?, ?, ?, ?)";
        let [now, end] = [now, after(now, lifetime)].map(Timestamp::as_millisecond);
        self.run(sql, (&start, lane, now, end, Json(page))).map(drop)
    }

    pub fn unqueue_page(&self, lane: &str, slug: &str) -> Sql {
        let sql = "DELETE FROM outbox WHERE key > ?1 AND key < ?1 || '~'";
        self.run(sql, [format!("{lane} {slug} ")]).map(drop)
    }

    /// Records an attempt to deliver a page. If `is_done`, the page is removed, and otherwise it
    /// moves to the back of its lane.
    pub fn settle_page(&self, key: &str, is_done: bool) -> Sql {
        let sql = match is_done {
            true => "DELETE FROM outbox WHERE key = ?",
            false => {
                "UPDATE outbox SET attempts = attempts + 1, due_at = (SELECT max(due_at) + 1 FROM outbox others \
                WHERE others.lane = outbox.lane AND others.closed_at IS NULL) WHERE key = ?"
            }
        };
        self.run(sql, [key]).map(drop)
    }

    /// Postpones an item to `until`, and stores its current content and number of attempts.
    pub fn put_off(&self, lane: Lane, queued: &Queued<impl Serialize>, until: Timestamp) -> Sql {
        let sql = "UPDATE outbox SET due_at = ?, attempts = ?, item = ? WHERE key = ?";
        self.run(
            sql,
            (until.as_millisecond(), queued.attempts, lane.tagged(&queued.item), &queued.key),
        )
        .map(drop)
    }

    pub fn set_item(&self, lane: Lane, key: &str, item: &impl Serialize) -> Sql {
        self.run("UPDATE outbox SET item = ? WHERE key = ?", (lane.tagged(item), key)).map(drop)
    }

    pub fn close_wakes_of(&self, chat: &ChatId, now: Timestamp) -> Sql {
        self.close("item -> '$.wake.chat' = json(?)", (now.as_millisecond(), Json(chat)))
    }

    /// Sets an item's expiry to `until`.
    pub fn renew(&self, key: &str, until: Timestamp) -> Sql {
        self.run("UPDATE outbox SET expires_at = ? WHERE key = ?", (until.as_millisecond(), key))
            .map(drop)
    }

    pub fn close_item(&self, key: &str, now: Timestamp) -> Sql {
        self.close("key = ?", (now.as_millisecond(), key))
    }

    pub fn close_all_but_newest(&self, lane: Lane, keep: u32, now: Timestamp) -> Sql {
        let older = "rowid IN (SELECT rowid FROM outbox \
            WHERE lane = ? AND closed_at IS NULL ORDER BY rowid DESC LIMIT -1 OFFSET ?)";
        self.close(older, (now.as_millisecond(), lane.name(), keep))
    }

    /// Closes the items that match the SQL condition `which`. The first of `values` is the closing
    /// time, and the rest are the condition's parameters.
    fn close(&self, which: &str, values: impl Params) -> Sql {
        // SQLite would not reuse the space of a row that shrank in place, so the row is replaced.
        let sql = format!(
            "REPLACE INTO outbox (key, lane, due_at, expires_at, attempts, closed_at, item) \
            SELECT key, lane, due_at, expires_at, attempts, ?, 'null' FROM outbox WHERE {which}"
        );
        self.run(&sql, values).map(drop)
    }

    /// Moves the expiry of the open items by `millis`, so that a sleep, or a jump of the clock in
    /// either direction, does not count toward an item's lifetime.
    pub fn shift_lifetimes(&self, millis: i64, now: Timestamp) -> Sql {
        // If the shift would make an item expire, the item was queued after the jump, so leave it
        // alone.
        let sql = "UPDATE outbox SET expires_at = expires_at + ?1 \
            WHERE closed_at IS NULL AND expires_at + ?1 > ?2";
        self.run(sql, (millis, now.as_millisecond())).map(drop)
    }

    /// Deletes expired pages, and the items, readings and rotations that have been closed for
    /// longer than `KEPT_MILLIS`.
    pub fn forget_closed(&self, now: Timestamp) -> Sql {
        let before = now.as_millisecond() - KEPT_MILLIS;
        self.run("DELETE FROM outbox WHERE closed_at < ?", [before])?;
        let expired = "DELETE FROM outbox WHERE lane GLOB 'pages-*' AND expires_at < ?";
        self.run(expired, [now.as_millisecond()])?;
        self.run("DELETE FROM readings WHERE closed_at < ?", [before])?;
        // A closed rotation is normally removed by its follow-up, but a damaged store can have lost
        // that follow-up.
        self.run("DELETE FROM rotations WHERE closed_at < ?", [before]).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::super::JOURNAL;
    use super::*;

    #[test]
    fn a_closed_item_gives_up_its_room_and_keeps_its_twin_out() {
        let store = Store::in_memory(JOURNAL, false).unwrap();
        let now = Timestamp::UNIX_EPOCH;
        let item = 1;
        let day = Duration::from_hours(24);
        let used = || -> i64 {
            let sql =
                "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count";
            store.with(|db| db.query_row(sql, [], |row| row.get(0))).unwrap()
        };
        let keys = (0..500).map(|key| key.to_string()).collect::<Vec<_>>();
        let at_first = used();
        for key in &keys {
            store.note(|changes| changes.queue(Lane::FollowUps, key, &item, now, day)).unwrap();
            let as_long_as_a_wake = "UPDATE outbox SET item = hex(zeroblob(800)) WHERE key = ?";
            store.note(|changes| changes.run(as_long_as_a_wake, [key])).unwrap();
        }
        assert!(used() - at_first > 200);
        for key in &keys {
            store.note(|changes| changes.close_item(key, now)).unwrap();
            assert!(
                !store
                    .note(|changes| changes.queue(Lane::FollowUps, key, &item, now, day))
                    .unwrap()
            );
        }
        assert!(used() - at_first < 25, "{} pages", used() - at_first);
        assert_eq!(store.backlog().unwrap(), (0, 0));
    }
}
