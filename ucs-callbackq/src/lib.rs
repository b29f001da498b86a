//! Progress callbacks and one-shots that may add or remove themselves.
//!
//! A polling loop calls [`CallbackQueue::dispatch`] millions of times a second, and the set of
//! things to poll changes from inside the very callbacks that it runs. Each callback gets a
//! [`Control`] for that. Other threads post one-shots through a [`Remote`].
//!
//! # Invariants
//!
//! - A dispatch is bounded. It runs each callback once, in the order added, and then the oldest
//!   one-shots, up to a [limit](CallbackQueue::set_once_limit).
//! - What is added during a dispatch runs no sooner than the next one.
//! - What is removed does not run again, even later in the same dispatch.
//! - A panic in a callback reaches the caller and leaves the queue usable.
//! - While nothing changes, a dispatch has no allocation, lock or atomic read-modify-write.
//!
//! # Example
//!
//! A callback that polls until its work is done, then leaves a one-shot in its place.
//!
//! ```
//! use ucs_callbackq::CallbackQueue;
//!
//! let mut queue = CallbackQueue::<Vec<&str>>::default();
//! queue.add(|log, control| {
//!     log.push("poll");
//!     if log.len() == 2 {
//!         control.remove(control.current());
//!         control.once(|log, _| {
//!             log.push("done");
//!             1
//!         });
//!     }
//!     0
//! });
//!
//! let mut log = Vec::new();
//! while !queue.is_empty() {
//!     queue.dispatch(&mut log);
//! }
//! assert_eq!(log, ["poll", "poll", "done"]);
//! ```

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![forbid(unsafe_code)]

mod control;
mod queue;
mod remote;

pub use control::{CallbackId, Control};
pub use queue::{CallbackQueue, DEFAULT_ONCE_LIMIT};
pub use remote::{Closed, Remote};
