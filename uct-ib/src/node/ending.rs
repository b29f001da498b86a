//! Ending links, and telling the peer.

#![forbid(unsafe_code)]

use std::time::Duration;

use uct_api::{Error, ErrorKind, LinkId, Sink};
use zerocopy::TryFromBytes;

use super::Node;
use super::errand::{Subject, Task};
use crate::Mishap;
use crate::carrier::{Carrier, LINK_ENDED, Link, LinkKey, Peer, Retry};
use crate::hub::Event;
use crate::keyed::{Keyed, KeyedMap};
use crate::link::Phase;
use crate::verbs::Verbs;
use crate::wire::{Letter, Reason, Verb};

/// For how long a reset is repeated. A peer that has missed them all finds out by its next probe.
const FAREWELL_TIME: Duration = Duration::from_secs(2);
/// How often each reset that has no answer yet is sent when the transport ends.
const LAST_COPIES: usize = 3;
/// For how many resets room is kept.
const FEW: usize = 16;

const EXITING: Error = Error::new(ErrorKind::Closed, "the process is exiting");

/// A reset that the peer has not answered. Its link does not wait for that.
struct Farewell<V: Verbs> {
    peer: Peer<V>,
    reason: Reason,
    last_word: Option<u32>,
    retry: Retry,
}

pub(super) struct Farewells<V: Verbs>(KeyedMap<LinkKey, Farewell<V>>);

impl<V: Verbs> Farewells<V> {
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
    fn is_crossed_by(&self, key: LinkKey, reset: &Letter) -> bool {
        self.0.get(&key).is_some_and(|farewell| farewell.peer.key == reset.from())
    }
}

impl<V: Verbs, C: Carrier<V>> Node<V, C> {
    pub(super) fn abort_link(&mut self, id: LinkId) {
        let Some(link) = self.links.get(id).filter(|link| !link.aborted) else { return };
        link.aborted = true;
        if link.phase == Phase::Stopped {
            self.hub.events.push_back((id, Event::Drained));
        }
        self.stop_link(id);
    }

    /// Gives up a link, unless that has been done.
    fn stop_link(&mut self, id: LinkId) {
        let Some(link) = self.links.get(id).filter(|link| link.phase < Phase::Stopping) else {
            return;
        };
        link.phase = Phase::Stopping;
        match (link.errand.take().map(|errand| errand.task), &link.peer) {
            (Some(Task::Call { .. }), None) => self.calls.cancel_question(id),
            (Some(Task::Accept { .. }), Some(peer)) => {
                self.acquaintances.let_expire(peer, self.hub.now);
            }
            _ => {}
        }
        for token in link.held.take().into_iter().flat_map(|held| held.flushes) {
            self.hub.complete(id, token, Err(LINK_ENDED));
        }
        let (key, last_word) = (link.key, self.carrier.last_word(&link.state));
        let peer = link.peer.clone().filter(|_| !link.was_reset);
        self.carrier.stop(&mut self.hub, link);
        if self.watch.is_fatal() {
            return self.carrier.halt(&mut self.hub, link);
        }
        // Most links have nothing left with the device, and so need no timer.
        if !self.hub.has_just_stopped(id) {
            self.assign(id, Task::Drain);
        }
        peer.into_iter().for_each(|to| self.bid_farewell(key, to, Reason::Ended, Some(last_word)));
    }

    pub(super) fn bid_farewell(
        &mut self,
        key: LinkKey,
        peer: Peer<V>,
        reason: Reason,
        last_word: Option<u32>,
    ) {
        let retry = self.agenda.start(&self.hub, Subject::Farewell(key));
        self.farewells.0.insert(key, Farewell { peer, reason, last_word, retry });
        self.send_reset(key);
    }

    pub(super) fn repeat_farewell(&mut self, key: LinkKey) {
        let Some(farewell) = self.farewells.0.get_mut(&key) else { return };
        farewell.retry.again(&mut self.hub);
        if farewell.retry.waited >= FAREWELL_TIME {
            return self.farewells.forget(key);
        }
        self.agenda.add(farewell.retry.due, Subject::Farewell(key));
        self.send_reset(key);
    }

    fn send_reset(&mut self, key: LinkKey) {
        let Some(Farewell { peer, reason, last_word, .. }) = self.farewells.0.get(&key) else {
            return;
        };
        let [a, b, c, d] = last_word.unwrap_or(0).to_le_bytes();
        let body = &[*reason as u8, a, b, c, d][..if last_word.is_some() { 5 } else { 1 }];
        self.hub.send_letter((key, peer), Verb::Reset, body);
    }

