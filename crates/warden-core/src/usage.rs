use crate::Timestamp;

/// The tokens of one model call. A call can be reported often: count the largest, once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The provider's id for the call, or the runtime's own. An id of fewer than 20 bytes, such as a
    /// line number, need only be unique within its session. A longer one is taken to be unique everywhere.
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
    /// Whether it ran in fast mode.
    pub fast: bool,
    /// Whether it was kept in one region, by US-only inference or a regional endpoint.
    pub regional: bool,
    /// The web searches that the provider ran for it.
    pub web_searches: u64,
    /// The size of its last prompt, if the counts are a sum over several rounds on the server.
    pub last_prompt: Option<u64>,
    /// Whether it was made beside the conversation, as an advisor's or a compaction's call is.
    pub is_aside: bool,
    /// Set this if `call_id` is whatever the server sent. A relay may send one id, or an empty one,
    /// for every call.
    pub request: Option<Request>,
}

impl Usage {
    /// The size of the conversation's context at this call. It is 0 for a call beside the conversation.
    pub fn context(&self) -> u64 {
        let sum = self.input.saturating_add(self.cache_write).saturating_add(self.cache_read);
        if self.is_aside { 0 } else { self.last_prompt.unwrap_or(sum) }
    }
}

/// What tells two calls apart when the server gave them one id.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    /// An id that only this call's reports have.
    Id(String),
    /// There is no such id, and the response had ended, so its counts are final.
    Ended,
    /// There is no such id, and the counts may still change.
    Streaming,
}

/// A runtime's own sum of all calls of a session so far, also those that it reported no [`Usage`] for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionTotal {
    /// When the sum began. A fork carries on its parent's sum, and so has the same time.
    pub began: Timestamp,
    /// The sum for each model.
    pub models: Vec<Usage>,
}

impl SessionTotal {
    /// The sums for these `models` since the time that counting `began`.
    pub fn new(began: Timestamp, models: Vec<Usage>) -> Self {
        Self { began, models }
    }
}

/// A running total of model calls. It only rises: of those with one id, count the largest, once.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counter {
    /// The sums. Their `call_id` names the counter, and must be unique among all runtimes.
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
