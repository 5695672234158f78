//! What a new session needs to know about the one that it replaces.
//!
//! [`Observed`] folds a session's events, and [`Handoff::build`] combines the result with the
//! previous handoff. [`Handoff::apply`] adds the owner's [`Pins`]. [`Handoff::compose`] adds a model's
//! [`Summary`], which [`Summarising`] asks for. [`Handoff::render`] fits the handoff to a budget of
//! characters, and [`files`] computes the new text of each memory file.
//!
//! ```
//! use warden_core::{Event, EventKind, Prompt};
//! use warden_memory::{Ending, Handoff, Observed};
//!
//! let mut first = Observed::default();
//! first.add(&Event::new(None, EventKind::Prompt(Prompt::new("Never deploy on Fridays."))));
//! let handoff = Handoff::build(&first, None, Ending::Finished);
//!
//! // The next session never mentions it, and it is handed on all the same.
//! let handoff = Handoff::build(&Observed::default(), Some(&handoff), Ending::Finished);
//! assert!(handoff.render(4000).contains("Never deploy on Fridays."));
//! ```

mod calls;
mod commands;
mod conversation;
mod effects;
pub mod files;
mod fit;
mod handoff;
mod items;
mod narrative;
mod observed;
mod render;
mod rules;
mod summarising;
mod summary;
mod todos;
pub mod words;

pub use handoff::{Ending, Handoff};
pub use items::{Item, ItemKind};
pub use observed::Observed;
pub use render::kept_messages;
pub use rules::Pins;
pub use summarising::Summarising;
pub use summary::Summary;

/// The sentence that ends a wake message when the agent should tell the chat that it is back.
pub const ANNOUNCE_RETURN: &str = "Whatever else you do, tell the chat in one short sentence that you were restarted and are back.";
