//! Clients and servers, and async Rust.
//!
//! Most tests run with three lists of transports: `all`, where both ends move to shared memory,
//! `tcp`, and `shm`, where TCP carries only the handshake.

#[path = "../common/mod.rs"]
mod common;

mod choice;
mod errors;
mod futures;
mod listening;
mod ordering;
mod ports;
mod runtime;
mod services;
mod strangers;
mod support;
mod threads;
mod versions;
mod waking;
