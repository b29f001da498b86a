//! Wireup: how endpoints are made, paired, kept alive and closed.
//!
//! [`Wireup`] is one worker's part in that, as a machine that does no I/O and reads no clock. The worker tells
//! it what the program and the transports have done, and carries out the [`Command`]s that it gives back.
//!
//! | Part | What it is |
//! |---|---|
//! | [`Address`] | what one worker hands another, by any means, to be reachable |
//! | [`routes`] | lane choice: the transports that two workers share, cheapest first |
//! | [`PathEvent`], [`PathCommand`], [`Policy`] | an endpoint with several paths: fallback, failover, rails and the QP budget |
//! | [`ClientData`], [`ConnRequest`] | what a client sends a listener, and what that keeps of it |
//! | [`Machine`] | the life of one endpoint: connecting, open, flushing, draining, closed |
//!
//! # Invariants
//!
//! - Damaged input is an error that says what is wrong with it, never a panic.
//! - From any state, a force, a failure or a deadline aborts every lane, and the endpoint ends without
//!   any help from the peer. No state waits for the peer to close.
//! - Nothing is sent before the endpoint's transport is settled.
//! - Every connection request is accepted or rejected once.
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

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![forbid(unsafe_code)]

mod address;
mod choice;
mod client_data;
mod command;
mod failover;
mod listeners;
mod machine;
mod pairs;
mod ranking;
mod ticket;
mod wireup;

pub use address::{Address, AddressError};
pub use choice::{Route, routes};
pub use client_data::{ClientData, MAX_PRIVATE_DATA};
pub use command::{Command, Input, RequestId, Target};
pub use failover::{PathCommand, PathEvent, PathState, Policy};
pub use listeners::{ConnRequest, Listeners, Referred};
pub use machine::{Action, Event, Machine, State};
pub use pairs::{Pairing, Pairs};
pub use ranking::Survey;
pub use uct_api;
pub use wireup::{Connection, Options, Role, Wireup};
