//! Noticing a prompt cache that has stopped working.

use std::time::Duration;

use jiff::Timestamp;
use warden_core::time::between;

use crate::{Extras, Price, Spend, Tokens};

/// A smaller prompt may be too short to be cached, and costs little in any case.
const SMALLEST_PROMPT: u64 = 20_000;
/// A provider keeps a prompt for at least this long, so a miss after a longer break is no fault.
const KEPT_FOR: Duration = Duration::from_secs(300);
/// A call has missed if less than this share of what it could have read came from the cache.
const LEAST_HIT_RATE: f64 = 0.25;

/// The calls of one session, in any order.
#[derive(Clone, Debug, Default)]
pub struct CacheWatch(Vec<Calls>);

/// One call, or the rise of a running total.
#[derive(Clone, Debug)]
struct Calls {
    at: Timestamp,
    model: String,
    count: u64,
    tokens: Tokens,
    is_of_main_thread: bool,
}

/// The latest calls of a session, which all missed the cache.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CacheFailure {
    /// How many they are.
    pub calls: u64,
    /// The share of their prompts that came from the cache, from 0 to 1.
    pub hit_rate: f64,
    /// The tokens an hour that are sent again, at their pace.
    pub tokens_an_hour: u64,
    /// What that costs beyond reading them from the cache, if the model has a price.
    pub dollars_an_hour: Option<f64>,
}

impl Calls {
    fn prompt(&self) -> u64 {
        self.tokens.prompt() / self.count
    }

    /// The tokens that the cache should have served after `previous`, if it did not.
    fn missed_after(&self, previous: &Self) -> Option<u64> {
        let known = previous.prompt().min(self.prompt()).saturating_mul(self.count);
        let was_kept = self.model == previous.model && between(previous.at, self.at) < KEPT_FOR;
        let has_missed = (self.tokens.cache_read as f64) < known as f64 * LEAST_HIT_RATE;
        (was_kept && has_missed).then(|| known - self.tokens.cache_read)
    }

    /// The dollars that the calls would have saved, had `missed` more tokens come from the cache.
    fn waste(&self, missed: u64, price: &Price) -> f64 {
        let mut served = self.tokens;
        let from_writes = missed.min(served.cache_write);
        served.cache_write -= from_writes;
        served.cache_write_1h = served.cache_write_1h.min(served.cache_write);
        served.input = served.input.saturating_sub(missed - from_writes);
        served.cache_read += missed;
        let extras = Extras { prompt: Some(self.prompt()), ..Extras::default() };
        price.of_call_with(&self.tokens, &extras) - price.of_call_with(&served, &extras)
    }
}

impl CacheWatch {
    /// Adds one call, or one rise of a running total.
    pub fn add(&mut self, spend: &Spend<'_>) {
        let count = spend.tally.calls;
        let tokens = spend.tally.tokens;
        if count > 0 && tokens.prompt() / count >= SMALLEST_PROMPT {
            let model = spend.model.to_owned();
            let is_of_main_thread = spend.context.is_some();
            self.0.push(Calls { at: spend.at, model, count, tokens, is_of_main_thread });
        }
    }

    /// The failure that goes on `now`, if it has lasted for at `least` so many calls.
    pub fn failure(
        &self,
        least: u64,
        now: Timestamp,
        price_of: impl Fn(&str) -> Option<Price>,
    ) -> Option<CacheFailure> {
        // Each subagent begins with a miss. A running total does not tell the threads apart.
        let has_threads = self.0.iter().any(|calls| calls.is_of_main_thread);
        let mut own: Vec<_> =
            self.0.iter().filter(|calls| calls.is_of_main_thread || !has_threads).collect();
        own.sort_by_key(|calls| calls.at);
        let last = own.last().filter(|last| between(last.at, now) < KEPT_FOR)?;
        let pairs = own.iter().rev().zip(own.iter().rev().skip(1));
        let misses: Vec<_> = pairs
            .map_while(|(calls, previous)| {
                Some((calls, calls.missed_after(previous)?, previous.at))
            })
            .collect();
        let calls = misses.iter().map(|(calls, ..)| calls.count).sum();
        // Some providers have no cache at all.
        let has_a_cache = own.iter().any(|calls| {
            calls.model == last.model && calls.tokens.cache_read.max(calls.tokens.cache_write) > 0
        });
        let (.., since) = misses.last().filter(|_| has_a_cache && calls >= least)?;
        // A burst of some seconds says little about an hour.
        let hours = between(*since, last.at).as_secs_f64().max(60.0) / 3600.0;
        let mut tokens = Tokens::default();
        misses.iter().for_each(|(calls, ..)| tokens += calls.tokens);
        let missed: u64 = misses.iter().map(|(_, missed, _)| missed).sum();
        let waste = |price| {
            misses.iter().map(|(calls, missed, _)| calls.waste(*missed, &price)).sum::<f64>()
        };
        Some(CacheFailure {
            calls,
            hit_rate: tokens.cache_hit_rate()?,
            tokens_an_hour: (missed as f64 / hours).round() as u64,
            dollars_an_hour: price_of(&last.model).map(|price| waste(price) / hours),
        })
    }
}
