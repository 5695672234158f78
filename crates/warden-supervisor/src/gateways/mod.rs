//! The state of the runtimes' gateways.

mod restart;
mod watch;

use std::sync::Arc;

use crate::alerts::Alerts;
use crate::base::Base;

/// Watches the gateways for outages, and spaces out their restarts.
pub struct Gateways {
    pub base: Arc<Base>,
    pub alerts: Arc<Alerts>,
}
