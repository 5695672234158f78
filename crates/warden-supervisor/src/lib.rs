//! The engine of session-warden: it watches the chats of any [`Runtime`](warden_core::Runtime),
//! and replaces a session that is bloated or broken.
//!
//! [`Supervisor::survey`] only looks. [`Supervisor::scan`] looks and acts once, and
//! [`Supervisor::run`] goes on doing so. Every step of a rotation is journalled, so after a crash
//! the next scan carries on where it stopped. It installs no signal handler or logger, and reads no
//! environment variable.
//!
//! ```
//! use warden_core::testing::FakeRuntime;
//! use warden_core::{Activity, EventKind, Prompt, SessionKey};
//! use warden_supervisor::Supervisor;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (runtime, chat) = (FakeRuntime::default(), SessionKey::new("scout", "general"));
//! let an_hour_ago = warden_core::Timestamp::now() - std::time::Duration::from_secs(3600);
//! runtime.chat(&chat, |chat| {
//!     chat.add(an_hour_ago, EventKind::Prompt(Prompt::new("Map the caves")), Activity::Idle);
//!     chat.state.context_tokens = Some(2_500_000);
//! });
//!
//! let supervisor = Supervisor::builder().runtime(runtime.clone()).build()?;
//! supervisor.scan().await?;
//!
//! let handoff = runtime.chat(&chat, |chat| chat.current.clone());
//! assert!(handoff.is_some_and(|text| text.contains("Map the caves")));
//! # Ok(()) }
//! ```

mod acting;
mod adoption;
mod alerts;
mod archive;
mod asking;
mod builder;
mod census;
mod chat;
mod checkpoint;
mod cleanup;
mod compactions;
mod condition;
mod daemon;
mod daily;
mod deadlines;
mod facts;
mod firewall;
mod forgetting;
mod gateway_watch;
mod handoffs;
mod host;
mod incidents;
mod jobs;
mod judge;
mod knowledge;
mod ledger;
mod locks;
mod memory;
mod outbox;
mod own_archives;
mod pass;
mod quota;
mod rate_guard;
mod reading;
mod reaper;
mod recall;
mod rest;
mod restart;
mod rotation;
mod rules;
mod settings;
mod slow;
mod store;
mod subagents;
mod summary;
mod survey;
mod switch;
mod sync;
mod timekeeping;
mod trial;
mod unsharing;
mod watcher;

use std::sync::Arc;

pub use adoption::Inheritance;
pub use archive::{Restored, open_archive, restore};
pub use builder::{Builder, Storage};
pub use checkpoint::Checkpoint;
pub use cleanup::Retention;
pub use compactions::note_compaction;
pub use condition::Condition;
pub use daily::DailyNotes;
pub use firewall::{BudgetStanding, OtherHosts, Pause};
pub use forgetting::{Copies, Forget};
pub use handoffs::HookedHandoffs;
pub use host::{Deed, Happenings, Proposal};
pub use jiff::tz::TimeZone;
pub use jobs::{Job, JobReport, JobRun, Plan, Timing};
pub use ledger::{Metered, Progress};
pub use pass::{Outcome, Scan, Taken};
pub use quota::QuotaLog;
pub use rate_guard::{Demotion, Guarded, RateGuard, RateLimits};
pub use recall::{Origin, Recalled, Said, Search, Wanted};
pub use rotation::{Moment, Step, Undone};
pub use rules::{PinFile, RuleChange};
pub use settings::Settings;
pub use store::Record;
pub use subagents::Subagent;
pub use survey::{ChatReport, Survey};
pub use switch::Switch;
pub use warden_burn::Prices;
pub use warden_memory::Handoff;

/// Supervises the chats of its runtimes. Clones share one engine.
#[derive(Clone)]
pub struct Supervisor(Arc<builder::Engine>);
