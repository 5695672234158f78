//! Turns token usage into totals, cost, and the time that is left before a limit.
//!
//! - [`Tokens`] are the token counts of a call, and [`Prices`] turn them into dollars.
//! - A [`Report`] adds up [`Spend`], in groups and over time.
//! - A [`Trail`] of calls shows a spike in spending, and how much of a budget is used.
//! - [`wall`] forecasts when a limit will be hit, and [`calibration`] checks that forecast
//!   against past usage.
//! - [`quota`] combines what all sessions of an account report about its plan.
//!
//! Nothing here reads a clock, a file or the network.
//!
//! ```
//! use warden_burn::{Prices, Tokens};
//!
//! let mut call = Tokens::default();
//! (call.input, call.output) = (1_000_000, 100_000);
//! let prices = Prices::built_in();
//! let price = prices.of("anthropic/claude-haiku-4-5-20251001");
//! assert_eq!(price.map(|price| price.of_call(&call)), Some(1.5));
//! assert!(prices.of("a-model-of-next-year").is_none());
//! ```

mod blocks;
mod cache;
pub mod calibration;
mod outlook;
mod prices;
pub mod quota;
mod report;
mod spend;
mod tokens;
mod trail;
pub mod wall;

pub use blocks::Blocks;
pub use cache::{CacheFailure, CacheWatch};
pub use outlook::Outlook;
pub use prices::{Price, Prices};
pub use report::{By, Group, Report};
pub use spend::{Payer, Spend, Tally};
pub use tokens::{Extras, Tokens};
pub use trail::{Standing, Trail};
