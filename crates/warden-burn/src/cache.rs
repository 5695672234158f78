//! Detects a prompt cache that has stopped working.

use std::time::Duration;

use jiff::Timestamp;
use warden_core::time::between;

use crate::{Extras, Price, Spend, Tokens};

/// The smallest prompt, in tokens, that is watched. A smaller one may be too short to be cached,
/// and costs little in any case.
const SMALLEST_PROMPT: u64 = 20_000;
/// The least time for which a provider keeps a prompt cached. A miss after a longer break is
/// expected.
const MIN_CACHE_LIFETIME: Duration = Duration::from_secs(300);
/// A call counts as a cache miss if it read less than this share of the tokens that should have
/// been cached.
const LEAST_HIT_RATE: f64 = 0.25;

/// Collects the calls of one session, in any order, to detect a run of cache misses.
#[derive(Clone, Debug, Default)]
pub struct CacheWatch(Vec<Calls>);

/// One call, or the calls behind one increase of a running total.
#[derive(Clone, Debug)]
struct Calls {
    at: Timestamp,
    model: String,
    count: u64,
    tokens: Tokens,
    is_of_main_thread: bool,
}

/// A run of cache misses that includes a session's latest call.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CacheFailure {
    /// How many calls in a row missed the cache.
    pub calls: u64,
    /// The share of those calls' prompt tokens that came from the cache, from 0 to 1.
    pub hit_rate: f64,
    /// The tokens an hour that are sent again because of the misses, at the current pace.
    pub tokens_an_hour: u64,
    /// The extra dollars an hour that the misses cost, compared with cache reads, if the model has
    /// a price.
    pub dollars_an_hour: Option<f64>,
}

impl Calls {
    /// The average prompt size of the calls, in tokens.
    fn prompt(&self) -> u64 {
        self.tokens.prompt() / self.count
    }

    /// If these calls missed the cache, how many more tokens it should have served, given the
    /// `previous` calls. `None` for a hit, and for a miss that a change of model or a long break
    /// explains.
    fn missed_after(&self, previous: &Self) -> Option<u64> {
        let known = previous.prompt().min(self.prompt()).saturating_mul(self.count);
        let was_kept =
            self.model == previous.model && between(previous.at, self.at) < MIN_CACHE_LIFETIME;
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
    /// Adds one call, or one increase of a running total. Calls with small prompts are ignored.
    pub fn add(&mut self, spend: &Spend<'_>) {
        let count = spend.tally.calls;
        let tokens = spend.tally.tokens;
        if count > 0 && tokens.prompt() / count >= SMALLEST_PROMPT {
            let model = spend.model.to_owned();
            let is_of_main_thread = spend.context.is_some();
            self.0.push(Calls { at: spend.at, model, count, tokens, is_of_main_thread });
        }
    }

    /// The run of cache misses that is still going on at `now`, if it has at least `least` calls.
    pub fn failure(
        &self,
        least: u64,
        now: Timestamp,
        price_of: impl Fn(&str) -> Option<Price>,
    ) -> Option<CacheFailure> {
        // Use only the main thread's calls, because each subagent begins with a miss. A running
        // total does not tell the threads apart, so in that case use all calls.
        let has_threads = self.0.iter().any(|calls| calls.is_of_main_thread);
        let mut own: Vec<_> =
            self.0.iter().filter(|calls| calls.is_of_main_thread || !has_threads).collect();
        own.sort_by_key(|calls| calls.at);
        let last = own.last().filter(|last| between(last.at, now) < MIN_CACHE_LIFETIME)?;
        let pairs = own.iter().rev().zip(own.iter().rev().skip(1));
        let misses: Vec<_> = pairs
            .map_while(|(calls, previous)| {
                Some((calls, calls.missed_after(previous)?, previous.at))
            })
            .collect();
        let calls = misses.iter().map(|(calls, ..)| calls.count).sum();
        // Some providers have no cache at all, so require a cache read or write on this model.
        let has_a_cache = own.iter().any(|calls| {
            calls.model == last.model && calls.tokens.cache_read.max(calls.tokens.cache_write) > 0
        });
        let (.., since) = misses.last().filter(|_| has_a_cache && calls >= least)?;
        // Measure over at least a minute, because a burst of a few seconds says little about an
        // hour.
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
