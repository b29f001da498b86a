//! Link failure and abort, and the delivery of deferred events.

use rustix::net::Shutdown;
use uct_api::{Error, ErrorKind, LinkId, Sink};

use super::{Deferred, Iface, Link};
use crate::handshake::SOCKET_FLAGS;
use crate::segment::HALF;

pub(super) const PEER_GONE: Error =
    Error::new(ErrorKind::Reset, "the peer died or closed by force");
pub(super) const ABORTED: Error = Error::new(ErrorKind::Cancelled, "the link was aborted");

impl Iface {
    /// Marks a link as failed, and disconnects it so that the peer notices.
    #[cold]
    pub(super) fn break_link(&mut self, link: LinkId, error: Error) {
        let Some(state) = self.links.get_mut(link).filter(|state| state.error.is_none()) else {
            return;
        };
        state.error = Some(error);
        state.outbound.ring.stop();
        self.disconnect(link, error);
        self.deferred.push_back(Deferred::Failed(link));
    }

    pub(super) fn remove_link(&mut self, link: LinkId) -> Option<Link> {
        self.disconnect(link, ABORTED);
        let state = self.links.remove(link)?;
        self.grown.refund(state.outbound.ring.tier());
        Some(state)
    }

    fn disconnect(&mut self, link: LinkId, error: Error) {
        self.stop_reading(link);
        let Some(state) = self.links.get_mut(link) else { return };
        state.shut_down();
        let flushes = state.setup.take_flushes().into_iter();
        self.deferred.extend(flushes.map(|token| Deferred::Completed(link, token, Err(error))));
        // Closing a descriptor does not take it out of the set while a child process has it too.
        let _ = self.poller.remove(&state.socket);
        if let Some(process) = state.process.take().and_then(|id| self.processes.leave(id)) {
            let _ = self.poller.remove(&process);
        }
    }

    /// Delivers the deferred events to the sink.
    pub(super) fn deliver_deferred(&mut self, sink: &mut dyn Sink) -> usize {
        let mut events = 0;
        while let Some(event) = self.deferred.pop_front() {
            match event {
                Deferred::Get(link, token, get) => {
                    sink.completed(link, token, self.read_exposed(link, get))
                }
                Deferred::Completed(link, token, result) => sink.completed(link, token, result),
                Deferred::Writable(link) => match self.links.get(link) {
                    Some(Link { error: None, .. }) => sink.writable(link),
                    _ => continue,
                },
                Deferred::Failed(link) => events += self.report_failure(link, sink),
                Deferred::Drained(link) => sink.drained(link),
            }
            events += 1;
        }
        events
    }

    fn report_failure(&mut self, link: LinkId, sink: &mut dyn Sink) -> usize {
        // The peer may have opened and used another link before it died. Report that link first, or
        // a receiver that waits for its message would give up too early.
        let mut events = self.accept_all(sink);
        let Some(state) = self.links.get_mut(link) else { return events };
        // The bound stops a peer that disconnected and goes on writing.
        let end = state.inbound.position() + 4 * HALF as u64;
        while state.inbound.position() < end
            && let Ok(Some(_)) =
                state.inbound.read(&None, |header, data| sink.message(link, header, data))
        {
            events += 1;
        }
        sink.failed(link, state.error.unwrap_or(PEER_GONE));
        events
    }
}

impl Link {
    fn shut_down(&mut self) {
        self.revoke_all();
        let _ = rustix::net::shutdown(&self.socket, Shutdown::Both);
    }
}

impl Drop for Iface {
    /// A forked child has copies of the sockets, so closing ours would tell no peer.
    fn drop(&mut self) {
        if !self.owner.is_current() {
            return;
        }
        let _ = rustix::net::shutdown(&self.listener, Shutdown::Both);
        while rustix::net::accept_with(&self.listener, SOCKET_FLAGS).is_ok() {}
        for (_, incoming) in &self.incoming {
            let _ = rustix::net::shutdown(&incoming.socket, Shutdown::Both);
        }
        for (_, state) in self.links.iter_mut() {
            state.shut_down();
        }
    }
}
