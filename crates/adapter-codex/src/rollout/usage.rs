//! Reads the token usage, the context window and the plan's limits from a rollout.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::{EventKind, LimitReading, Timestamp, Usage, Wants};
use warden_extract::content::{parse, string};

use super::Out;
use super::line::Line;

/// What has to be remembered to count each model call once.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Meter {
    model: String,
    is_fast: bool,
    /// Whether the rollout has had a `token_usage_record`. From then on `token_count` is not
    /// counted, because it misses compactions and killed turns.
    has_records: bool,
    last_total: Option<Counts>,
    pub window: Option<u64>,
    /// Codex's estimate of the context's size after a compaction.
    pub estimate: Option<u64>,
    /// When the fullest window of the latest rate limits resets.
    pub fullest_resets_at: Option<Timestamp>,
    /// Whether the latest rate limits are those of one model, and not the plan's.
    pub is_one_models_limit: bool,
    #[serde(skip)]
    pub readings: Vec<LimitReading>,
}

/// Token counts as OpenAI gives them. The input includes what was read from or written to the
/// cache, and the output includes reasoning.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub cache_write_input_tokens: u64,
    pub output_tokens: u64,
    pub total_tokens: u64,
}

/// What a line says about a model call.
#[derive(PartialEq)]
pub enum Report<'a> {
    Record(Record<'a>),
    Count(Info),
}

/// A `token_usage_record`.
#[derive(Default, PartialEq)]
pub struct Record<'a> {
    pub thread: Cow<'a, str>,
    pub response: Cow<'a, str>,
    pub model: Cow<'a, str>,
    pub counts: Option<Counts>,
    pub thread_total: u64,
}

/// The figures of a `token_count`.
#[derive(PartialEq, Deserialize)]
pub struct Info {
    pub total_token_usage: Counts,
    pub last_token_usage: Counts,
    pub model_context_window: Option<u64>,
}

impl<'a> Report<'a> {
    pub fn of(line: &Line<'a>) -> Option<Self> {
        let payload = &line.payload;
        match line.subject() {
            "token_count" => parse(payload.info).map(Self::Count),
            "token_usage_record" => Some(Self::Record(Record {
                thread: string(payload.thread_id).unwrap_or_default(),
                response: string(payload.response_id).unwrap_or_default(),
                model: string(payload.model).unwrap_or_default(),
                counts: parse(payload.usage),
                thread_total: parse::<Counts>(payload.thread_token_usage)
                    .unwrap_or_default()
                    .total_tokens,
            })),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
struct ThreadSettings<'a> {
    service_tier: Option<&'a str>,
}

#[derive(Deserialize)]
struct RateLimits<'a> {
    limit_id: Option<&'a str>,
    primary: Option<Window>,
    secondary: Option<Window>,
}

#[derive(Deserialize)]
struct Window {
    used_percent: f64,
    window_minutes: Option<u32>,
    resets_at: Option<i64>,
}

impl Meter {
    /// Whether a line of this `kind` is needed to count the usage.
    pub fn needs(&self, kind: &[u8]) -> bool {
        match kind {
            b"session_meta" | b"token_usage_record" | b"thread_settings_applied" => true,
            b"task_started" | b"turn_started" | b"turn_context" => true,
            b"token_count" => !self.has_records,
            _ => false,
        }
    }

    /// Takes in a `line` of the rollout of `thread`. Its usage is passed on only if `is_paid_here`.
    pub fn add(&mut self, line: &Line<'_>, thread: &str, is_paid_here: bool, out: &mut Out<'_>) {
        let payload = &line.payload;
        let was_served = Report::of(line)
            .is_some_and(|report| self.add_report(report, thread, is_paid_here, out));
        match line.subject() {
            "token_count" if is_paid_here && out.wants != Wants::USAGE => {
                if let Some((limits, at)) = parse(payload.rate_limits).zip(out.at) {
                    self.add_limits(limits, at, was_served);
                }
            }
            "turn_context" => self.model = string(payload.model).unwrap_or_default().into(),
            "task_started" | "turn_started" => {
                self.window = parse(payload.model_context_window).or(self.window)
            }
            "thread_settings_applied" => {
                let tier = parse::<ThreadSettings<'_>>(payload.thread_settings)
                    .and_then(|own| own.service_tier);
                self.is_fast = matches!(tier, Some("priority" | "fast"));
            }
            _ => {}
        }
    }

