use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use warden_core::Usage;

/// The token counts of one call, or their sums over several. Sums saturate and never wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tokens {
    /// Input tokens that were neither read from the cache nor written to it.
    pub input: u64,
    /// Output tokens.
    pub output: u64,
    /// Input tokens written to the cache.
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour.
    pub cache_write_1h: u64,
    /// Input tokens read from the cache.
    pub cache_read: u64,
}

impl Tokens {
    /// The tokens that count towards a token budget: all but cache reads, which are most of the
    /// tokens and would drown out the rest.
    pub fn consumed(&self) -> u64 {
        self.input.saturating_add(self.output).saturating_add(self.cache_write)
    }

    /// All input tokens, cached or not.
    pub fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cache_write).saturating_add(self.cache_read)
    }

    /// All input and output tokens.
    pub fn total(&self) -> u64 {
        self.prompt().saturating_add(self.output)
    }

    /// The share of the input tokens that came from the cache, from 0 to 1. `None` if there was no
    /// input.
    pub fn cache_hit_rate(&self) -> Option<f64> {
        (self.prompt() > 0).then(|| self.cache_read as f64 / self.prompt() as f64)
    }

    /// The counts, in the order of the fields.
    pub fn to_array(self) -> [u64; 5] {
        [self.input, self.output, self.cache_write, self.cache_write_1h, self.cache_read]
    }

    /// Combines each count with the matching count of `other`.
    #[must_use]
    pub fn zip_with(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        let own = self.to_array();
        let other = other.to_array();
        std::array::from_fn(|at| combine(own[at], other[at])).into()
    }
}

impl From<[u64; 5]> for Tokens {
    fn from([input, output, cache_write, cache_write_1h, cache_read]: [u64; 5]) -> Self {
        Self { input, output, cache_write, cache_write_1h, cache_read }
    }
}

impl From<&Usage> for Tokens {
    fn from(usage: &Usage) -> Self {
        let for_an_hour = usage.cache_write_1h.min(usage.cache_write);
        [usage.input, usage.output, usage.cache_write, for_an_hour, usage.cache_read].into()
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        *self = self.zip_with(other, u64::saturating_add);
    }
}

/// What changes the price of a call, besides its model and its tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Extras {
    /// Whether the call ran in fast mode.
    pub fast: bool,
    /// Whether the call's inference was restricted to one region.
    pub regional: bool,
    /// How many web searches the provider ran for the call.
    pub web_searches: u64,
    /// The prompt size that decides whether long-prompt rates apply, if the call's tokens are a sum
    /// over several prompts.
    pub prompt: Option<u64>,
}

impl From<&Usage> for Extras {
    fn from(usage: &Usage) -> Self {
        let Usage { fast, regional, web_searches, last_prompt: prompt, .. } = *usage;
        Self { fast, regional, web_searches, prompt }
    }
}