    /// Answers a letter that belongs to no link with a reset, which is not repeated.
    pub(super) fn turn_away(&mut self, letter: &Letter, reason: Reason) -> Result<(), Mishap> {
        self.answer_stranger(letter, Verb::Reset, &[reason as u8]);
        Err(Mishap::Stray)
    }

    fn answer_stranger(&mut self, letter: &Letter, verb: Verb, body: &[u8]) {
        if let Some(peer) = self.stranger(letter) {
            self.hub.send_letter((letter.to(), &peer), verb, body);
        }
    }

    pub(super) fn on_reset(
        &mut self,
        letter: &Letter,
        body: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<(), Mishap> {
        let (reason, rest) = Reason::try_read_from_prefix(body).map_err(|_| Mishap::Malformed)?;
        // A peer that has not had our `Accept` does not know our key.
        let named = self.links.named(letter.to()).map(|link| link.key);
        let key = named.or_else(|| self.acquaintances.find(letter)).unwrap_or(letter.to());
        // The answer to a late copy of our request has our key too, but is not from the link's far end.
        let is_from_peer = |link: &Link<V, C::State>| {
            link.phase < Phase::Accepting || link.peer.iter().all(|peer| peer.key == letter.from())
        };
        let Some(link) = self.links.named(key).filter(|link| link.is_alive() && is_from_peer(link))
        else {
            self.hang_up(letter.to(), sink);
            // Two resets that cross answer each other. If ours was lost, the peer's comes again.
            if self.farewells.is_crossed_by(key, letter) {
                self.farewells.forget(key);
            } else {
                self.answer_stranger(letter, Verb::Gone, &[]);
            }
            return Ok(());
        };
        if let (Ok(word), Phase::Open) = (rest.try_into(), link.phase) {
            self.carrier.hear_last_word(&mut self.hub, link, u32::from_le_bytes(word));
        }
        link.was_reset = true;
        self.hub.fail(link, reason.into());
        if let Some(peer) = &link.peer {
            let peer = Peer { key: letter.from(), ..peer.clone() };
            self.hub.send_letter((link.key, &peer), Verb::Gone, &[]);
        }
        Ok(())
    }

    /// Acts on what has happened to links, and tells the sink.
    #[inline(never)]
    pub(super) fn report(&mut self, sink: &mut dyn Sink) {
        while let Some((id, event)) = self.hub.events.pop_front() {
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
                Event::Doubted => {
                    self.ping(id);
                    false
                }
                Event::Stopped => {
                    self.on_stopped(id);
                    false
                }
                Event::Drained => self.links.0.remove(id).map(|_| sink.drained(id)).is_some(),
            };
            self.hub.reported += usize::from(reported);
        }
    }

    fn report_failure(&mut self, id: LinkId, error: Error, sink: &mut dyn Sink) -> bool {
        let Some(link) = self.links.get(id).filter(|link| !link.aborted) else { return false };
        let error = self.watch.explain(error);
        sink.failed(
            id,
            match link.errand.as_ref().map(|errand| &errand.task) {
                Some(&Task::Call { server, .. }) => error.with_peer(server),
                _ => error,
            },
        );
        self.stop_link(id);
        true
    }

    fn on_stopped(&mut self, id: LinkId) {
        if let Some(link) = self.links.get(id).filter(|link| link.phase == Phase::Stopping) {
            (link.phase, link.errand) = (Phase::Stopped, None);
            self.carrier.on_drained(&mut self.hub, link);
            // Behind the completions of any flushes that were started meanwhile.
            if link.aborted {
                self.hub.events.push_back((id, Event::Drained));
            }
        }
    }

    /// Ends every link, and waits for a moment until the resets have left. Should the transport be
    /// polled again, the sink hears that the links have failed.
    pub(super) fn end_all_links(&mut self) {
        let ids: Vec<LinkId> = self.links.0.iter_mut().map(|(id, _)| id).collect();
        for id in ids {
            if let Some(link) = self.links.get(id) {
                self.hub.fail(link, EXITING);
            }
            self.stop_link(id);
        }
        self.reject_all_calls();
        let keys: Vec<LinkKey> = self.farewells.0.keys().copied().collect();
        // If the device does not send one copy, waiting for the others is no use.
        let mut copies = 1;
        while self.see_mail_off() && copies < LAST_COPIES {
            keys.iter().for_each(|&key| self.send_reset(key));
            copies += 1;
        }
    }
}

impl<V: Verbs, C: Carrier<V>> Drop for Node<V, C> {
    fn drop(&mut self) {
        self.end_all_links();
        self.hub.channel.close();
    }
}
