//! An injectable clock, timers, fd events and a helper thread for polled engines.
//!
//! A polled engine makes progress only while its owner calls it, and the owner may go away to
//! compute for minutes. This crate lets a background thread stand in for the owner, without making
//! the owner pay for a lock on every call.
//!
//! | Need | Parts |
//! |---|---|
//! | time that a test can control | [`Clock`], [`Timers`] |
//! | sleeping until something happens | [`Poller`], [`Notifier`], [`Alarm`] |
//! | sharing a value that one thread nearly always has | [`handoff()`], [`barrier`] |
//! | a lock that costs one atomic operation | [`Lock`] |
//! | one background thread for many engines | [`Helper`], [`Task`] |
//! | keeping a parent's resources safe after `fork` | [`Process`], [`CloseOnFork`] |
//! | choosing a device near this thread | [`is_far`] |
//!
//! # Invariants
//!
//! - An [`Owner`] and its [`Visitor`] never have the value at once. Entering costs the owner no
//!   lock and no atomic read-modify-write, unless `membarrier(2)` is unavailable or the visitor has
//!   called since the last entry.
//! - A [`TaskHandle::wake`] is never lost, and a task is not running once its handle is dropped.
//! - The host process is left alone: our threads take no signals and our fds close on `exec`.
//! - With [`Clock::manual`] and [`Helper::manual`], a run repeats exactly.
//!
//! # Example
//!
//! A task flushes an outbox for an owner that has stopped calling.
//!
//! ```
//! use std::sync::Arc;
//! use std::time::{Duration, Instant};
//! use ucs_async::{Clock, Helper, Next, Resumed, Task, Visitor, handoff};
//!
//! const PERIOD: Duration = Duration::from_millis(1);
//!
//! struct Flush(Visitor<Vec<&'static str>>);
//!
//! impl Task for Flush {
//!     fn run(&self, _: Instant, _: bool) -> Next {
//!         if let Some(mut outbox) = self.0.visit() {
//!             outbox.clear();
//!         }
//!         Next::After(PERIOD)
//!     }
//! }
//!
//! let clock = Clock::manual();
//! let helper = Helper::manual(clock.clone()); // `Helper::spawn` has a thread instead.
//! let (owner, visitor) = handoff(Vec::new());
//! let _flush = helper.add(Arc::new(Flush(visitor)), None)?;
//!
//! owner.enter(|_, _| {}).push("hello");
//! helper.run_due(); // The first visit only nudges the owner.
//! clock.advance(PERIOD);
//! helper.run_due(); // The owner has been away a whole period, so this one gets the outbox.
//!
//! let outbox = owner.enter(|_, why| assert_eq!(why, Resumed::AfterVisit));
//! assert!(outbox.is_empty());
//! # Ok::<(), std::io::Error>(())
//! ```

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![deny(unsafe_code)]

mod affinity;
mod alarm;
#[cfg_attr(ucx_loom, path = "barrier/model.rs")]
pub mod barrier;
mod clock;
#[allow(unsafe_code)]
mod close_on_fork;
#[allow(unsafe_code)]
mod handoff;
mod helper;
mod lock;
mod notifier;
#[allow(unsafe_code)]
mod poller;
#[allow(unsafe_code)]
mod process;
#[allow(unsafe_code)]
mod sanitizer;
#[allow(unsafe_code)]
mod thread;
mod timers;

pub use affinity::is_far;
pub use alarm::Alarm;
pub use clock::Clock;
pub use close_on_fork::CloseOnFork;
pub use handoff::{Owner, OwnerGuard, Resumed, Visitor, VisitorGuard, handoff};
pub use helper::{Helper, Next, Task, TaskHandle};
pub use lock::{Lock, LockGuard};
pub use notifier::Notifier;
pub use poller::{Event, Events, Interest, Poller};
pub use process::Process;
#[doc(hidden)]
pub use sanitizer::Unwatched;
pub use timers::{TimerId, Timers};
