//! From transcripts to [`Event`](warden_core::Event)s, and from events to text.
//!
//! - [`jsonl::read`] streams a JSON Lines file in flat memory, from a cursor, through any damage.
//! - [`claude`] knows Claude Code's lines, folder names and session registry.
//! - [`Redacting`] takes secrets out of events, and [`Excerpt`] keeps a bounded account of them.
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
pub mod jsonl;
mod provider;
mod redact;
mod skim;
mod tools;
mod transcript;

pub use archived::read_transcript;
pub use provider::{PROVIDER_WITHIN, last_provider, provider_at};
pub use redact::{Redacting, redact, redact_answer, redact_event, redact_message};
pub use tools::{function_call, tool_call};
pub use transcript::{Excerpt, transcript_line};
