//! For those who write an adapter, or code that uses one.
//!
//! [`conformance`] checks a [`Runtime`](crate::Runtime) against the contract that the supervisor
//! relies on. [`FakeRuntime`] is a runtime whose chats a test writes.

mod conformance;
mod fake;
mod fake_brake;
mod fake_gateway;

pub use conformance::{Conformance, Violation, conformance};
pub use fake::{FakeChat, FakeRuntime};
pub use fake_gateway::FakeGateway;
