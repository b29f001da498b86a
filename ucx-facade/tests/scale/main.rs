//! Many processes, many endpoints and many lifetimes, in bounded memory.
//!
//! Whatever is measured runs in a process of its own, where no other test adds to the figures.

#[path = "../common/mod.rs"]
mod common;

mod procfs;

mod all_to_all;
mod churn;
mod endpoints;
mod soak;
