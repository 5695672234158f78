//! Writes `tracing` events to the log as `[time] TEXT` lines, which is the bash tool's format.

use std::fmt::Debug;
use std::sync::{PoisonError, RwLock};

use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use warden_config::LogFile;
use warden_core::Timestamp;
use warden_core::text::one_line;

static DESTINATION: RwLock<Option<Destination>> = RwLock::new(None);

/// Where log lines are sent.
pub struct Destination {
    pub file: Option<LogFile>,
    /// If set, each line is also shown to the user with this function.
    pub echo: Option<fn(&str)>,
    /// Called with the error if the log file cannot be written.
    pub warn: fn(&str),
}

/// Sends all later log events to `destination`, which replaces any earlier one.
pub fn start(destination: Destination) {
    *DESTINATION.write().unwrap_or_else(PoisonError::into_inner) = Some(destination);
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Lines));
}

/// The `tracing` layer that formats session-warden's own events and sends them to `DESTINATION`.
struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn enabled(&self, metadata: &tracing::Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().contains("warden")
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| text += &format!("{value:?}"));
        let line = format!("[{}] {}", local_time(Timestamp::now()), one_line(&text, 2000));
        let destination = DESTINATION.read().unwrap_or_else(PoisonError::into_inner);
        let Some(Destination { file, echo, warn }) = &*destination else { return };
        if let Some(echo) = echo {
            echo(&line);
        }
        if let Some(Err(error)) = file.as_ref().map(|file| file.append(&line)) {
            warn(&error.to_string());
        }
    }
}

/// Formats `at` as ISO 8601 in the machine's time zone, with the UTC offset.
pub fn local_time(at: warden_core::Timestamp) -> String {
    at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}
