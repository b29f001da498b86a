//! Ending links, and telling the peer.

#![forbid(unsafe_code)]

use std::time::Duration;

use uct_api::{Error, ErrorKind, LinkId, Sink};
use zerocopy::TryFromBytes;

use super::IbTransport;
use super::retry::{Task, Timer};
use crate::Mishap;
use crate::iface::Event;
use crate::keyed::{Keyed, KeyedMap};
use crate::link::Phase;
use crate::ops::{Backoff, LINK_ENDED, Link, LinkKey, Peer, TransportOps};
use crate::verbs::Verbs;
use crate::wire::{Opcode, Reason, WireupHeader};

/// For how long a reset is repeated. A peer that has missed them all finds out by its next keepalive.
const DISCONNECT_TIME: Duration = Duration::from_secs(2);
/// How often each reset that has no answer yet is sent when the transport ends.
const LAST_COPIES: usize = 3;
/// For how many resets room is kept.
const FEW: usize = 16;

const EXITING: Error = Error::new(ErrorKind::Closed, "the process is exiting");

/// A reset that the peer has not answered. Its link does not wait for that.
struct DisconnectRequest<V: Verbs> {
    peer: Peer<V>,
    reason: Reason,
    final_ack: Option<u32>,
    backoff: Backoff,
}

pub(super) struct Disconnects<V: Verbs>(KeyedMap<LinkKey, DisconnectRequest<V>>);

impl<V: Verbs> Disconnects<V> {
    pub(super) fn new(hasher: Keyed) -> Self {
        Self(KeyedMap::with_hasher(hasher))
    }

    pub(super) fn has(&self, key: LinkKey) -> bool {
        self.0.contains_key(&key)
    }

    pub(super) fn forget(&mut self, key: LinkKey) {
        self.0.remove(&key);
        if self.0.is_empty() {
            self.0.shrink_to(FEW);
        }
    }

    /// Whether a reset comes from the peer that one of ours is for.
    fn is_crossed_by(&self, key: LinkKey, reset: &WireupHeader) -> bool {
        self.0.get(&key).is_some_and(|request| request.peer.key == reset.from())
    }
}

impl<V: Verbs, C: TransportOps<V>> IbTransport<V, C> {
    pub(super) fn abort_link(&mut self, id: LinkId) {
        let Some(link) = self.links.get(id).filter(|link| !link.aborted) else { return };
        link.aborted = true;
        if link.phase == Phase::Stopped {
            self.iface.events.push_back((id, Event::Drained));
        }
        self.stop_link(id);
    }

    /// Gives up a link, unless that has been done.
    fn stop_link(&mut self, id: LinkId) {
        let Some(link) = self.links.get(id).filter(|link| link.phase < Phase::Stopping) else {
            return;
        };
        link.phase = Phase::Stopping;
        match (link.retry.take().map(|retry| retry.task), &link.peer) {
            (Some(Task::Dial { .. }), None) => self.listeners.cancel_lookup(id),
            (Some(Task::Accept { .. }), Some(peer)) => {
                self.duplicates.let_expire(peer, self.iface.now);
            }
            _ => {}
        }
        for token in link.held.take().into_iter().flat_map(|held| held.flushes) {
            self.iface.complete(id, token, Err(LINK_ENDED));
        }
        let (key, final_ack) = (link.key, self.ops.final_ack(&link.state));
        let peer = link.peer.clone().filter(|_| !link.peer_disconnected);
        self.ops.stop(&mut self.iface, link);
        if self.monitor.is_fatal() {
            return self.ops.halt(&mut self.iface, link);
        }
        // Most links have nothing left with the device, and so need no timer.
        if !self.iface.has_just_stopped(id) {
            self.start_retry(id, Task::Drain);
        }
        peer.into_iter().for_each(|to| self.disconnect(key, to, Reason::Ended, Some(final_ack)));
    }

    pub(super) fn disconnect(
        &mut self,
        key: LinkKey,
        peer: Peer<V>,
        reason: Reason,
        final_ack: Option<u32>,
    ) {
        let backoff = self.timers.start(&self.iface, Timer::Disconnect(key));
        self.disconnects.0.insert(key, DisconnectRequest { peer, reason, final_ack, backoff });
        self.send_disconnect(key);
    }

    pub(super) fn retry_disconnect(&mut self, key: LinkKey) {
        let Some(request) = self.disconnects.0.get_mut(&key) else { return };
        request.backoff.again(&mut self.iface);
        if request.backoff.waited >= DISCONNECT_TIME {
            return self.disconnects.forget(key);
        }
        self.timers.add(request.backoff.due, Timer::Disconnect(key));
        self.send_disconnect(key);
    }

    fn send_disconnect(&mut self, key: LinkKey) {
        let Some(DisconnectRequest { peer, reason, final_ack, .. }) = self.disconnects.0.get(&key)
        else {
            return;
        };
        let [a, b, c, d] = final_ack.unwrap_or(0).to_le_bytes();
        let body = &[*reason as u8, a, b, c, d][..if final_ack.is_some() { 5 } else { 1 }];
        self.iface.send_wireup((key, peer), Opcode::Disconnect, body);
    }

