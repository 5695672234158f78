use std::time::Duration;

use jiff::Timestamp;
use warden_core::time::after;

/// Divides time into five-hour blocks, like the windows of a Claude plan. The first call outside
/// any block starts a new one, at the call's time rounded down to the UTC hour. Build it by
/// collecting the calls' times, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Blocks(Vec<Timestamp>);

impl Blocks {
    /// The length of each block.
    pub const LENGTH: Duration = Duration::from_hours(5);

    /// The start of the block that holds a call at `at`.
    pub fn start_of(&self, at: Timestamp) -> Timestamp {
        let begun = &self.0[..self.0.partition_point(|start| *start <= at)];
        let full_hour = Timestamp::from_second(at.as_second().div_euclid(3600) * 3600);
        let running = begun.last().copied().filter(|start| at < after(*start, Self::LENGTH));
        running.unwrap_or(full_hour.unwrap_or(at))
    }
}

impl FromIterator<Timestamp> for Blocks {
    fn from_iter<I: IntoIterator<Item = Timestamp>>(calls: I) -> Self {
        let mut blocks = Self::default();
        for at in calls {
            let start = blocks.start_of(at);
            if blocks.0.last() != Some(&start) {
                blocks.0.push(start);
            }
        }
        blocks
    }
}
