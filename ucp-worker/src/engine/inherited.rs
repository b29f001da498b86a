//! What becomes of an engine in a forked child: everything fails, and the parent notices nothing.

use std::time::Instant;

use ucp_wireup::Input;
use uct_api::{
    Attributes, Busy, Error, Header, LinkId, Remote, Sink, Slot, Ticket, Token, Transport,
};

use super::Engine;
use crate::fork::FORKED;
use crate::{Deadline, Selector};

impl Engine {
    /// Fails all that is under way and all that will be asked, without using a descriptor or a mapping.
    #[cold]
    pub(crate) fn disown(&mut self) {
        self.sleep.disown();
        self.is_inherited = true;
        self.router.core.endpoints.drop_writers();
        for interface in self.interfaces.all.iter_mut() {
            // Dropping a transport would end its links, which are the parent's.
            let absent = Box::new(Absent(interface.attributes));
            std::mem::forget(std::mem::replace(&mut interface.transport, absent));
        }
        self.run_deferred();
        let all: Vec<_> = self.router.wireup.connections().map(|(ep, _)| ep).collect();
        for ep in all {
            self.tell_wireup(ep, Input::Failed(FORKED));
            // As each transport would after its abort.
            for (link, transport) in self.links(ep) {
                self.drop_lane(link, transport);
            }
        }
        let closed = self.close_all(Deadline::NEVER);
        self.requests().orphan(closed, None);
        // The parent will receive these, so the child must not.
        while let Some(claim) = self.claim(Selector::ANY) {
            self.discard(claim);
        }
        while let Some(delivery) = self.take_delivery() {
            self.release_delivery(delivery);
        }
    }
}

/// Stands in for a transport that is the parent's.
struct Absent(Attributes);

// SAFETY: it touches no memory.
unsafe impl Transport for Absent {
    fn attributes(&self) -> Attributes {
        self.0
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn connect(&mut self, _: LinkId, _: Remote<'_>, _: Ticket) -> Result<(), Error> {
        Err(FORKED)
    }

    fn send_with(
        &mut self,
        _: LinkId,
        _: Header,
        _: usize,
        _: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        Err(Busy)
    }

    fn flush(&mut self, _: LinkId, _: Token) {}

    fn abort(&mut self, _: LinkId) {}

    fn poll(&mut self, _: &mut dyn Sink) -> usize {
        0
    }

    fn tick(&mut self, _: Instant, _: &mut dyn Sink) -> usize {
        0
    }

    fn arm(&mut self) -> Result<(), Busy> {
        Err(Busy)
    }
}
