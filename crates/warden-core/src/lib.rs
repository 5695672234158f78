//! The types and traits that every part of session-warden shares.
//!
//! - A [`Runtime`] lists its chats as [`SessionState`]s, and may offer a [`History`] of
//!   [`Event`]s, [`Control`] over a chat, a [`Brake`], a place for its [`Memory`], and its
//!   agents' [`Models`].
//! - A [`RuntimeKind`] finds the installations of one runtime, and [`Hooks`] parses its hook calls.
//! - [`Vitals`] folds events into the few figures that [`policy::decide`] turns into a verdict.
//! - [`Model`], [`Notifier`], [`ChatService`] and [`Knowledge`] are the traits for outside services.
//!
//! Nothing here reads a clock, a file or the network.
//!
//! ```
//! use warden_core::policy::{Action, Evidence, Limits, Reason, Verdict, decide};
//! use warden_core::{Activity, Mark, SessionKey, SessionState, Timestamp, Vitals};
//!
//! let then: Timestamp = "2026-12-25T10:00:00Z".parse()?;
//! let key = SessionKey::new("scout", "agent:scout:main");
//! let mut state = SessionState::new(key, Mark::new("first", "12"), Activity::Idle, then);
//! state.context_tokens = Some(160_000);
//! state.context_window = Some(200_000);
//!
//! let vitals = Vitals::default();
//! let now = "2026-12-25T10:05:00Z".parse()?;
//! let decision = decide(&Evidence::new(&state, &vitals, then), &Limits::default(), now);
//! assert!(matches!(
//!     decision.verdict,
//!     Verdict::Act(Action::Rotate, finding) if finding.reason == Reason::Context
//! ));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod account;
mod agents;
mod alert_text;
mod brake;
mod check;
mod env;
mod error;
mod event;
mod failure;
mod gateway;
mod history;
mod hooks;
mod kind;
mod knowledge;
mod memory;
mod message;
mod name;
pub mod policy;
mod ports;
mod repetition;
mod runtime;
mod session;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
pub mod time;
mod usage;
mod vitals;

pub use account::{Account, Launch, LimitReading};
pub use agents::{Agents, MemoryForm, Profile};
pub use alert_text::AlertText;
pub use async_trait::async_trait;
pub use brake::{Brake, Refusal, Refused};
pub use check::{Check, SkillList, Status};
pub use env::Env;
pub use error::{Error, ErrorKind, Result};
pub use event::{
    Compaction, Event, EventKind, Intent, Prompt, Remark, RemarkKind, Reply, Speaker, Todo,
    ToolCall, ToolResult,
};
pub use failure::{Cause, Failure};
pub use gateway::{DiscordAccess, Gateway, Pulse, Recurring};
pub use history::{ArchiveFormat, Cursor, EventSink, History, Owner, Source, Sources, Wants};
pub use hooks::{
    Consent, ContextHealth, Decoded, HookCall, HookCommand, HookEvent, HookReply, HookedSessions,
    Hooks, OpenSession, SessionFilter, SessionSource, StatusFigures, StatusLineCall,
    SubagentProgress, ToolUse, WiringContext,
};
pub use jiff::Timestamp;
pub use kind::{
    CallingChat, Discovery, KindInfo, KindSetting, KindSettings, RuntimeKind, ValueType,
};
pub use knowledge::{Knowledge, Page};
pub use memory::{Memory, MemoryLayout, Slot};
pub use message::{Attachment, Message, Sender};
pub use name::ChatName;
pub use ports::{Alert, Answer, ChatService, Hosts, Model, Notifier, Posted, Question, Spent};
pub use repetition::Cycle;
pub use runtime::{Control, Delivery, Footprint, Models, Probe, Recovery, Reset, Runtime, Wiring};
pub use session::{
    Activity, Began, Listing, Liveness, Mark, Problem, Route, RuntimeId, SessionKey, SessionState,
    WindowSource, short_channel,
};
pub use usage::{Counter, Request, SessionTotal, Usage};
pub use vitals::Vitals;
