//! Implementations of the ports in [`warden_core`].
//!
//! [`ClaudeCli`] asks a model through the user's own Claude Code login, and [`AnthropicApi`] asks
//! one with an API key.
//!
//! [`Telegram`], [`Discord`], [`Webhook`], [`Desktop`] and [`Voice`] deliver alerts to a person.
//! [`DiscordBot`] posts messages with buttons, and [`GBrain`] stores knowledge pages.
//!
//! ```no_run
//! use warden_core::{Env, Model, Question};
//! use warden_services::ClaudeCli;
//!
//! # #[tokio::main] async fn main() -> warden_core::Result<()> {
//! let env: Env = std::env::vars().collect();
//! if let Some(model) = ClaudeCli::find("haiku", &env) {
//!     let answer = model.ask(&Question::new("Answer in one word.", "What colour is snow?")).await?;
//!     println!("{} ({} tokens out)", answer.text, answer.usage.output);
//! }
//! # Ok(()) }
//! ```

mod anthropic;
mod claude_cli;
mod claude_usage;
mod discord;
mod discord_bot;
mod discord_history;
mod gbrain;
mod http;
mod local;
mod prometheus;
mod telegram;
mod webhook;
mod wording;

use std::time::Duration;

pub use anthropic::AnthropicApi;
pub use claude_cli::ClaudeCli;
pub use claude_usage::weekly_usage;
pub use discord::Discord;
pub use discord_bot::{Click, DiscordBot};
pub use discord_history::{DiscordHistory, Listener};
pub use gbrain::GBrain;
pub use local::{Desktop, Voice};
pub use prometheus::Prometheus;
use serde_json::Value;
pub use telegram::Telegram;
use warden_core::Usage;
pub use webhook::{Heartbeat, Webhook};

/// The time limit for a model call whose caller sets no deadline of its own.
const LONGEST_CALL: Duration = Duration::from_secs(600);

/// Reads the token usage from an `answer` of the API or the CLI, which both report it in the same
/// form. `model` is used if the answer names no model.
fn usage_in(answer: &Value, model: &str) -> Usage {
    let count = |name: &str| answer["usage"][name].as_u64().unwrap_or(0);
    let mut usage = Usage::default();
    usage.model = answer["model"].as_str().unwrap_or(model).to_owned();
    usage.input = count("input_tokens");
    usage.output = count("output_tokens");
    usage.cache_write = count("cache_creation_input_tokens");
    usage.cache_read = count("cache_read_input_tokens");
    usage
}
