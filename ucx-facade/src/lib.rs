//! UCX in Rust: tagged and active messages, remote memory access and streams between processes, over
//! shared memory, TCP and RDMA.
//!
//! This is an independent implementation. It is not the OpenUCX project's, and does not speak its
//! wire protocol.
//!
//! A [`Context`] makes [`Worker`]s. A worker receives, and its [`Endpoint`]s send. Two workers find
//! each other by an [`Address`] that you pass on by any means, or as client and server with
//! [`Worker::listen`] and [`Worker::dial`].
//!
//! ```
//! use std::time::Duration;
//! use ucx_facade::Context;
//!
//! let context = Context::builder().transports("shm").build()?;
//! let (alice, bob) = (context.worker()?, context.worker()?);
//!
//! let to_bob = alice.connect(bob.address())?;
//! to_bob.try_send(42, b"hello")?;
//!
//! let mut buffer = [0; 16];
//! let envelope = bob.recv_blocking(42, &mut buffer, Duration::from_secs(5))?;
//! assert_eq!(&buffer[..envelope.len], b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Buffers
//!
//! | To | Use |
//! |---|---|
//! | send a copy now, or not at all | [`Endpoint::try_send`] |
//! | hand a buffer over and get it back; wait or `.await` | [`Endpoint::send`], [`Worker::recv`] |
//! | use a slice, and wait | [`Endpoint::send_blocking`], [`Worker::recv_blocking`] |
//! | use many slices at once | [`Worker::scope`] |
//! | use raw pointers | [`raw`] |
//!
//! # The names, by subject
//!
//! | Subject | Start at | Names |
//! |---|---|---|
//! | contexts | [`Context::new`] | [`Context`], [`Builder`], [`Device`] |
//! | settings | [`Context::settings`] | [`Settings`], [`Setting`], [`Origin`], [`Note`] |
//! | workers and endpoints | [`Worker::connect`] | [`Worker`], [`WorkerId`], [`Address`], [`Endpoint`] |
//! | clients and servers | [`Worker::listen`] | [`Listener`], [`ConnectionRequest`], [`Referral`] |
//! | tag matching | [`Endpoint::send`] | [`Selector`], [`Envelope`], [`Message`], [`SendRequest`], [`RecvRequest`] |
//! | active messages | [`Worker::set_handler`], [`Endpoint::send_active`] | [`ActiveMessage`], [`MAX_HEADER`] |
//! | put, get and atomics | [`Context::allocate_window`] | [`Window`], [`RemoteWindow`], [`Rights`], [`Atomic`], [`AtomicWord`] |
//! | streams | [`Endpoint::stream_send`] | [`Stream`], [`Fill`] |
//! | requests | [`Request::wait`] | [`Request`], [`Deadline`], [`Cancel`]; each [`Operation`]: [`Sending`], [`Receiving`], [`Probing`], [`Getting`], [`Fetching`] |
//! | buffers | [`Worker::scope`] | [`SendBuffer`], [`RecvBuffer`], [`Buffer`], [`Scope`], [`ScopedSend`], [`ScopedRecv`], [`raw`] |
//! | iov and generic datatypes | [`Packed`] | [`Iov`], [`Pack`], [`Packed`], [`Unpack`], [`Unpacking`] |
//! | threads | [`Threading`] | [`Threading`], [`Local`], [`Shared`], [`SharedWorker`], [`SharedEndpoint`], [`Detached`], [`Signal`] |
//! | errors | [`Error::kind`] | [`Error`], [`ErrorKind`], [`PeerName`], [`Failed`], [`AddressError`], [`SetupError`] |
//! | which transports are used, and why | [`Endpoint::explain`], [`Context::absent_transports`] | [`Explanation`], [`Presence`], [`Absence`] |
//! | rails and failover | [`Endpoint::lanes`], [`Context::lanes`] | [`LaneInfo`], [`LaneUse`], [`PlannedLane`] |
//! | what a job waits for | [`Worker::dump`], [`Worker::counters`] | [`Dump`], [`Counters`] |
//! | extending and embedding | [`Builder::component`] | [`transport`], [`sim`], and with RDMA `report_unmap` |
//!
//! # Guarantees
//!
//! - Messages on one endpoint are matched in the order sent, and receives in the order posted.
//! - Every operation completes exactly once, and then its buffer is free.
//! - A completed send needs no further call to arrive. A worker that is dropped waits for a stopped
//!   peer no longer than its [linger](Builder::linger).
//! - A peer that dies or misbehaves gives errors on its own endpoints. One that is only busy or
//!   stopped gives none, except on UD or while an RDMA link is being set up.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `shm` (default) | shared memory, and loopback within a worker |
//! | `tcp` (default) | TCP, and with it listeners |
//! | `rc`, `ud`, `dc` (default) | RDMA over InfiniBand and RoCE. Its libraries are opened at run time, if there is a device |
//! | `tokio` | the runtime sleeps on a shared worker's behalf, or on any through `Worker::drive`; tokio's I/O traits for [`Stream`] |
//! | `futures-io` | the `futures-io` traits for [`Stream`] |
//! | `bytes` | `Bytes` and `BytesMut` as buffers |

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![deny(unsafe_code)]

mod aliases;
mod builder;
mod context;
mod devices;
mod lanes;
mod log;
#[cfg(feature = "verbs")]
mod rdma;
mod settings;
mod transports;

pub use builder::Builder;
pub use context::Context;
pub use devices::Device;
pub use lanes::PlannedLane;
pub use settings::{Note, Origin, Setting, Settings, SetupError};
pub use transports::Presence;
pub use ucp_worker::{
    Absence, ActiveMessage, Address, AddressError, Atomic, AtomicWord, Blocks, Buffer, Call, Calls,
    Cancel, ConnectionRequest, Counters, Deadline, Detached, Dial, Dump, Endpoint, Envelope, Error,
    ErrorKind, Explanation, Failed, Fetching, Fill, Getting, Iov, LaneInfo, LaneUse, Listener,
    Local, MAX_ANSWER, MAX_HEADER, Message, Messages, Notification, Operation, Pack, Packed,
    PeerName, Pipelined, Plain, Probing, ReadOnlyWindow, Receiving, RecvBuffer, RecvRequest,
    Referral, Registered, RemoteWindow, Request, Rights, Scope, ScopedRecv, ScopedSend, Selector,
    SendBuffer, SendRequest, Sending, Shared, SharedEndpoint, SharedWorker, Signal, Stream,
    Threading, Typed, Unpack, Unpacking, Window, Worker, WorkerId, raw,
};
#[cfg(feature = "verbs")]
pub use ucs_rcache::report_unmap;
/// The traits for writing a transport, to be added with [`Builder::component`].
pub use uct_api as transport;
#[cfg(feature = "job")]
pub use ucx_job::{Job, JobError, MAX_GATHERED, SharedJob};

/// What makes a run repeat exactly: see [`Builder::simulated`].
pub mod sim {
    pub use ucs_async::{Clock, Helper};
}
