//! Calls that a worker other than the listener's may accept.
//!
//! The call's connection moves to the accepting worker, so the client needs no port. Where the manager
//! cannot hand a call over, that worker connects to the client on another transport instead.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use ucp_core::TransportId;
use ucp_wireup::{Greeting, Machine};
use uct_api::{DetachedRequest, Error, ErrorKind, LinkId, WorkerId};

use super::clients::NO_MANAGER;
use super::ends::Role;
use super::{Call, Engine};

const LISTENER_GONE: Error = Error::new(ErrorKind::Closed, "the listener's worker was closed");

/// A detached call, until it is accepted or the listener's worker closes.
type Slot = Mutex<Option<DetachedRequest>>;

/// A call that has been left to any worker.
pub(crate) struct Referred {
    pub(crate) call: Call,
    custody: Custody,
}

/// Where a referred call's connection is.
enum Custody {
    /// Here. It came out of the transport with this name.
    Detached(&'static str, Arc<Slot>),
    /// Still with the manager of this worker.
    Listener(WorkerId),
    /// The call was over before it was referred.
    Lost(Error),
}

/// The calls that a worker has detached.
#[derive(Debug, Default)]
pub(super) struct Referrals(Vec<Weak<Slot>>);

impl Referrals {
    fn add(&mut self, call: DetachedRequest) -> Arc<Slot> {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|slot| slot.strong_count() > 0);
        }
        let slot = Arc::new(Mutex::new(Some(call)));
        self.0.push(Arc::downgrade(&slot));
        slot
    }

    /// Rejects those that nobody has accepted, so that no client waits for a server that has closed.
    pub(super) fn reject_all(&mut self) {
        for slot in self.0.drain(..).filter_map(|slot| slot.upgrade()) {
            drop(take(&slot));
        }
    }
}

fn take(slot: &Slot) -> Option<DetachedRequest> {
    slot.lock().unwrap_or_else(PoisonError::into_inner).take()
}

impl Engine {
    pub(crate) fn refer(&mut self, call: Call) -> Referred {
        let custody = match self.manager(call.manager).and_then(|manager| manager.detach(call.id)) {
            Ok(detached) => Custody::Detached(
                self.plane.ports[call.manager.index()].name,
                self.plane.router.listeners.referrals.add(detached),
            ),
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                Custody::Listener(self.params.identity.id)
            }
            Err(error) => Custody::Lost(error),
        };
        Referred { call, custody }
    }

    pub(crate) fn accept_referred(
        &mut self,
        Referred { mut call, custody }: Referred,
    ) -> Result<(LinkId, WorkerId), Error> {
        let from = call.from;
        match custody {
            Custody::Detached(transport, slot) => {
                self.attach(&mut call, transport, &slot).map_err(|error| error.with_peer(from))?;
            }
            Custody::Listener(worker) if worker == self.params.identity.id => {}
            Custody::Listener(_) => return self.call_back(&call),
            Custody::Lost(error) => return Err(error.with_peer(from)),
        }
        self.accept(&call).inspect_err(|_| self.reject(&call))
    }

    /// A detached call is rejected by being dropped. Any other can be rejected only by its own worker.
    pub(crate) fn reject_referred(&mut self, Referred { call, custody }: Referred) {
        if matches!(custody, Custody::Listener(worker) if worker == self.params.identity.id) {
            self.reject(&call);
        }
    }

    /// Makes a detached call one of our own manager's. The spare manager is opened for it if need be.
    fn attach(&mut self, call: &mut Call, transport: &str, slot: &Slot) -> Result<(), Error> {
        if self.plane.router.closing {
            return Err(self.plane.router.why_closed);
        }
        call.manager = match self.plane.ports.iter().position(|port| port.name == transport) {
            Some(index) => TransportId(index as u8),
            None => {
                let spare = self.config.spare_manager.clone();
                let spare = spare.filter(|spare| spare.name() == transport).ok_or(NO_MANAGER)?;
                self.add_port(&*spare, false)?
            }
        };
        call.id = self.manager(call.manager)?.attach(take(slot).ok_or(LISTENER_GONE)?)?;
        Ok(())
    }

    /// Accepts a call that stays with another worker. The client drops it once our link is there.
    fn call_back(&mut self, call: &Call) -> Result<(LinkId, WorkerId), Error> {
        self.plane.router.core.lanes.admit_peer().map_err(|error| error.with_peer(call.from))?;
        let (link, peer) = self.new_duplex_lane(TransportId(0), call.from)?;
        let Greeting { address, ticket, .. } = &call.greeting;
        if let Err(error) = self.connect_lane(link, address, *ticket, Duration::MAX) {
            return Err(self.discard_lane(link, error));
        }
        self.adopt(link, Role::Duplex, Machine::open());
        Ok((link, peer))
    }
}
