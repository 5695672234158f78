use std::time::Duration;

/// While the breaker is tripped, one session is acted on in this long.
pub const BREAKER_PACE: Duration = Duration::from_secs(60);

/// Whether so much of the fleet is due at once that a misread format is the likelier cause.
pub fn breaker_trips(due: usize, fleet: usize) -> bool {
    due > 10 && due * 2 > fleet
}
