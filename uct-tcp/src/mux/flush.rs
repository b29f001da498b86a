//! Flushes.
//!
//! A flush is a mark in its connection's output, and completes when the peer's kernel has
//! acknowledged all before it. Linux keeps such bytes readable even if a reset follows.
//!
//! Nothing signals a TCP ACK, and the kernel may delay one by 40 ms. So we send an ack request: the
//! reply carries the ACK and wakes us. In case the peer is not running, we also poll the socket
//! with exponential backoff.

use std::collections::VecDeque;
use std::time::Duration;

use uct_api::{Error, ErrorKind, LinkId, Token};

use super::Mux;
use super::link::{Deferred, State};
use crate::net::ConnectionId;
use crate::wire::frame::Control;

const FIRST_POLL: Duration = Duration::from_millis(1);
const MAX_POLL_GAP: Duration = Duration::from_millis(128);
const NO_LINK: Error = Error::new(ErrorKind::Closed, "the link has ended");

/// A connection's open flushes.
#[derive(Default)]
pub(super) struct Flushes {
    /// Rising marks, each for the oldest flush of its link, unless that link has ended.
    marks: VecDeque<(u64, LinkId)>,
    needs_ack: bool,
    poll_gap: Duration,
}

impl Mux {
    pub(crate) fn flush(&mut self, id: LinkId, token: Token) {
        match self.links.get_mut(id).filter(|link| !matches!(link.state, State::Failed)) {
            Some(link) => {
                link.flushes.push_back(token);
                link.unmarked += 1;
                self.mark_flushes(id);
            }
            None => self.deferred.push_back(Deferred::Completed(id, token, Err(NO_LINK))),
        }
    }

    /// Gives the link's new flushes their mark, if all that they cover is in the outbox.
    pub(super) fn mark_flushes(&mut self, id: LinkId) {
        if let Some(link) = self.links.get_mut(id).filter(|link| link.unmarked > 0)
            && let Some(route) = link.clear_route()
            && let Some(connection) = self.connections.get_mut(route.connection)
        {
            let mark = (connection.outbox.end(), id);
            let marks = std::iter::repeat_n(mark, std::mem::take(&mut link.unmarked));
            connection.flushes.marks.extend(marks);
            connection.flushes.needs_ack = true;
            connection.mark_dirty(&mut self.dirty);
        }
    }

    /// Sends one ack request for all new flushes, unless they are complete already.
    pub(super) fn request_ack(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        if !std::mem::take(&mut connection.flushes.needs_ack) {
            return;
        }
        connection.flushes.poll_gap = FIRST_POLL;
        self.poll_flushes(id);
        if let Some(connection) = self.connections.get_mut(id)
            && !connection.flushes.marks.is_empty()
        {
            let ack_request = Control::AckRequest(connection.outbox.end());
            connection.outbox.push_control(ack_request, &mut self.pool);
        }
    }

    /// Completes the acknowledged flushes, and schedules the next poll for the rest.
    pub(super) fn poll_flushes(&mut self, id: ConnectionId) {
        self.complete_flushes(id);
        if let Some(Flushes { marks, poll_gap, .. }) =
            self.connections.get_mut(id).map(|c| &mut c.flushes)
            && !marks.is_empty()
        {
            self.timeouts.set(id, *poll_gap);
            *poll_gap = MAX_POLL_GAP.min(*poll_gap * 2);
        }
    }

    /// Completes the flushes whose marks the peer's kernel has acknowledged.
    pub(super) fn complete_flushes(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        let written = connection.outbox.written();
        if connection.flushes.marks.front().is_none_or(|&(mark, _)| mark > written) {
            return;
        }
        let acknowledged = connection.acknowledged();
        let marks = &mut connection.flushes.marks;
        let count = marks.partition_point(|&(mark, _)| mark <= acknowledged);
        for (_, link) in marks.drain(..count) {
            if let Some(token) = self.links.get_mut(link).and_then(|link| link.flushes.pop_front())
            {
                self.deferred.push_back(Deferred::Completed(link, token, Ok(())));
            }
        }
        if marks.is_empty() {
            self.timeouts.cancel(id);
        }
    }
}
