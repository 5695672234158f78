//! Test support for authors of an adapter, or of code that uses an adapter.
//!
//! [`conformance`] checks a [`Runtime`](crate::Runtime) against the contract that the supervisor
//! relies on. [`FakeRuntime`] is an in-memory runtime whose chats a test sets up.

mod conformance;
mod fake;
mod fake_brake;
mod fake_gateway;

pub use conformance::{Conformance, Violation, conformance};
pub use fake::{FakeChat, FakeRuntime};
pub use fake_gateway::FakeGateway;
