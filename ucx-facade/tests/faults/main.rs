//! Real processes that die, stall, leave, scribble and run out of things.
//!
//! A test with a peer begins with the peer's part, and goes on with its own.

#[path = "../common/mod.rs"]
mod common;

mod cast;
mod procfs;
mod seccomp;
mod traffic;

mod containers;
mod deadlines;
mod death;
mod descriptors;
mod ending;
mod exits;
mod flooding;
mod forking;
mod half_sent;
mod idle;
mod messages;
mod reading;
mod reports;
mod scribbling;
mod sleeping;
mod stalls;
mod unmapping;
mod wide;
mod windows;
