//! Several hosts, each a network namespace with no link to the machine's own network.
//!
//! These tests need root, iproute2 and nftables. `cargo xtask netns` runs them.

#[path = "../common/mod.rs"]
mod common;

mod host;
mod jobs;
mod outages;
mod paths;
mod process;
mod rails;
