//! The part of verbs that the transports use, as a trait that a card and a software device both have.
//!
//! The names follow the InfiniBand specification, and so do the rules, except where a comment here says
//! more. Each object is destroyed by its drop, which cannot fail, and keeps alive what it was made from.

mod cm;
mod completion;
mod port;
mod queue_pair;
mod request;

use std::fmt;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;

pub use cm::{CmEvent, RdmaCm, SidrReply, SidrRequest};
pub use completion::{Completion, Health, Status};
pub use port::{Atomicity, Gid, LinkLayer, Location, Port};
pub use queue_pair::{Connection, DcKey, Psn, QpNumber, QpSpec, Retries, Transition};
pub use request::{
    GRH, Keys, LocalKey, MAX_SEGMENTS, Operation, RecvRequest, RemoteKey, RemotePlace, Segment,
    SendRequest, Target,
};
pub use ucs_rcache::{Access, Span};
use uct_api::Error;

/// One open port of a device, with one protection domain. Threads share it.
///
/// # Safety
/// The device touches local memory only for a WR that was posted and is not over, and for peers
/// within the span and rights of a region that has not been dropped or of a window that is bound. A
/// WR is over once it or a later one of its send queue has completed, or its queue was reset or
/// dropped. A receive that succeeds has written as many bytes as its completion says, and a read or an
/// atomic all of its segments.
pub unsafe trait Verbs: Send + Sync + fmt::Debug + 'static {
    /// A memory region.
    type Mr: fmt::Debug + Send + Sync + 'static;
    /// A memory window (MW) of type 1. Dropping it unbinds it.
    type Mw: fmt::Debug + Send + 'static;
    /// An address handle (AH).
    type Ah: fmt::Debug + Send + Sync + 'static;
    /// A completion queue (CQ), with its event channel.
    type Cq: fmt::Debug + Send + 'static;
    /// A shared receive queue (SRQ).
    type Srq: fmt::Debug + Send + 'static;
    /// A queue pair (QP).
    type Qp: fmt::Debug + Send + 'static;
    /// An rdmacm event channel, with its identifiers.
    type RdmaCm: fmt::Debug + RdmaCm + 'static;

    /// What the port is and can do. It does not change.
    fn port(&self) -> &Port;

    /// Registers memory, which need not be mapped: that may be an error. A lack of lockable memory is
    /// [`Limit`](uct_api::ErrorKind::Limit), and names `ulimit -l`. Remote write and atomic rights
    /// imply local write.
    ///
    /// # Errors
    /// If the memory cannot be registered, as beyond the limit on locked memory.
    ///
    /// # Safety
    /// Until the region is dropped, peers may read or change the memory as its remote rights say.
    unsafe fn register(&self, span: Span, access: Access) -> Result<(Self::Mr, Keys), Error>;

    /// Makes a window that is not bound. It fails on a device that has none.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    fn create_mw(&self) -> Result<Self::Mw, Error>;

    /// Lets peers read `span` through any QP, with the key that this returns. The span lies in
    /// `region`, whose only right is local write, and is no longer than [`Port::max_window`].
    ///
    /// This call and [`unbind`](Self::unbind) wait for the local device, but never for a peer, and have
    /// taken effect when they return. Each adds one to the low 8 bits of the window's key. A failure
    /// harms no QP, but the window may or may not be bound then, and can only be dropped.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    ///
    /// # Safety
    /// Both objects must be of this device. Until the window is unbound or dropped, peers may read the
    /// memory, and the region must not be dropped.
    unsafe fn bind(
        &self,
        window: &mut Self::Mw,
        region: &Self::Mr,
        span: Span,
    ) -> Result<RemoteKey, Error>;

    /// Closes a window. A read of it that is under way fails.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    ///
    /// # Safety
    /// The window must be bound to `region`.
    unsafe fn unbind(&self, window: &mut Self::Mw, region: &Self::Mr) -> Result<(), Error>;

    /// Fails if the routing table shows that packets cannot get to a port. It sends nothing, and does not wait.
    ///
    /// # Errors
    /// If there is no route.
    fn check_route(&self, _to: Location) -> Result<(), Error> {
        Ok(())
    }

    /// Makes the AH for sending to a port. `to` may come from a peer.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    fn create_ah(&self, to: Location) -> Result<Self::Ah, Error>;

    /// Makes a CQ for at least so many completions. One more than it holds is fatal.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    fn create_cq(&self, entries: u32) -> Result<Self::Cq, Error>;

    /// The same, and lets the device do without locks.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    ///
    /// # Safety
    /// One thread at a time must use, or drop, the queue and all that is made for it.
    unsafe fn create_lone_cq(&self, entries: u32) -> Result<Self::Cq, Error> {
        self.create_cq(entries)
    }

    /// Makes an SRQ for so many receives, for QPs of `cq`.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    fn create_srq(&self, cq: &Self::Cq, entries: u32) -> Result<Self::Srq, Error>;

    /// Makes a QP in the reset state. Its sends and receives both complete on `cq`.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    fn create_qp(&self, cq: &Self::Cq, spec: QpSpec<'_, Self::Srq>) -> Result<Self::Qp, Error>;

    /// The QP's number, which a reset keeps. A DCT has one only once it is ready to
    /// receive.
    fn qp_number(&self, qp: &Self::Qp) -> QpNumber;

    /// The longest [inline](SendRequest::inline) WR that the QP takes.
    fn max_inline(&self, qp: &Self::Qp) -> usize;

    /// Changes a QP's state. After an error the state is as it was.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    fn modify(&self, qp: &mut Self::Qp, to: Transition) -> Result<(), Error>;

    /// Whether a QP in the error state is done with its SRQ: the device has reported `LAST_WQE_REACHED`, or never does.
    /// Only [`take_events`](Self::take_events) finds that out.
    fn has_left_srq(&self, _qp: &Self::Qp) -> bool {
        true
    }

    /// Posts WRs, as one chain. After an error, any number of the first ones may have been posted.
    /// A QP in the error state takes WRs, and flushes them.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    ///
    /// # Safety
    /// Until a WR is over, its segments must stay unchanged if it reads them, and unused if it
    /// writes them. Those of an inline WR need only last for the call. Its AH must be
    /// of this device, and live for as long.
    unsafe fn post_send(
        &self,
        qp: &mut Self::Qp,
        requests: &[SendRequest<'_, Self::Ah>],
    ) -> Result<(), Error>;

    /// Posts receives to a UD QP that has left the reset state. After an error, any
    /// number of the first ones may have been posted.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    ///
    /// # Safety
    /// The segments must stay writable and unused until their WRs are over.
    unsafe fn post_recv(&self, qp: &mut Self::Qp, requests: &[RecvRequest]) -> Result<(), Error>;

    /// Posts receives to an SRQ, and says how many of the first ones it took.
    ///
    /// # Safety
    /// As [`post_recv`](Self::post_recv). A WR is also over once the queue and all its QPs
    /// have been dropped.
    unsafe fn post_shared_recv(&self, srq: &mut Self::Srq, requests: &[RecvRequest]) -> usize;

    /// Takes some of the oldest completions: at least one, if there is any. An error is fatal to the queue.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    fn poll<'r>(
        &self,
        cq: &mut Self::Cq,
        room: &'r mut [MaybeUninit<Completion>],
    ) -> Result<&'r [Completion], Error>;

    /// Gives the device about 100 µs, for a caller that has polled in vain and has nothing else to do.
    fn pause(&self) {}

    /// Has the next completion that is *added* to the queue make its descriptor readable, once. Those
    /// that are there already do not, so poll afterwards.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    fn arm(&self, cq: &mut Self::Cq) -> Result<(), Error>;

    /// The descriptor that is readable after an [armed](Self::arm) queue has fired, after the
    /// [`Health`] has changed, and while a CM of this queue has events.
    fn event_fd<'c>(&self, cq: &'c Self::Cq) -> BorrowedFd<'c>;

    /// Consumes the first two kinds of event, and says how the port and the queue are. It never blocks.
    fn take_events(&self, cq: &mut Self::Cq) -> Health;

    /// Opens the connection manager, whose events show on the descriptor of `cq`.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    fn create_cm(&self, cq: &Self::Cq) -> Result<Self::RdmaCm, Error>;
}
