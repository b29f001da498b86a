//! What becomes of an engine in a forked child: everything fails, and the parent notices nothing.

use std::ptr::NonNull;
use std::time::Instant;

use ucp_core::Watcher;
use ucp_wireup::State;
use uct_api::{Attributes, Busy, Error, Header, LinkId, Remote, Sink, Slot};
use uct_api::{Ticket, Token, Transport};

use super::Engine;
use super::router::Chore;
use crate::fork::FORKED;
use crate::{Deadline, Selector};

impl Engine {
    /// Whether this is a forked child's copy, which has been [disowned](Self::disown).
    pub(crate) fn is_inherited(&self) -> bool {
        self.plane.router.why_closed == FORKED
    }

    /// Fails all that is under way and all that will be asked, without using a descriptor or a mapping.
    #[cold]
    pub(crate) fn disown(&mut self) {
        self.sleep.disown();
        self.plane.router.why_closed = FORKED;
        for port in &mut self.plane.ports {
            // Dropping a transport would end its links, which are the parent's.
            let absent = Box::new(Absent(port.attributes));
            std::mem::forget(std::mem::replace(&mut port.transport, absent));
        }
        self.end_links();
        let closed = self.close_all(Deadline::NEVER);
        drop(self.requests().disown(closed, Watcher::Orphan(None)));
        self.discard_messages();
    }

    /// Does for each link what its transport would do after an abort.
    fn end_links(&mut self) {
        let router = &mut self.plane.router;
        let links: Vec<LinkId> = router.ends.table.iter_mut().map(|end| end.0).collect();
        links.iter().for_each(|&link| router.core.lanes.fail(link, FORKED));
        self.run_chores();
        let router = &mut self.plane.router;
        for link in links {
            let end = router.ends.get(link).filter(|end| end.machine.state() != State::Closed);
            if let Some((end, lane)) = end.zip(router.core.lanes.get(link)) {
                end.transports = 1;
                router.chores.push_back(Chore::Drained(link, lane.transport));
            }
        }
        self.run_chores();
    }

    /// The parent will receive these, so the child must not.
    fn discard_messages(&mut self) {
        while let Some(claim) = self.claim(Selector::ANY) {
            // SAFETY: there is no buffer.
            let handle = unsafe { self.receive_claimed(claim, NonNull::from(&mut [][..]), None) };
            drop(self.requests().disown(handle, Watcher::Orphan(None)));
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
