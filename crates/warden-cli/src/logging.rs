//! Lines of the form `[time] TEXT`, as the bash tool wrote them.

use std::fmt::Debug;
use std::io::Write;
use std::sync::{PoisonError, RwLock};

use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use warden_core::Timestamp;
use warden_core::text::one_line;
use warden_ops::log_file::LogFile;

use crate::output::{local_time, warn};

static DESTINATION: RwLock<(Option<LogFile>, bool)> = RwLock::new((None, false));

/// From now on, sends the supervisor's log to `file`, if there is one, and with `echo` to stderr too.
pub fn start(file: Option<LogFile>, echo: bool) {
    *DESTINATION.write().unwrap_or_else(PoisonError::into_inner) = (file, echo);
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Lines));
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn enabled(&self, metadata: &tracing::Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().contains("warden")
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| text += &format!("{value:?}"));
        let line = format!("[{}] {}", local_time(Timestamp::now()), one_line(&text, 2000));
        let (file, echo) = &*DESTINATION.read().unwrap_or_else(PoisonError::into_inner);
        if *echo {
            let _ = writeln!(std::io::stderr(), "{line}");
        }
        if let Some(Err(error)) = file.as_ref().map(|file| file.append(&line)) {
            warn(&error.to_string());
        }
    }
}
