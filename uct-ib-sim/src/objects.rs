//! The handles that users hold. Each destroys its object when it is dropped.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use ucs_async::Notifier;
use uct_api::{Error, LinkId, ListenerId};
use uct_ib::verbs::{CmEvent, LocalKey, RdmaCm, SidrReply, SidrRequest};

use crate::Host;
use crate::world::QpId;

/// A memory region of the software device.
#[derive(Debug)]
pub struct Mr {
    pub(crate) host: Host,
    pub(crate) key: LocalKey,
}

impl Drop for Mr {
    fn drop(&mut self) {
        self.host.shared().peek(|world| world.deregister(self.host.id(), self.key));
    }
}

/// A memory window of the software device.
#[derive(Debug)]
pub struct Mw {
    pub(crate) host: Host,
    pub(crate) number: u32,
}

impl Drop for Mw {
    fn drop(&mut self) {
        self.host.shared().peek(|world| world.destroy_mw(self.host.id(), self.number));
    }
}

/// An AH of the software device.
#[derive(Debug)]
pub struct Ah {
    pub(crate) host: Host,
    pub(crate) index: u32,
}

impl Drop for Ah {
    fn drop(&mut self) {
        self.host.shared().peek(|world| world.destroy_ah(self.index));
    }
}

/// A queue that lives for as long as its handle or anything made from it.
#[derive(Debug)]
pub(crate) struct Parent {
    pub(crate) host: Host,
    pub(crate) index: u32,
    /// The CQ of an SRQ. `None` if this is a CQ.
    pub(crate) cq: Option<Arc<Parent>>,
}

impl Drop for Parent {
    fn drop(&mut self) {
        self.host.shared().peek(|world| match self.cq {
            Some(_) => world.destroy_srq(self.index),
            None => world.destroy_cq(self.index),
        });
    }
}

/// A CQ of the software device.
#[derive(Debug)]
pub struct Cq {
    pub(crate) queue: Arc<Parent>,
    /// With a manual clock it is made on demand, so that thousands of hosts need no descriptors.
    pub(crate) notifier: OnceLock<Arc<Notifier>>,
}

/// An SRQ of the software device.
#[derive(Debug)]
pub struct Srq(pub(crate) Arc<Parent>);

/// A QP of the software device.
#[derive(Debug)]
pub struct Qp {
    pub(crate) parent: Arc<Parent>,
    pub(crate) number: u32,
    pub(crate) max_inline: u16,
    /// False for a DCT that has never been ready to receive.
    pub(crate) shows_number: bool,
}

impl Qp {
    pub(crate) fn id(&self) -> QpId {
        QpId { host: self.parent.host.id(), number: self.number }
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        self.parent.host.shared().with(|world| world.destroy_qp(self.id()));
    }
}

/// The [`RdmaCm`] of the software device. It knows only the addresses of its fabric's hosts.
#[derive(Debug)]
pub struct SimCm {
    pub(crate) cq: Arc<Parent>,
    pub(crate) index: u32,
}

impl RdmaCm for SimCm {
    fn listen(&mut self, listener: ListenerId, address: SocketAddr) -> Result<SocketAddr, Error> {
        self.cq.host.shared().caught_up(|world| world.listen(self.index, listener, address))
    }

    fn stop(&mut self, listener: ListenerId) {
        self.cq.host.shared().caught_up(|world| world.stop_listening(self.index, listener));
    }

    fn lookup(&mut self, link: LinkId, server: SocketAddr) -> Result<(), Error> {
        self.cq.host.shared().caught_up(|world| world.lookup(self.index, link, server))
    }

    fn cancel(&mut self, link: LinkId) {
        self.cq.host.shared().caught_up(|world| world.cancel_lookup(self.index, link));
    }

    fn answer(&mut self, request: SidrRequest, record: Option<&SidrReply>) {
        self.cq.host.shared().caught_up(|world| world.answer(self.index, request, record));
    }

    fn next_event(&mut self) -> Option<CmEvent> {
        self.cq.host.shared().caught_up(|world| world.next_cm_event(self.index))
    }
}

impl Drop for SimCm {
    fn drop(&mut self) {
        self.cq.host.shared().with(|world| world.destroy_cm(self.index));
    }
}