    /// Takes in a `report` of the rollout of `thread`, and returns whether it is of a new call.
    pub fn add_report(
        &mut self,
        report: Report<'_>,
        thread: &str,
        is_paid_here: bool,
        out: &mut Out<'_>,
    ) -> bool {
        match report {
            Report::Record(Record { thread: payer, response, model, counts, thread_total }) => {
                self.has_records = true;
                match counts {
                    None => out.sink.damaged(),
                    // The thread's id is unknown if the rollout's first line is damaged.
                    Some(counts) if is_paid_here && (payer == thread || thread.is_empty()) => {
                        // The running total tells calls apart to which a relay gave the same id.
                        let id = format!("{payer} {response} {thread_total}");
                        let model = if model.is_empty() { self.model.as_str() } else { &model };
                        out.emit(self.usage(id, model, counts));
                    }
                    Some(_) => {}
                }
                true
            }
            Report::Count(info) => {
                let Info { total_token_usage: total, last_token_usage: last, .. } = info;
                let is_estimate = last.input_tokens == 0 && last.output_tokens == 0;
                // Codex repeats its last count whenever the rate limits change.
                let is_new = self.last_total.replace(total) != Some(total) && !is_estimate;
                self.window = info.model_context_window.or(self.window);
                self.estimate = is_estimate.then_some(last.total_tokens);
                if is_new && is_paid_here && !self.has_records {
                    let id = format!(
                        "{thread} {} {} {}",
                        total.input_tokens, total.output_tokens, last.input_tokens
                    );
                    out.emit(self.usage(id, &self.model, last));
                }
                is_new
            }
        }
    }

    fn add_limits(&mut self, limits: RateLimits<'_>, at: Timestamp, was_served: bool) {
        let reading = |window: Window| {
            let length = Duration::from_mins(window.window_minutes?.into());
            let resets_at = Timestamp::from_second(window.resets_at?).ok()?;
            let mut reading = LimitReading::new(at, length, window.used_percent, resets_at);
            reading.was_served = was_served;
            Some(reading)
        };
        let readings = [limits.primary, limits.secondary].map(|window| window.and_then(reading));
        let full = readings.iter().flatten().filter(|reading| reading.used >= 99.0);
        self.fullest_resets_at = full.map(|reading| reading.resets_at).max();
        self.is_one_models_limit = limits.limit_id.is_some_and(|id| id != "codex");
        if !self.is_one_models_limit {
            self.readings.extend(readings.into_iter().flatten());
        }
    }

    /// Records that a call was refused at the time `at`, because the fullest window is used up.
    pub fn add_refusal(&mut self, at: Option<Timestamp>) {
        let fullest =
            self.readings.iter().rfind(|own| Some(own.resets_at) == self.fullest_resets_at);
        if let Some((mut refusal, at)) = fullest.copied().zip(at) {
            refusal.at = at;
            refusal.was_served = false;
            refusal.was_refused = true;
            self.readings.push(refusal);
        }
    }

    fn usage(&self, call_id: String, model: &str, counts: Counts) -> EventKind {
        let mut usage = Usage::default();
        usage.call_id = call_id;
        usage.model = if model.is_empty() { "unknown" } else { model }.to_owned();
        usage.cache_read = counts.cached_input_tokens;
        usage.cache_write = counts.cache_write_input_tokens;
        usage.input =
            counts.input_tokens.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        usage.output = counts.output_tokens;
        usage.fast = self.is_fast;
        EventKind::Usage(usage)
    }
}
