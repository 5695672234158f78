//! The keys of the store's key-value table.

pub const WATCHING_SINCE: &str = "watching_since";
pub const LAST_SCAN: &str = "last_scan";
pub const LAST_REAP: &str = "last_reap";
pub const BREAKER_TRIPPED: &str = "breaker_tripped";
pub const ALERTS_SENT: &str = "alerts_sent";
pub const LAST_ROTATION: &str = "last_rotation";
pub const LAST_ACTION: &str = "last_action";
pub const PAUSES: &str = "pauses";
pub const ALARMS: &str = "alarms";
pub const ENFORCED: &str = "enforced";
pub const OTHER_HOSTS: &str = "other_hosts";
pub const METER_WATCH: &str = "meter_watch";
pub const LAST_DIGEST: &str = "last_digest";
pub const SLEEPS: &str = "sleeps";
pub const CLOCKS: &str = "clocks";
pub const UNLISTED: &str = "unlisted";

pub fn last_wake(chat: &str) -> String {
    format!("last_wake {chat}")
}
