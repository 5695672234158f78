use crate::Timestamp;

/// The token usage of one model call. The same call can be reported several times; count only its
/// largest report.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The provider's id for the call, or the runtime's own. An id of fewer than 20 bytes, such as a
    /// line number, need only be unique within its session. A longer one is taken to be unique everywhere.
    pub call_id: String,
    /// The model that answered.
    pub model: String,
    /// The session that paid for the call, if the runtime's record names it.
    pub payer: Option<String>,
    /// Input tokens that were neither read from the cache nor written to it.
    pub input: u64,
    /// Output tokens.
    pub output: u64,
    /// Tokens written to the cache.
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour.
    pub cache_write_1h: u64,
    /// Tokens read from the cache.
    pub cache_read: u64,
    /// Whether the call ran in fast mode.
    pub fast: bool,
    /// Whether the call was confined to one region, by US-only inference or a regional endpoint.
    pub regional: bool,
    /// The number of web searches that the provider ran for the call.
    pub web_searches: u64,
    /// The size of the call's last prompt, if the counts are a sum over several rounds on the
    /// server.
    pub last_prompt: Option<u64>,
    /// Whether the call was made outside the conversation, such as an advisor's call or a
    /// compaction's call.
    pub is_aside: bool,
    /// Tells calls with the same `call_id` apart. Set this if `call_id` is whatever the server
    /// sent, because a relay may send the same id, or an empty one, for every call.
    pub request: Option<Request>,
}

impl Usage {
    /// The size of the conversation's context at this call, in tokens. It is 0 for a call outside
    /// the conversation.
    pub fn context(&self) -> u64 {
        let sum = self.input.saturating_add(self.cache_write).saturating_add(self.cache_read);
        if self.is_aside { 0 } else { self.last_prompt.unwrap_or(sum) }
    }
}

/// Extra information that tells two model calls apart when the server gave them the same id.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    /// A request id that only this call's reports have.
    Id(String),
    /// The call has no request id. The response had ended, so its counts are final.
    Ended,
    /// The call has no request id. The response was still streaming, so its counts may change.
    Streaming,
}

/// A runtime's own total for all of a session's calls so far, including calls for which it reported
/// no [`Usage`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionTotal {
    /// When the runtime began counting. A forked session continues its parent's total, and so has
    /// the same time.
    pub began: Timestamp,
    /// The total usage for each model.
    pub models: Vec<Usage>,
}

impl SessionTotal {
    /// Creates the totals for these `models` since the time that counting `began`.
    pub fn new(began: Timestamp, models: Vec<Usage>) -> Self {
        Self { began, models }
    }
}

/// A running total over several model calls. The total only rises, so of all reports with the same
/// id, count only the largest.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counter {
    /// The summed usage. Its `call_id` names the counter, and must be unique among all runtimes.
    pub usage: Usage,
    /// The number of model calls that the total covers.
    pub calls: u64,
    /// What the calls were for, unless they were the agent's own turns.
    pub side_task: Option<String>,
}

impl Counter {
    /// Creates a counter for `calls` model calls that were the agent's own turns.
    pub fn new(usage: Usage, calls: u64) -> Self {
        Self { usage, calls, side_task: None }
    }
}
