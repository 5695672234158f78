//! Showing how far a long reading has got.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use warden_supervisor::Progress;

const GAP: Duration = Duration::from_millis(150);

/// `share`, from 0 to 1, of `width` cells.
pub fn bar(share: f64, width: usize) -> String {
    let full = ((share * width as f64).round() as usize).min(width);
    "█".repeat(full) + &"░".repeat(width - full)
}

/// A bar that appears if the reading takes a while and a person is watching.
pub struct ProgressBar {
    drawn_at: Instant,
    is_shown: bool,
}

impl ProgressBar {
    pub fn new() -> Self {
        Self { drawn_at: Instant::now(), is_shown: false }
    }

    pub fn show(&mut self, Progress { done, total, .. }: Progress) {
        if self.drawn_at.elapsed() >= GAP && stderr().is_terminal() {
            let bar = bar(done as f64 / total as f64, 30);
            let _ = write!(stderr(), "\rReading history {bar} {done} of {total}");
            self.drawn_at = Instant::now();
            self.is_shown = true;
        }
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        if self.is_shown {
            let _ = write!(stderr(), "\r\x1b[K");
        }
    }
}
