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

/// For how long a disconnect request is repeated. A peer that has missed them all finds out by its next
/// keepalive.
const DISCONNECT_TIME: Duration = Duration::from_secs(2);
/// How often each disconnect request that has no answer yet is sent when the transport ends.
const LAST_COPIES: usize = 3;
/// For how many disconnect requests room is kept.
const FEW: usize = 16;

const EXITING: Error = Error::new(ErrorKind::Closed, "the process is exiting");

/// A disconnect request that the peer has not answered. Its link does not wait for that.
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

    /// Whether a disconnect request comes from the peer that one of ours is for.
    fn is_crossed_by(&self, key: LinkKey, theirs: &WireupHeader) -> bool {
        self.0.get(&key).is_some_and(|request| request.peer.key == theirs.from())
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

    /// Starts to drain a link and tells its peer, unless that has been done.
    pub(super) fn stop_link(&mut self, id: LinkId) {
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
        for token in link.held.iter_mut().flat_map(|held| held.flushes.drain(..)) {
            self.iface.complete(id, token, Err(LINK_ENDED));
        }
        // The device may still read the source of a zero-copy send.
        link.held.take_if(|held| held.zcopy.is_none());
        let (key, final_ack) = (link.key, self.ops.final_ack(&link.state));
        let peer = link.peer.clone().filter(|_| !link.peer_disconnected);
        self.ops.stop(&mut self.iface, link);
        if self.monitor.is_fatal() {
            return self.ops.halt(&mut self.iface, link);
        }
        // Most links have no WR left, and so need no timer.
        if !self.iface.has_just_stopped(id) {
            self.start_retry(id, Task::Drain);
        }
        if let Some(peer) = peer {
            self.disconnect(key, peer, Reason::Ended, Some(final_ack));
        }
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

    /// Answers a wireup datagram that belongs to no link with a disconnect request, which is not repeated.
    pub(super) fn refuse(&mut self, header: &WireupHeader, reason: Reason) -> Result<(), Mishap> {
        self.answer_stray(header, Opcode::Disconnect, &[reason as u8]);
        Err(Mishap::Stray)
    }

    fn answer_stray(&mut self, header: &WireupHeader, opcode: Opcode, body: &[u8]) {
        if let Some(peer) = self.stray_sender(header) {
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
        // The answer to a late copy of our connect request has our key too, but is not from the link's
        // far end.
        let is_from_peer = |link: &Link<V, C::State>| {
            link.phase < Phase::Accepting || link.peer.iter().all(|peer| peer.key == header.from())
        };
        let Some(link) = self.links.named(key).filter(|link| link.is_alive() && is_from_peer(link))
        else {
            self.drop_client(header.to(), sink);
            // Two disconnect requests that cross answer each other. If ours was lost, the peer's comes
            // again.
            if self.disconnects.is_crossed_by(key, header) {
                self.disconnects.forget(key);
            } else {
                self.answer_stray(header, Opcode::DisconnectAck, &[]);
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

    /// Ends every link, and waits for a moment until the disconnect requests have left. Should the
    /// transport be polled again, the sink hears that the links have failed.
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
