//! One device, and the faults that can be aimed at it.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use uct_ib::verbs::{Access, Port, QpNumber, Span, Status};

use crate::memory::Source;
use crate::shared::Shared;
use crate::{Call, QueueKind, Stats};

/// Names a host within its fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HostId(pub(crate) u32);

impl HostId {
    /// How many hosts were added before this one.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl From<&Host> for HostId {
    fn from(host: &Host) -> Self {
        host.id()
    }
}

impl fmt::Display for HostId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "host {}", self.0)
    }
}

/// One port of a [`Fabric`](crate::Fabric), with one protection domain. It implements
/// [`Verbs`](uct_ib::verbs::Verbs). Clones are the same host, so several workers can share one.
#[derive(Clone)]
pub struct Host(Arc<Identity>);

struct Identity {
    shared: Arc<Shared>,
    id: HostId,
    port: Port,
    ip: IpAddr,
}

impl Host {
    pub(crate) fn new(shared: Arc<Shared>, id: HostId, port: Port, ip: IpAddr) -> Self {
        Self(Arc::new(Identity { shared, id, port, ip }))
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.0.shared
    }

    pub(crate) fn description(&self) -> &Port {
        &self.0.port
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Its name in the fabric.
    pub fn id(&self) -> HostId {
        self.0.id
    }

    /// Its address for CMs. It means nothing outside the fabric.
    pub fn ip(&self) -> IpAddr {
        self.0.ip
    }

    /// Its counters.
    pub fn stats(&self) -> Stats {
        self.shared().peek(|world| world.host(self.id()).stats.clone())
    }

    /// Whether a send-queue request that is not over refers to any of these bytes. That includes an
    /// unsignalled one that is done, until a later one completes. The cost is linear in the host's
    /// outstanding requests that are not inline.
    pub fn is_using(&self, span: Span) -> bool {
        self.shared().peek(|world| world.is_using(self.id(), span))
    }

    /// All that peers can access now: each region with remote rights and each bound window, with
    /// those rights.
    pub fn exposed(&self) -> Vec<(Span, Access)> {
        self.shared().peek(|world| world.exposed(self.id()))
    }

    /// Sets the longest inline request of QPs that are made from now on. It starts at 128.
    pub fn set_max_inline(&self, bytes: u16) {
        self.shared().peek(|world| world.host(self.id()).max_inline = bytes);
    }

    /// Ends the host as if its process had died: its QPs, regions and listeners vanish, and
    /// nothing answers. Its objects can still be dropped, in any order. Every other call fails.
    pub fn kill(&self) {
        self.shared().caught_up(|world| world.kill(self.id()));
    }

    /// Takes the link down or brings it back. Meanwhile all its traffic is lost, even to itself.
    pub fn set_port_down(&self, down: bool) {
        self.shared().caught_up(|world| world.set_port_down(self.id(), down));
    }

    /// Breaks the device for good. It takes requests but never completes or flushes them, makes no
    /// more objects, and moves QPs only to the error and reset states.
    pub fn fail_fatally(&self) {
        self.shared().caught_up(|world| world.fail_fatally(self.id()));
    }

    /// Limits the sum of the sizes of its regions, as `ulimit -l` does.
    pub fn set_lock_limit(&self, bytes: Option<usize>) {
        self.shared().peek(|world| world.host(self.id()).lock_limit = bytes);
    }

    /// Fails the next request that the device gets to on a QP of this kind, without running
    /// it. Several calls fail as many requests.
    ///
    /// # Panics
    /// If `status` is success.
    pub fn fail_next_send(&self, kind: QueueKind, status: Status) {
        assert_ne!(status, Status::SUCCESS, "a request cannot fail with success");
        self.shared().caught_up(|world| {
            world.host(self.id()).failing_sends[kind as usize].push_back(status)
        });
    }

    /// Fails the next `count` calls of this kind. It replaces any earlier count.
    pub fn fail_next_calls(&self, call: Call, count: u32) {
        self.shared().peek(|world| world.host(self.id()).failing_calls[call as usize] = count);
    }

    /// Keeps the device from its send queues, so that their requests neither run nor complete, or
    /// lets it go on. A QP that is in error still flushes.
    pub fn hold_sends(&self, hold: bool) {
        self.shared().caught_up(|world| world.hold_sends(self.id(), hold));
    }

    /// The numbers of its UD QPs, oldest first.
    pub fn datagram_qps(&self) -> Vec<QpNumber> {
        self.shared().peek(|world| world.host(self.id()).datagram_qps.clone())
    }

    /// Has a datagram arrive now, from nowhere. It is dropped whenever any other would be on arrival.
    pub fn inject_datagram(&self, qp: QpNumber, bytes: &[u8]) {
        self.shared().caught_up(|world| world.deliver_datagram(self.id(), qp, Source::of(bytes)));
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Host({}, {})", self.id().0, self.ip())
    }
}