    /// Answers a wireup datagram that belongs to no link with a reset, which is not repeated.
    pub(super) fn refuse(&mut self, header: &WireupHeader, reason: Reason) -> Result<(), Mishap> {
        self.answer_stranger(header, Opcode::Disconnect, &[reason as u8]);
        Err(Mishap::Stray)
    }

    fn answer_stranger(&mut self, header: &WireupHeader, opcode: Opcode, body: &[u8]) {
        if let Some(peer) = self.stranger(header) {
            self.iface.send_wireup((header.to(), &peer), opcode, body);
        }
    }

    pub(super) fn on_disconnect(
        &mut self,
        header: &WireupHeader,
        body: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<(), Mishap> {
        let (reason, rest) = Reason::try_read_from_prefix(body).map_err(|_| Mishap::Malformed)?;
        // A peer that has not had our `Accept` does not know our key.
        let named = self.links.named(header.to()).map(|link| link.key);
        let key = named.or_else(|| self.duplicates.find(header)).unwrap_or(header.to());
        // The answer to a late copy of our request has our key too, but is not from the link's far end.
        let is_from_peer = |link: &Link<V, C::State>| {
            link.phase < Phase::Accepting || link.peer.iter().all(|peer| peer.key == header.from())
        };
        let Some(link) = self.links.named(key).filter(|link| link.is_alive() && is_from_peer(link))
        else {
            self.drop_client(header.to(), sink);
            // Two resets that cross answer each other. If ours was lost, the peer's comes again.
            if self.disconnects.is_crossed_by(key, header) {
                self.disconnects.forget(key);
            } else {
                self.answer_stranger(header, Opcode::DisconnectAck, &[]);
            }
            return Ok(());
        };
        if let (Ok(word), Phase::Open) = (rest.try_into(), link.phase) {
            self.ops.on_final_ack(&mut self.iface, link, u32::from_le_bytes(word));
        }
        link.peer_disconnected = true;
        self.iface.fail(link, reason.into());
        if let Some(peer) = &link.peer {
            let peer = Peer { key: header.from(), ..peer.clone() };
            self.iface.send_wireup((link.key, &peer), Opcode::DisconnectAck, &[]);
        }
        Ok(())
    }

    /// Acts on what has happened to links, and tells the sink.
    #[inline(never)]
    pub(super) fn report(&mut self, sink: &mut dyn Sink) {
        while let Some((id, event)) = self.iface.events.pop_front() {
            let reported = match event {
                Event::Completed(token, result) => {
                    sink.completed(id, token, result);
                    true
                }
                Event::Writable => {
                    let has_room = self.push_held(id).is_ok() && self.links.open(id).is_some();
                    has_room.then(|| sink.writable(id)).is_some()
                }
                Event::Failed(error) => self.report_failure(id, error, sink),
                Event::PingWanted => {
                    self.ping(id);
                    false
                }
                Event::Stopped => {
                    self.on_stopped(id);
                    false
                }
                Event::Drained => self.links.0.remove(id).map(|_| sink.drained(id)).is_some(),
            };
            self.iface.reported += usize::from(reported);
        }
    }

    fn report_failure(&mut self, id: LinkId, error: Error, sink: &mut dyn Sink) -> bool {
        let Some(link) = self.links.get(id).filter(|link| !link.aborted) else { return false };
        let error = self.monitor.explain(error);
        sink.failed(
            id,
            match link.retry.as_ref().map(|retry| &retry.task) {
                Some(&Task::Dial { server, .. }) => error.with_peer(server),
                _ => error,
            },
        );
        self.stop_link(id);
        true
    }

    fn on_stopped(&mut self, id: LinkId) {
        if let Some(link) = self.links.get(id).filter(|link| link.phase == Phase::Stopping) {
            (link.phase, link.retry) = (Phase::Stopped, None);
            self.ops.on_drained(&mut self.iface, link);
            // Behind the completions of any flushes that were started meanwhile.
            if link.aborted {
                self.iface.events.push_back((id, Event::Drained));
            }
        }
    }

    /// Ends every link, and waits for a moment until the resets have left. Should the transport be
    /// polled again, the sink hears that the links have failed.
    pub(super) fn end_all_links(&mut self) {
        let ids: Vec<LinkId> = self.links.0.iter_mut().map(|(id, _)| id).collect();
        for id in ids {
            if let Some(link) = self.links.get(id) {
                self.iface.fail(link, EXITING);
            }
            self.stop_link(id);
        }
        self.reject_all_clients();
        let keys: Vec<LinkKey> = self.disconnects.0.keys().copied().collect();
        // If the device does not send one copy, waiting for the others is no use.
        let mut copies = 1;
        while self.drain_wireup_queue() && copies < LAST_COPIES {
            keys.iter().for_each(|&key| self.send_disconnect(key));
            copies += 1;
        }
    }
}

impl<V: Verbs, C: TransportOps<V>> Drop for IbTransport<V, C> {
    fn drop(&mut self) {
        self.end_all_links();
        self.iface.ud_qp.close();
    }
}
