//! How links end, and the reports that wait for a sink.

use rustix::net::Shutdown;
use uct_api::{Error, ErrorKind, LinkId, Sink};

use super::{Link, Node, Report};
use crate::handshake::SOCKET_FLAGS;
use crate::segment::HALF;

pub(super) const GONE: Error = Error::new(ErrorKind::Reset, "the peer died or closed by force");

impl Node {
    /// Notes that a link is broken, and makes sure that the peer finds out.
    #[cold]
    pub(super) fn break_link(&mut self, link: LinkId, error: Error) {
        let Some(state) = self.links.get_mut(link).filter(|state| state.error.is_none()) else {
            return;
        };
        state.error = Some(error);
        state.outbound.stop();
        self.disconnect(link, error);
        self.reports.push_back(Report::Failed(link));
    }

    pub(super) fn abort_link(&mut self, link: LinkId) {
        if self.remove_link(link).is_some() {
            self.reports.push_back(Report::Drained(link));
        }
    }

    pub(super) fn remove_link(&mut self, link: LinkId) -> Option<Link> {
        self.disconnect(link, Error::new(ErrorKind::Cancelled, "the link was aborted"));
        let state = self.links.remove(link)?;
        self.grown.refund(state.outbound.tier());
        Some(state)
    }

    fn disconnect(&mut self, link: LinkId, error: Error) {
        self.stop_reading(link);
        let Some(state) = self.links.get_mut(link) else { return };
        state.hang_up();
        let flushes = state.setup.take_flushes().into_iter();
        self.reports.extend(flushes.map(|token| Report::Completed(link, token, Err(error))));
        // Closing a descriptor does not take it out of the set while a child process has it too.
        let _ = self.poller.remove(&state.socket);
        if let Some(process) = state.process.take().and_then(|id| self.processes.leave(id)) {
            let _ = self.poller.remove(&process);
        }
    }

    /// Hands the waiting reports to the sink.
    pub(super) fn report(&mut self, sink: &mut dyn Sink) -> usize {
        let mut events = 0;
        while let Some(report) = self.reports.pop_front() {
            match report {
                Report::Completed(link, token, result) => sink.completed(link, token, result),
                Report::Writable(link) => match self.links.get(link) {
                    Some(Link { error: None, .. }) => sink.writable(link),
                    _ => continue,
                },
                Report::Failed(link) => events += self.report_failure(link, sink),
                Report::Drained(link) => sink.drained(link),
            }
            events += 1;
        }
        events
    }

    fn report_failure(&mut self, link: LinkId, sink: &mut dyn Sink) -> usize {
        // The peer may have sent on a link of its own before it went. Whoever waits for a message
        // from it must hear of that link first, or would give up too early.
        let mut events = self.accept_all(sink);
        let Some(state) = self.links.get_mut(link) else { return events };
        // The bound stops a peer that hung up and goes on writing.
        let end = state.inbound.position() + 4 * HALF as u64;
        while state.inbound.position() < end
            && let Ok(Some(_)) = state.inbound.read(|header, data| sink.message(link, header, data))
        {
            events += 1;
        }
        sink.failed(link, state.error.unwrap_or(GONE));
        events
    }
}

impl Link {
    fn hang_up(&mut self) {
        self.revoke_all();
        let _ = rustix::net::shutdown(&self.socket, Shutdown::Both);
    }
}

impl Drop for Node {
    /// A forked child has copies of the sockets, so closing ours would tell no peer.
    fn drop(&mut self) {
        if !self.owner.is_current() {
            return;
        }
        let _ = rustix::net::shutdown(&self.listener, Shutdown::Both);
        while rustix::net::accept_with(&self.listener, SOCKET_FLAGS).is_ok() {}
        for (_, stranger) in &self.strangers {
            let _ = rustix::net::shutdown(&stranger.socket, Shutdown::Both);
        }
        self.links.iter_mut().for_each(|(_, state)| state.hang_up());
    }
}
