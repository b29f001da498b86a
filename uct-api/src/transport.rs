//! The transport trait.

use crate::BufferDesc;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use crate::{
    Attributes, Busy, ConnectionManager, DeviceAtomic, Error, Header, LikelyReply, LinkId, Path,
    Reach, Refusal, Remote, RemoteAddress, Rkey, Sink, Slot, Ticket, Token, Writer,
};

/// The most bytes that [`Transport::reserve`] finds room for: 256 KiB and a word.
pub const MAX_RESERVE: usize = (256 << 10) + 8;

/// How long a [patient](Transport::be_patient) link outlasts an outage, where the transport decides that.
pub const PATIENCE: Duration = Duration::from_secs(15 * 60);

/// One worker's access to one kind of network.
///
/// No method blocks. Calls that name a link which has failed, was aborted or is unknown do nothing:
/// sends are [`Busy`], and a flush completes with an error. A flush or a zero-copy send fails only
/// with its link.
///
/// A [`BufferDesc`] is usable for as long as its bytes are. A transport that cannot take one in several pieces
/// refuses it as [`Unsupported`](Refusal::Unsupported), or does not expose it.
///
/// # Safety
/// Callers rely on these rules to free memory, so an implementation must keep them:
///
/// - No method panics, unless its caller breaks a rule stated here.
/// - The memory of an operation is not touched after its token has completed, or after the
///   transport was dropped.
/// - A [`rndv_get`](Self::rndv_get) or [`get`](Self::get) that succeeds has written its whole
///   target, and [`Sink::received_in_place`] reports only bytes that were initialised.
/// - The peer cannot write exposed memory. After [`revoke`](Self::revoke),
///   [`release`](Self::release) or [`abort`](Self::abort) the memory may be freed, and no get of it
///   succeeds.
/// - A [`writer`](Self::writer) stays valid until its link is aborted. The transport holds no reference to it
///   between calls, nor while it calls the sink.
#[doc(alias = "uct_iface")]
pub unsafe trait Transport: Send {
    /// Limits and costs.
    fn attributes(&self) -> Attributes;

    /// What another worker's transport needs to connect to this one: at most 1,024 bytes.
    fn address(&self) -> Vec<u8>;

    /// The program is handing the address out, so a transport that was opened with
    /// [`Params::defer_listen`](crate::Params::defer_listen) starts to listen. Further calls do nothing.
    fn publish(&mut self) {}

    /// Whether peers can connect to [`address`](Self::address) now. It is false only while the
    /// transport waits for [`publish`](Self::publish).
    fn is_listening(&self) -> bool {
        true
    }

    /// The paths to a worker, best first, or why its address shows that there is none. It sends nothing.
    ///
    /// # Errors
    /// If there is no path.
    #[doc(alias = "uct_iface_is_reachable")]
    fn paths(&mut self, remote: Remote<'_>) -> Result<Vec<Path>, Error> {
        Ok(vec![Path::new(remote.address.to_vec(), self.attributes().bandwidth)])
    }

