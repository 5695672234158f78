//! The progress bar that is shown while a long history is read.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use warden_supervisor::Progress;

/// The time before the bar is first drawn, and the shortest time between redraws.
const GAP: Duration = Duration::from_millis(150);

/// Draws a bar of `width` cells that is filled to `share`, a fraction from 0 to 1.
pub fn bar(share: f64, width: usize) -> String {
    let full = ((share * width as f64).round() as usize).min(width);
    "█".repeat(full) + &"░".repeat(width - full)
}

/// A progress bar on stderr. It appears only if the work takes a while and stderr is a terminal.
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
