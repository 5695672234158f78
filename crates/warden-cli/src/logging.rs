//! Lines of the form `[time] TEXT`, as the bash tool wrote them.

use std::fmt::Debug;
use std::io::Write;

use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use warden_core::Timestamp;
use warden_core::text::one_line;
use warden_ops::log_file::LogFile;

use crate::output::{local_time, warn};

/// Sends the supervisor's log to `file`, if there is one, and with `echo` to stderr too.
pub fn start(file: Option<LogFile>, echo: bool) {
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(Lines { file, echo }),
    );
}

struct Lines {
    file: Option<LogFile>,
    echo: bool,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn enabled(&self, metadata: &tracing::Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().contains("warden")
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| text += &format!("{value:?}"));
        let line = format!("[{}] {}", local_time(Timestamp::now()), one_line(&text, 2000));
        if self.echo {
            let _ = writeln!(std::io::stderr(), "{line}");
        }
        if let Some(Err(error)) = self.file.as_ref().map(|file| file.append(&line)) {
            warn(&error.to_string());
        }
    }
}
