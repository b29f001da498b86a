//! Link failure and abort, and the delivery of deferred events.

use rustix::net::Shutdown;
use uct_api::{Error, ErrorKind, LinkId, Sink};

use super::{Deferred, Iface, Link};
use crate::handshake::{self, ConnReply, ConnRequest, Received, SOCKET_FLAGS, Status};
use crate::segment;
use crate::segment::HALF;
use std::os::fd::OwnedFd;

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
        self.leases.forget(link);
        self.choose_leased_rings();
        Some(state)
    }

    fn disconnect(&mut self, link: LinkId, error: Error) {
        self.stop_reading(link);
        let Some(state) = self.links.get_mut(link) else { return };
        state.shut_down();
        let flushes = state.setup.take_flushes().into_iter();
        self.deferred.extend(flushes.map(|token| Deferred::Completed(link, token, Err(error))));
        // Closing a descriptor does not take it out of the set while a child process has it too.
        _ = state.outbound.wire.socket().map(|socket| self.poller.remove(socket));
        if let Some(process) = state.process.take().and_then(|id| self.processes.leave(id)) {
            _ = process.pidfd().map(|pidfd| self.poller.remove(pidfd));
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
                Deferred::News(link) => self.serve_news(link),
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
            && let Ok(Some(_)) = state.inbound.read(link, &None, &mut self.leases, sink)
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
        // Even with a socket, since the peer may have just closed its end.
        self.inbound.set_ended();
        match self.outbound.wire.socket() {
            Some(socket) => _ = rustix::net::shutdown(socket, Shutdown::Both),
            None => _ = self.outbound.ring_doorbell(),
        }
    }
}

fn turn_away(socket: &OwnedFd) {
    if let Received::Message(ConnRequest { is_lean: 1.., .. }, files) = handshake::receive(socket) {
        files.iter().take(1).for_each(|memory| {
            segment::refuse(memory, ConnReply::new(Status::Declined, 0).to_word())
        });
    }
    let _ = rustix::net::shutdown(socket, Shutdown::Both);
}

impl Drop for Iface {
    /// A forked child has copies of the sockets, so closing ours would tell no peer.
    fn drop(&mut self) {
        if !self.owner.is_current() {
            return;
        }
        let _ = rustix::net::shutdown(&self.listener, Shutdown::Both);
        while let Ok(socket) = rustix::net::accept_with(&self.listener, SOCKET_FLAGS) {
            turn_away(&socket);
        }
        let _ = rustix::net::shutdown(&self.mailbox, Shutdown::Both);
        while let Received::Message(_, _) = handshake::receive::<u8>(&self.mailbox) {}
        for (_, incoming) in &self.incoming {
            turn_away(&incoming.socket);
        }
        for (_, state) in self.links.iter_mut() {
            state.shut_down();
        }
    }
}
