//! How workers find each other, and how an endpoint lives and ends.
//!
//! - [`Address`] is what one worker hands another, by any means, to be reachable.
//! - [`routes`] ranks the transports that two workers have in common.
//! - [`Greeting`] is what a client tells a listener, so that the two can move to a better transport.
//! - [`Machine`] is the life of one endpoint: connecting, open, flushing, draining, closed.
//!
//! Nothing here does I/O or reads a clock.
//!
//! # Invariants
//!
//! - Damaged input is an error that says what is wrong with it, never a panic.
//! - From any state, a force, a failure or a deadline leads to `Draining`, and that ends without
//!   any help from the peer.
//!
//! # Example
//!
//! A peer that never answers cannot keep a close from ending.
//!
//! ```
//! use std::time::{Duration, Instant};
//! use ucp_wireup::{Action, Event, Machine, State};
//!
//! let now = Instant::now();
//! let deadline = now + Duration::from_secs(1);
//! let mut endpoint = Machine::open();
//! assert_eq!(endpoint.handle(Event::Close(Some(deadline)), now), Some(Action::Flush));
//! assert!(matches!(endpoint.handle(Event::Timer, deadline), Some(Action::Abort(_))));
//! endpoint.handle(Event::Drained { lost_sends: false }, deadline);
//! assert_eq!(endpoint.state(), State::Closed);
//! ```

#![forbid(unsafe_code)]

mod address;
mod choice;
mod greeting;
mod machine;

pub use address::{Address, AddressError};
pub use choice::{Route, no_route, routes};
pub use greeting::{Greeting, MAX_PRIVATE_DATA, check_answer};
pub use machine::{Action, Event, Machine, State};
