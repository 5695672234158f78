use std::time::Duration;

/// While the circuit breaker is tripped, at most one session is acted on in each interval of this
/// length.
pub const BREAKER_PACE: Duration = Duration::from_secs(60);

/// Whether the circuit breaker trips, given that `due` of the `fleet` chats need a remedy at once.
/// With more than ten and more than half of them due, a misread file format is the likelier cause.
pub fn breaker_trips(due: usize, fleet: usize) -> bool {
    due > 10 && due * 2 > fleet
}
