//! A drop-in `libucp.so.0`: the C interface of UCX 1.22, over `ucx-facade`.
//!
//! This is an independent implementation. It is not the OpenUCX project's, and does not speak its wire
//! protocol. It has no Rust API: `cargo xtask capi --prefix DIR` installs it for C programs.
//!
//! # Invariants
//!
//! - No exported function is called from Rust with made-up pointers. So the types of their parameters,
//!   in `pointers`, carry what UCX's manual has the caller promise.
//! - Each runs in `failure::guard`, which turns an error or a panic into a status and a log line.
//! - A worker and all that belongs to it are used by one thread at a time. In the multi-threaded mode
//!   that is the holder of the worker's lock, which callbacks may take again.
//! - Callbacks may call back in, so no cell is borrowed while one runs.
//!
//! # Example
//!
//! ```sh
//! cargo xtask capi --prefix ~/ucx-rs
//! ~/ucx-rs/bin/ucx-run mpirun -n 4 ./program
//! ```

#[macro_use]
mod pointers;

mod abi;
mod active;
mod atomic;
mod config;
mod context;
mod datatype;
mod device;
mod endpoint;
mod failure;
mod info;
mod legacy;
mod listener;
mod memory;
mod request;
mod rma;
mod services;
mod socket;
mod stream;
mod tag;
mod ucm;
mod usage;
mod worker;
