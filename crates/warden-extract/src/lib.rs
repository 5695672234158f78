//! Reads transcripts into [`Event`](warden_core::Event)s, and renders events as text.
//!
//! - [`jsonl::read`] streams a JSON Lines file from a cursor, in bounded memory, and reads on
//!   past any damage.
//! - [`claude`] handles Claude Code's transcript lines, folder names and session registry.
//! - [`Redacting`] masks the secrets in events, and [`Excerpt`] turns events into a transcript of
//!   bounded size.
//!
//! ```
//! use warden_core::Cursor;
//! use warden_extract::{claude, jsonl, transcript_line};
//!
//! let file = br#"{"type":"user","message":{"content":"Fix the cart"}}
//! {"type":"assistant","message":{"conte"#;
//! let mut events = Vec::new();
//! let input = std::io::Cursor::new(file);
//! jsonl::read(input, &claude::Transcript, &Cursor::default(), &mut events)?;
//!
//! // The second line is still being written, so it waits for the next read.
//! assert_eq!(events.iter().filter_map(transcript_line).collect::<Vec<_>>(), ["USER: Fix the cart"]);
//! # Ok::<(), std::io::Error>(())
//! ```

mod archived;
pub mod claude;
pub mod content;
mod cron_run;
pub mod jsonl;
mod provider;
mod redact;
pub mod skim;
mod tools;
mod transcript;

pub use archived::read_transcript;
pub use cron_run::cron_job_of;
pub use provider::{PROVIDER_WITHIN, last_provider, provider_at};
pub use redact::{Redacting, redact, redact_answer, redact_event, redact_message};
pub use tools::{function_call, tool_call};
pub use transcript::{Excerpt, transcript_line};
