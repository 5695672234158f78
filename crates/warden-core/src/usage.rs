/// The tokens of one model call. A call can be reported often: count the largest, once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The provider's id for the call.
    pub call_id: String,
    /// The model that answered.
    pub model: String,
    /// The session that paid, where the record says.
    pub payer: Option<String>,
    /// Input tokens outside the cache.
    pub input: u64,
    /// Output tokens.
    pub output: u64,
    /// Tokens written to the cache.
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour.
    pub cache_write_1h: u64,
    /// Tokens read from the cache.
    pub cache_read: u64,
}

impl Usage {
    /// The size of the call's prompt.
    pub fn context(&self) -> u64 {
        self.input.saturating_add(self.cache_write).saturating_add(self.cache_read)
    }
}

/// A running total of model calls. It only rises: of those with one id, count the largest, once.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counter {
    /// The sums. Their `call_id` names the counter.
    pub usage: Usage,
    /// How many calls they cover.
    pub calls: u64,
    /// What the calls were for, unless they were the agent's own turns.
    pub side_task: Option<String>,
}

impl Counter {
    /// The total of the agent's own `calls`.
    pub fn new(usage: Usage, calls: u64) -> Self {
        Self { usage, calls, side_task: None }
    }
}
