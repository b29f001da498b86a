//! The progress engine and the safe API, over any transport.
//!
//! Most programs use this through `ucx-facade`, which adds the transports and the settings.
//!
//! A [`Context`] makes [`Worker`]s. A worker receives; an [`Endpoint`] sends to one peer. Operations
//! take their buffers in one of these forms:
//!
//! | Form | Why it is sound |
//! |---|---|
//! | [`Endpoint::try_send`] | the bytes are copied before it returns |
//! | [`Endpoint::send`], [`Worker::recv`] | the [`Request`] owns the buffer and gives it back; forgetting it only leaks |
//! | [`Endpoint::send_blocking`], [`Worker::recv_blocking`] | they are done with the slice when they return or unwind |
//! | [`Worker::scope`] | the same, for many operations at once |
//! | [`raw`] | `unsafe`: the caller's promise |
//!
//! # Invariants
//!
//! - Every operation that was accepted completes exactly once, and then its buffer is free.
//! - A completed send needs no further call to arrive: a helper thread works for an idle worker.
//!   It also arrives if the worker is dropped or the process exits.
//! - A receive that is dropped before it has given its result leaves its message to the next.
//! - User code (handlers, pack functions, wakers, the drops of buffers, log subscribers) never runs inside the engine or
//!   on the helper.
//! - Handles may be dropped in any order.
//!
//! # Example
//!
//! ```
//! use ucp_worker::{Config, Context};
//!
//! let mut config = Config::default();
//! config.transports.push(std::sync::Arc::new(uct_shm::Loopback::new()));
//! let worker = Context::new(config)?.worker()?;
//! let myself = worker.connect(worker.address())?;
//!
//! myself.try_send(42, b"hello")?;
//! let (envelope, bytes) = worker.recv(42, Vec::with_capacity(16)).wait()?;
//! assert_eq!((envelope.tag, &bytes[..]), (42, &b"hello"[..]));
//! # Ok::<(), ucp_worker::Error>(())
//! ```

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod active;
mod background;
mod blocking;
#[allow(unsafe_code)]
mod buffer;
mod config;
mod context;
mod coop;
#[allow(unsafe_code)]
mod datatype;
mod deadline;
mod drivers;
#[allow(unsafe_code)]
mod endpoint;
mod engine;
mod entropy;
#[allow(unsafe_code)]
mod exit;
#[allow(unsafe_code)]
mod fork;
mod handlers;
#[allow(unsafe_code)]
mod inner;
#[allow(unsafe_code)]
mod lent;
mod lifetime;
mod listener;
mod memory;
#[allow(unsafe_code)]
mod operation;
mod pace;
#[allow(unsafe_code)]
pub mod raw;
#[allow(unsafe_code)]
mod receive;
#[allow(unsafe_code)]
mod remote;
#[allow(unsafe_code)]
mod request;
#[allow(unsafe_code)]
mod scope;
mod selector;
mod service;
mod sleep;
#[allow(unsafe_code)]
mod stream;
mod stream_io;
#[allow(unsafe_code)]
mod threading;
mod thresholds;
#[cfg(feature = "tokio")]
#[allow(unsafe_code)]
mod tokio;
mod worker;

pub use active::ActiveMessage;
pub use buffer::{Blocks, Buffer, RecvBuffer, Registered, SendBuffer, Typed};
pub use config::Config;
pub use context::Context;
pub use datatype::{Packed, Pipelined, Unpacking};
pub use deadline::Deadline;
pub use endpoint::{Endpoint, SharedEndpoint};
pub use engine::{Absence, Cancel, Counters, Dump, Explanation, LaneInfo};
pub use lent::ReadOnlyWindow;
pub use listener::{ConnectionRequest, Listener, Referral};
pub use operation::{Failed, Fetching, Getting, Operation, Probing, Receiving, Sending};
pub use receive::Message;
pub use remote::{Notification, RemoteWindow};
pub use request::{RecvRequest, Request, SendRequest};
pub use scope::{Scope, ScopedRecv, ScopedSend};
pub use selector::Selector;
pub use service::{Call, Calls, Dial, MAX_ANSWER, Messages};
pub use sleep::Signal;
pub use stream_io::Stream;
pub use threading::{Detached, Local, Shared, Threading};
pub use thresholds::{Threshold, Thresholds};
pub use ucp_am::{Fill, MAX_HEADER};
pub use ucp_core::{Envelope, Iov, Pack, Unpack};
pub use ucp_rma::{Atomic, AtomicWord, Plain, Window};
pub use ucp_wireup::{Address, AddressError, Policy};
pub use ucs_log::REPORT_TARGET;
pub use uct_api as transport;
pub use uct_api::{Error, ErrorKind, LaneUse, PeerName, Rights, WorkerId};
pub use worker::{SharedWorker, Worker};
