//! Handles failures whose cause may lie outside the session. Chats that fail for the same cause
//! form one incident: it gets one alert, then one all-clear, and then the chats are retried.
//!
//! Each survey reviews a runtime's failed chats together, without acting. A pass then stores the
//! result, raises its alerts, and makes the probes that it asks for.

mod news;
mod probes;
mod review;

use std::sync::Arc;

use warden_core::Result;

pub use self::review::Review;
use crate::alerts::Alerts;
use crate::base::{Base, IncidentLog};
use crate::judge::Judge;

/// Finds out what failed chats have in common, and probes their models.
pub struct Incidents {
    pub base: Arc<Base>,
    pub alerts: Arc<Alerts>,
    pub judge: Arc<Judge>,
}

impl Incidents {
    /// Raises the alerts of `review`, and then stores its incidents. Alerts are deduplicated, so a
    /// crash between the two steps does not repeat one.
    pub fn adopt_review(&self, review: &Review) -> Result<()> {
        review.news.iter().try_for_each(|news| self.alert_about_news(&review.runtime, news))?;
        if review.incidents != IncidentLog::load(self.base.store(), &review.runtime)? {
            self.base.store().commit(|changes| review.incidents.save(changes, &review.runtime))?;
        }
        Ok(())
    }
}
