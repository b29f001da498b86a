//! Logging from places where a [`tracing`] subscriber must not run.
//!
//! A subscriber is the program's code: it may block, panic or call the library that logs. So the
//! macros only queue a record for it, and the library calls [`deliver`] once it holds no lock. Without
//! a subscriber the line is written at once, as [`set_levels`] and [`set_output`] say.
//!
//! - The macros ask a subscriber for nothing but its type.
//! - No subscriber is ever installed, so the program can install its own at any time.
//! - Records are delivered in order, by one thread at a time, and the queue is bounded.
//! - A forked child inherits neither a held lock nor its parent's records.
//!
//! ```
//! let _scope = tracing::subscriber::set_default(tracing_subscriber::fmt().finish());
//! ucs_log::warn!("port {} is down", 1);
//! assert!(ucs_log::is_pending());
//! ucs_log::deliver();
//! assert!(!ucs_log::is_pending());
//! ```

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![deny(unsafe_code)]

mod macros;
#[allow(unsafe_code)]
mod output;
#[allow(unsafe_code)]
mod per_process;
mod queue;
mod record;

pub use tracing::Level;
pub use tracing::level_filters::LevelFilter;

pub use self::output::{Output, REPORT_TARGET, host_name, set_filter, set_levels, set_output};
pub use self::queue::{deliver, deliver_in_background, is_pending};
pub use self::record::has_subscriber;

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use tracing_core;

    pub use crate::record::{enabled, log};
}
