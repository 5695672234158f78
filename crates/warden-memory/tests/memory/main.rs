//! Handoffs and memory files.
#![allow(clippy::unwrap_used)]

mod conversation;
mod files;
mod handoff;
mod rules;
mod session;
mod summaries;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config {
        cases: 512,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
