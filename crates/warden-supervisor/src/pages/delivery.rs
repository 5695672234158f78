//! Delivers pages to each knowledge store. A store that is locked or down does not delay the
//! others.

use std::time::{Duration, Instant};

use warden_core::text::safe_name;
use warden_core::time::after;
use warden_core::{Knowledge, Page, Result};
use warden_extract::redact;

use super::Pages;
use crate::outbox::FailureState;

/// How long one flush keeps delivering to a store, so that a command does not wait long for a slow
/// one. The remaining pages go out at the next pass.
const FLUSH_TIME_LIMIT: Duration = Duration::from_secs(30);
const LONGEST_BACKOFF: Duration = Duration::from_secs(960);
/// How long an undelivered page stays in the queue.
const LIFETIME: Duration = Duration::from_hours(30 * 24);
/// How long a store may take to write or delete one page.
const DEADLINE: Duration = Duration::from_secs(600);
/// The page kind that marks a queued deletion. Delivering such a page deletes the page with the
/// same slug.
const REMOVED: &str = "removed";

fn lane_of(store: &dyn Knowledge) -> String {
    format!("pages-{}", safe_name(store.name()))
}

impl Pages {
    /// The knowledge stores that pages are written to.
    pub fn stores(&self) -> impl Iterator<Item = &dyn Knowledge> {
        self.stores.iter().map(|store| &**store)
    }

    /// Queues `page` for each store, with its secrets masked. It replaces any waiting page with the
    /// same slug.
    pub fn queue(&self, page: &Page) -> Result<()> {
        let mut page = page.clone();
        let now = self.base.now();
        page.title = redact(&page.title).into();
        page.body = redact(&page.body).into();
        self.stores().try_for_each(|store| {
            self.base
                .store()
                .note(|changes| changes.queue_page(&lane_of(store), &page, now, LIFETIME))
        })
    }

    /// Deletes the pages with these slugs from the first store immediately. The other stores may be
    /// unreachable, so their deletions are queued.
    pub async fn remove(&self, slugs: &[String]) -> Result<()> {
        self.base.store().commit(|changes| {
            for (place, store) in self.stores().enumerate() {
                for slug in slugs {
                    let mut page = Page::new(&[], REMOVED, "", "");
                    page.slug.clone_from(slug);
                    match place {
                        0 => changes.unqueue_page(&lane_of(store), slug),
                        _ => changes.queue_page(&lane_of(store), &page, self.base.now(), LIFETIME),
                    }?;
                }
            }
            Ok(())
        })?;
        if let Some(first) = self.stores().next() {
            first.remove(slugs).await?;
        }
        self.flush().await
    }

    /// Delivers the waiting pages to each store, unless the store is backing off or another task or
    /// process is already delivering to it.
    pub async fn flush(&self) -> Result<()> {
        for store in self.stores() {
            let lane = lane_of(store);
            let began = Instant::now();
            let trouble: FailureState = self.base.store().value(&lane)?.unwrap_or_default();
            let is_backing_off = trouble.is_backing_off(self.base.now(), LONGEST_BACKOFF);
            if is_backing_off || self.base.store().next_page(&lane)?.is_none() {
                continue;
            }
            let Some(_alone) = self.base.lock(&lane).try_take()? else { continue };
            while let Some((key, page)) = self.base.store().next_page(&lane)?
                && began.elapsed() < FLUSH_TIME_LIMIT
                && self.deliver(store, &key, &page).await?
            {}
        }
        Ok(())
    }

    /// Delivers one page or deletion to `store`, and records the outcome. Returns false if the
    /// store failed and needs a backoff.
    async fn deliver(&self, store: &dyn Knowledge, key: &str, page: &Page) -> Result<bool> {
        let late = |_| {
            Err(warden_core::Error::new(
                warden_core::ErrorKind::Timeout,
                "it did not answer in time",
            ))
        };
        let slug = std::slice::from_ref(&page.slug);
        let change = if page.kind == REMOVED { store.remove(slug) } else { store.put(page) };
        let outcome = tokio::time::timeout(DEADLINE, change).await.unwrap_or_else(late);
        let lane = lane_of(store);
        let name = store.name();
        let mut trouble = FailureState::default();
        match outcome
            .map_err(|fault| (fault.is_retryable(), redact(&fault.to_string()).into_owned()))
        {
            Ok(()) => {}
            Err((false, fault)) => {
                tracing::error!("ERROR {name} will not take the page {}: {fault}", page.slug)
            }
            Err((true, fault)) => {
                let failures =
                    self.base.store().value(&lane)?.map_or(0, |old: FailureState| old.failures);
                let backoff = Duration::from_secs(15 << failures.min(6));
                trouble.failures = failures + 1;
                trouble.backoff_until = Some(after(self.base.now(), backoff));
                if trouble.failures.is_power_of_two() {
                    tracing::warn!("PAGES wait for {name}: {fault}");
                }
                trouble.fault = Some(fault);
            }
        }
        let is_done = trouble.fault.is_none();
        self.base.store().note(|changes| {
            changes.settle_page(key, is_done).and(changes.set_value(&lane, &trouble))
        })?;
        Ok(is_done)
    }

    /// The names of the stores that currently fail to accept pages, each with its error.
    pub fn faults(&self) -> Result<Vec<(String, String)>> {
        let mut faults = Vec::new();
        for store in self.stores() {
            let trouble: Option<FailureState> = self.base.store().value(&lane_of(store))?;
            faults.extend(trouble.and_then(|own| Some((store.name().to_owned(), own.fault?))));
        }
        Ok(faults)
    }
}
