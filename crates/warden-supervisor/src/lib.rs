//! The engine of session-warden: it watches the chats of any [`Runtime`](warden_core::Runtime),
//! and replaces a session that is bloated or broken.
//!
//! [`Supervisor::survey`] reports on the chats without acting. [`Supervisor::scan`] makes one pass
//! and acts on what it finds, and [`Supervisor::run`](crate::Supervisor::run) keeps making passes.
//! Every step of a rotation is journalled, so after a crash the next scan resumes the rotation. The
//! crate installs no signal handler or logger, and reads no environment variable.
//!
//! Inside, each module is a component that calls only components in lower layers.
//! `docs/architecture.md` in the repository has a diagram of the layers.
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

mod alerts;
mod archives;
mod base;
mod budgets;
mod cleanup;
mod gateways;
mod handoffs;
mod incidents;
mod jobs;
mod judge;
mod ledger;
mod loops;
mod maintenance;
mod memory;
mod notes;
mod outbox;
mod pages;
mod polling;
mod quota;
mod reader;
mod recall;
mod rotator;
mod summarizer;
mod supervisor;
mod surveyor;
mod switcher;
mod wakes;

pub use alerts::NotifierResult;
pub use archives::{Origin, Restored, open_archive, restore};
pub use base::store::ActionKind;
pub use base::{
    ActionCount, Deed, Happenings, Pause, Progress, Proposal, Record, Retention, Settings,
    name_chats,
};
pub use budgets::{BudgetStanding, OtherHosts};
pub use cleanup::{Copies, Forget};
pub use handoffs::{HookedHandoffs, PinFile, RuleChange};
pub use jiff::tz::TimeZone;
pub use jobs::{JobReport, JobRun, Plan, Timing};
pub use judge::{ChatReport, Subagent};
pub use ledger::Metered;
pub use loops::{Condition, Orphan, Scan, Taken};
pub use maintenance::{ActiveChats, Checkpoint, Inheritance};
pub use notes::DailyNotes;
pub use quota::{Plans, QuotaLog, Refusal};
pub use recall::{Recalled, Said, Search, Wanted};
#[cfg(feature = "testing")]
pub use rotator::{Moment, Step};
pub use rotator::{Outcome, Undone};
pub use supervisor::{Builder, Job, Storage, Supervisor};
pub use surveyor::Survey;
pub use switcher::{Demotion, Guarded, RateGuard, RateLimits, Switch};
pub use warden_burn::Prices;
pub use warden_memory::Handoff;