    /// Opens `link` to a worker, whose sink gets [`Sink::incoming`] with `ticket`.
    ///
    /// The link can be used at once, though it may be busy until it is set up. Each call makes a
    /// link of its own, whatever other links join the two workers. An address that this transport
    /// cannot serve gives [`Unreachable`](crate::ErrorKind::Unreachable) here; later trouble comes
    /// as [`Sink::failed`]. After an error from this call the link does not exist.
    ///
    /// # Errors
    /// If it is clear at once that the peer cannot be reached, or a resource is lacking.
    #[doc(alias = "uct_ep_create")]
    fn connect(&mut self, link: LinkId, remote: Remote<'_>, ticket: Ticket) -> Result<(), Error>;

    /// Sends a copy of `payload`, which is no longer than [`Attributes::max_message`].
    ///
    /// The transport may hold the message back to batch it with others, but only until the next
    /// [`poll`](Self::poll), [`tick`](Self::tick) or [`arm`](Self::arm).
    ///
    /// # Errors
    /// `Busy` if there is no room now. Nothing was sent.
    #[doc(alias = "uct_ep_am_short")]
    fn send(&mut self, link: LinkId, header: Header, payload: &[u8]) -> Result<(), Busy> {
        self.send_with(link, header, payload.len(), &mut |slot| slot.put(payload))
    }

    /// Like [`send`](Self::send), with the payload that `fill` puts into a slot of `capacity`
    /// bytes. `fill` runs once if the message is accepted, and not at all otherwise.
    ///
    /// # Errors
    /// `Busy` if there is no room now. Nothing was sent.
    #[doc(alias = "uct_ep_am_bcopy")]
    fn send_with(
        &mut self,
        link: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy>;

    /// A way to send on the link with no lookup, also from within a [`Sink`] call. It is worth having where a send
    /// takes nanoseconds.
    fn writer(&mut self, _link: LinkId) -> Option<Writer> {
        None
    }

    /// Where this transport notes the line of its next send, if it has lines to prefetch.
    fn likely_reply(&self) -> Option<LikelyReply> {
        None
    }

    /// Asks for messages of this kind to come as [leasable](Sink::leasable) where that saves time, or for none to.
    /// However long a lease lasts, it must not stop the link.
    fn offer_leases(&mut self, _kind: Option<u8>) {}

    /// Checks that `len` bytes, sent now in messages of the longest length, would all be accepted.
    /// If the peer keeps reading, that becomes true. A transport that cannot tell returns `Ok`, as
    /// any may for more than [`MAX_RESERVE`].
    ///
    /// # Errors
    /// `Busy` if there is not that much room now.
    fn reserve(&mut self, _link: LinkId, _len: usize) -> Result<(), Busy> {
        Ok(())
    }

    /// The process is about to exit without dropping the transport. The caller has flushed the
    /// links, or given up waiting. As a drop does, this hands accepted messages to the kernel,
    /// device or peer. The transport can still be used, but batches no more. One whose peers would
    /// not detect the exit ends its links here, and reports them as failed.
    fn before_exit(&mut self) {}

    /// Completes `token` once the peer has accepted the link and everything sent on it so far is
    /// safe: it will arrive even if we abort the link or exit. Later sends do not delay it.
    #[doc(alias = "uct_ep_flush")]
    fn flush(&mut self, link: LinkId, token: Token);

    /// Ends the link, both ways. No more messages arrive, every open token completes, and then
    /// [`Sink::drained`] follows, whatever the peer does. The peer gets a prefix of what was sent,
    /// including all that was flushed, and then [`Sink::failed`]. Other links are not affected.
    #[doc(alias = "uct_ep_destroy")]
    fn abort(&mut self, link: LinkId);

    /// Delivers a bounded batch of events, and returns their number. This is the hot path: it
    /// should make no system call that its messages do not need.
    #[doc(alias = "uct_iface_progress")]
    fn poll(&mut self, sink: &mut dyn Sink) -> usize;

    /// Does the slow work that [`poll`](Self::poll) skips, such as accepting links, noticing deaths
    /// and running timers, and returns the number of events.
    ///
    /// It is called when [`event_fd`](Self::event_fd) is readable, when [`deadline`](Self::deadline)
    /// has passed, and about once a millisecond while the worker is busy. `poll` may be skipped
    /// while the transport has no links; `tick` never is.
    fn tick(&mut self, now: Instant, sink: &mut dyn Sink) -> usize;

    /// How many workers share each CPU of this host, as far as the transport knows of them, rounded up.
    fn workers_per_cpu(&self) -> usize {
        1
    }

    /// When [`tick`](Self::tick) is due at the latest. An idle transport has no deadline.
    fn deadline(&self) -> Option<Instant> {
        None
    }

    /// Prepares to sleep. After `Ok`, and until the next call that uses the transport, any new
    /// event makes [`event_fd`](Self::event_fd) readable. [`Busy`] means: poll and tick first.
    ///
    /// # Errors
    /// `Busy` if it must not sleep yet.
    #[doc(alias = "uct_iface_event_arm")]
    fn arm(&mut self) -> Result<(), Busy>;

    /// The descriptor to sleep on, the same for the transport's whole life. A transport whose
    /// events all come from calls on itself has none.
    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Checks that the peer is alive, without its application's help, and fails the link if it has
    /// been silent for too long. Called four times per [`keepalive`](crate::Params::keepalive) if
    /// [`Attributes::needs_keepalive`].
    #[doc(alias = "uct_ep_check")]
    fn keepalive(&mut self, _link: LinkId, _now: Instant) {}

    /// Nobody could handle this link's failure, so it should outlast an outage of up to [`PATIENCE`]. It gets no
    /// [`keepalive`](Self::keepalive) from now on.
    fn be_patient(&mut self, _link: LinkId) {}

    /// Sends `source`, which is not empty and of any length, without copying it first. It arrives
    /// in order with the link's other messages, in fragments of the transport's choosing, each with
    /// this header.
    ///
    /// # Errors
    /// `Busy` if there is no room now, or `Unsupported` if it must go another way. Nothing has started.
    ///
    /// # Safety
    /// `source` must stay readable and unchanged until `token` completes.
    #[doc(alias = "uct_ep_am_zcopy")]
    unsafe fn send_zcopy(
        &mut self,
        _link: LinkId,
        _header: Header,
        _source: BufferDesc,
        _token: Token,
    ) -> Result<(), Refusal> {
        Err(Refusal::Unsupported)
    }

    /// Registers `source` for the peer's [`rndv_get`](Self::rndv_get), if that is possible now.
    ///
    /// # Safety
    /// `source` must stay readable and unchanged until `revoke`, `release` or `abort` ends the rkey.
    unsafe fn expose(&mut self, _link: LinkId, _source: BufferDesc) -> Option<Rkey> {
        None
    }

    /// Invalidates an rkey at once. A get that has not finished reading fails. If a device had
    /// started it, the link may fail too.
    fn revoke(&mut self, _link: LinkId, _rkey: Rkey) {}

    /// Like [`revoke`](Self::revoke), if that cannot fail the link. Otherwise it returns false, and
    /// the memory stays exposed. Further gets may then fail, so that `revoke` is harmless once the
    /// device has had time to finish.
    fn try_revoke(&mut self, link: LinkId, rkey: Rkey) -> bool {
        self.revoke(link, rkey);
        true
    }

    /// Frees an rkey, valid or revoked, that the peer will not use again.
    fn release(&mut self, link: LinkId, rkey: Rkey) {
        self.revoke(link, rkey);
    }

    /// Whether a get beats a send for now, on a transport where that is otherwise only so
    /// [when stalled](crate::RndvGet::WhenStalled). `is_sending` says that this worker has long sends of its own
    /// under way.
    fn prefers_get(&mut self, _link: LinkId, _is_sending: bool) -> bool {
        false
    }

    /// Reads the peer's exposed buffer into `target`, from `offset` on. If the rkey is not valid
    /// throughout, the token completes with an error and `target` holds junk, but the link goes on.
    ///
    /// # Errors
    /// `Busy` if there is no room now, or `Unsupported` if it must go another way. Nothing has started.
    ///
    /// # Safety
    /// `target` must stay writable until `token` completes.
    unsafe fn rndv_get(
        &mut self,
        _link: LinkId,
        _rkey: Rkey,
        _offset: usize,
        _target: BufferDesc,
        _token: Token,
    ) -> Result<(), Refusal> {
        Err(Refusal::Unsupported)
    }

    /// Unpacks the [`key`](crate::Registration::key) of a window that the link's peer exported in
    /// this component's domain. The key may be damaged or forged, or be that of another of the peer's
    /// devices. The link may still be connecting.
    #[doc(alias = "uct_rkey_unpack")]
    fn reach(&mut self, _link: LinkId, _key: &[u8]) -> Reach {
        Reach::Messages
    }

    /// Writes `source`, which is not empty and of any length, to a window. The token completes once the
    /// bytes are in the peer's memory.
    ///
    /// Puts, gets and atomics have no order among themselves, or with messages. One that the peer's
    /// device denies completes with [`Access`](crate::ErrorKind::Access), and may fail the link
    /// with the same error. After [`Refusal::Unsupported`], say for lack of lockable memory, the
    /// caller falls back to messages.
    ///
    /// # Errors
    /// `Busy` if there is no room now, or `Unsupported` if it must go another way. Nothing has started.
    ///
    /// # Safety
    /// `source` must stay readable and unchanged until `token` completes.
    #[doc(alias = "uct_ep_put_zcopy")]
    unsafe fn put(
        &mut self,
        _link: LinkId,
        _source: BufferDesc,
        _to: RemoteAddress,
        _token: Token,
    ) -> Result<(), Refusal> {
        Err(Refusal::Unsupported)
    }

    /// Fills `target`, which is not empty and of any length, from a window. See [`put`](Self::put).
    ///
    /// # Errors
    /// `Busy` if there is no room now, or `Unsupported` if it must go another way. Nothing has started.
    ///
    /// # Safety
    /// `target` must stay writable until `token` completes.
    #[doc(alias = "uct_ep_get_zcopy")]
    unsafe fn get(
        &mut self,
        _link: LinkId,
        _from: RemoteAddress,
        _target: BufferDesc,
        _token: Token,
    ) -> Result<(), Refusal> {
        Err(Refusal::Unsupported)
    }

    /// Changes an aligned word of a window, and stores its old value in `old`. See
    /// [`put`](Self::put).
    ///
    /// # Errors
    /// `Busy` if there is no room now, or `Unsupported` if it must go another way. Nothing has started.
    ///
    /// # Safety
    /// `old` must stay writable until `token` completes.
    #[doc(alias("uct_ep_atomic64_fetch", "uct_ep_atomic_cswap64"))]
    unsafe fn atomic(
        &mut self,
        _link: LinkId,
        _at: RemoteAddress,
        _operation: DeviceAtomic,
        _old: NonNull<u64>,
        _token: Token,
    ) -> Result<(), Refusal> {
        Err(Refusal::Unsupported)
    }

    /// As [`Component::fallback`](crate::Component::fallback), for what is denied between the two
    /// ends of this link. It is called only for diagnostics, and may make system calls.
    fn fallback(&mut self, _link: LinkId) -> Option<String> {
        None
    }

    /// The transport's connection manager, if it has one.
    fn manager(&mut self) -> Option<&mut dyn ConnectionManager> {
        None
    }
}
