//! Opening links, and reading letters.

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::time::Duration;

use uct_api::{Error, ErrorKind, Hello, LinkId, Payload, Remote, Secret, Sink, Ticket, WorkerId};
use zerocopy::FromBytes;

use super::Node;
use super::errand::Task;
use crate::Mishap;
use crate::carrier::{Carrier, Link, LinkKey, Peer, Terms, Time};
use crate::keyed::{Keyed, KeyedMap};
use crate::link::Phase;
use crate::verbs::Verbs;
use crate::wire::{Introduction, LETTER, Letter, Mailbox, Reason, Verb};

/// How long a letter may be under way.
const LETTER_LIFE: Duration = Duration::from_secs(2);

/// The far end of a link that we have accepted.
type Caller = (Mailbox, LinkKey);

/// The links that we have accepted lately, so that a request which comes twice opens only one.
#[derive(Debug)]
pub(super) struct Acquaintances {
    keys: KeyedMap<Caller, LinkKey>,
    expiries: VecDeque<(Time, Caller)>,
}

impl Acquaintances {
    pub(super) fn new(hasher: Keyed) -> Self {
        Self { keys: KeyedMap::with_hasher(hasher), expiries: VecDeque::new() }
    }

    /// Our key for the link that this letter's sender has asked for.
    pub(super) fn find(&self, letter: &Letter) -> Option<LinkKey> {
        self.keys.get(&(letter.sender, letter.from())).copied()
    }

    /// The peer asks no more.
    pub(super) fn let_expire<V: Verbs>(&mut self, peer: &Peer<V>, now: Time) {
        self.expiries.push_back((now + LETTER_LIFE, (peer.mailbox(), peer.key)));
    }

    pub(super) fn tick(&mut self, now: Time) {
        while let Some(&(_, caller)) = self.expiries.front().filter(|next| next.0 <= now) {
            self.keys.remove(&caller);
            self.expiries.pop_front();
            if self.expiries.is_empty() {
                self.expiries = VecDeque::new();
                self.keys.shrink_to_fit();
            }
        }
    }
}

impl<V: Verbs, C: Carrier<V>> Node<V, C> {
    pub(super) fn introduce(
        &mut self,
        id: LinkId,
        remote: Remote<'_>,
        ticket: Ticket,
    ) -> Result<(), Error> {
        self.watch.check_usable()?;
        let peer = self.peer_at(self.address.resolve(remote.address)?, LinkKey::NONE)?;
        let key = self.new_key(id)?;
        let state = self.carrier.open(&mut self.hub)?;
        let link = Link::new(id, key, Phase::Connecting, Some(peer), state);
        let terms = self.carrier.terms(&mut self.hub, self.links.0.insert(id, link));
        let introduction = Introduction {
            terms,
            to: remote.identity.id.get().into(),
            secret: remote.identity.secret.to_bytes(),
            from: self.identity.id.get().into(),
            ticket: ticket.0.into(),
        };
        self.assign(id, Task::Connect(introduction));
        Ok(())
    }

    pub(super) fn peer_at(&mut self, mailbox: Mailbox, key: LinkKey) -> Result<Peer<V>, Error> {
        let route = self.hub.routes.to(self.hub.device.verbs(), mailbox.location())?;
        Ok(Peer { route, qp: mailbox.qp(), key })
    }

    pub(super) fn new_key(&mut self, id: LinkId) -> Result<LinkKey, Error> {
        if id.index() > LinkKey::MAX_INDEX {
            return Err(Error::new(ErrorKind::Limit, "a worker has at most 16,777,216 links"));
        }
        Ok(LinkKey::new(id.index(), self.hub.random()))
    }

    #[inline(never)]
    pub(super) fn read_letter(&mut self, datagram: Payload<'_>, sink: &mut dyn Sink) {
        let mut copy = [0; LETTER];
        let len = datagram.copy_to_slice(&mut copy);
        let letter = Letter::read(&copy[..len], C::CODE).filter(|_| len == datagram.len());
        let outcome =
            letter.ok_or(Mishap::Malformed).and_then(|(letter, body)| match letter.verb {
                Verb::Connect => self.on_connect(&letter, body, sink),
                Verb::Call => self.on_call(&letter, body, sink),
                Verb::Reset => self.on_reset(&letter, body, sink),
                Verb::Gone => {
                    self.farewells.forget(letter.to());
                    Ok(())
                }
                _ => self.on_letter_for_link(&letter, body, sink),
            });
        if let Err(mishap) = outcome {
            self.hub.device.note(mishap);
        }
    }

    fn on_connect(
        &mut self,
        letter: &Letter,
        body: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<(), Mishap> {
        let introduction = Introduction::read_from_bytes(body).map_err(|_| Mishap::Malformed)?;
        let from = WorkerId::new(introduction.from.get()).ok_or(Mishap::Malformed)?;
        if introduction.to.get() != self.identity.id.get() {
            return self.turn_away(letter, Reason::NoSuchWorker);
        }
        if Secret::new(introduction.secret) != self.identity.secret {
            return self.turn_away(letter, Reason::WrongSecret);
        }
        if let Some(key) = self.acquaintances.find(letter) {
            return if self.knows(key) { Ok(()) } else { self.turn_away(letter, Reason::Ended) };
        }
        // The peer asks again, and the route may be there by then.
        let peer = self.peer_at(letter.sender, letter.from()).map_err(|_| Mishap::Stray)?;
        let hello = Hello::new(from, Ticket(introduction.ticket.get()));
        let reason = match self.join(&peer, &introduction.terms) {
            Ok(state) => {
                self.hub.reported += 1;
                match sink.incoming(hello) {
                    Some(id) => {
                        self.admit(id, peer, state, Vec::new());
                        return Ok(());
                    }
                    None => Reason::Declined,
                }
            }
            Err(error) => {
                ucs_log::warn!("a link from {from} could not be accepted: {error}");
                Reason::of_failure(error)
            }
        };
        self.decline(peer, reason);
        Ok(())
    }

    /// Makes our end of a link that the peer has asked for.
    pub(super) fn join(&mut self, peer: &Peer<V>, theirs: &Terms) -> Result<C::State, Error> {
        let mut state = self.carrier.open(&mut self.hub)?;
        self.carrier.establish(&mut self.hub, &mut state, peer, theirs)?;
        Ok(state)
    }

    pub(super) fn admit(&mut self, id: LinkId, peer: Peer<V>, state: C::State, answer: Vec<u8>) {
        let key = self.new_key(id);
        let (caller, fallback) = ((peer.mailbox(), peer.key), LinkKey::NONE);
        let link = Link::new(id, key.unwrap_or(fallback), Phase::Accepting, Some(peer), state);
        let link = self.links.0.insert(id, link);
        self.acquaintances.keys.insert(caller, link.key);
        match key {
            Ok(_) => {
                let terms = self.carrier.terms(&mut self.hub, link);
                self.assign(id, Task::Accept { terms, answer });
            }
            Err(error) => self.hub.fail(link, error),
        }
    }

    /// Turns a request down for good: if it comes again, it gets the same answer.
    pub(super) fn decline(&mut self, peer: Peer<V>, reason: Reason) {
        let key = LinkKey::new(LinkKey::MAX_INDEX, self.hub.random());
        self.acquaintances.keys.insert((peer.mailbox(), peer.key), key);
        self.acquaintances.let_expire(&peer, self.hub.now);
        self.bid_farewell(key, peer, reason, None);
    }

    /// Whether a link or a farewell has this key, and so will answer in its own time.
    pub(super) fn knows(&mut self, key: LinkKey) -> bool {
        self.links.named(key).is_some_and(|link| link.phase <= Phase::Failing)
            || self.farewells.has(key)
    }

    fn on_letter_for_link(
        &mut self,
        letter: &Letter,
        body: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<(), Mishap> {
        let Some(link) = self.links.named(letter.to()).filter(|link| link.is_alive()) else {
            let wants_answer = matches!(letter.verb, Verb::Accept | Verb::Ping);
            return match self.knows(letter.to()) {
                false if wants_answer => self.turn_away(letter, Reason::Ended),
                _ => Ok(()),
            };
        };
        let (id, task) = (link.id, link.errand.as_deref_mut());
        match (letter.verb, link.phase, task) {
            (Verb::Accept, Phase::Dialling | Phase::Connecting, Some(errand)) => {
                if let Some(terms) = errand.answer.add(body).map_err(|_| Mishap::Malformed)? {
                    self.on_accepted(id, letter.from(), &terms, sink);
                }
            }
            // A copy of our request was so late that the peer has taken it for a new one.
            (Verb::Accept, Phase::Open, _) if link.peer.iter().any(|p| p.key != letter.from()) => {
                return self.turn_away(letter, Reason::Ended);
            }
            (Verb::Accept, Phase::Open, _) => self.reply(id, Verb::Ready),
            (Verb::Wait, Phase::Dialling, Some(errand)) => {
                errand.retry.waited = Duration::ZERO;
                if let Task::Call { delivered, .. } = &mut errand.task {
                    *delivered = true;
                }
            }
            (Verb::Ready, Phase::Accepting, _) => {
                link.peer.iter().for_each(|peer| self.acquaintances.let_expire(peer, self.hub.now));
                self.on_open(id);
            }
            (Verb::Ping, Phase::Accepting | Phase::Open, _) => self.reply(id, Verb::Pong),
            (Verb::Pong, Phase::Open, _) => link.errand = None,
            (Verb::Credit, Phase::Accepting | Phase::Open, _) => {
                self.carrier.on_credit(&mut self.hub, link, body);
            }
            // It has come twice, or late.
            _ => {}
        }
        Ok(())
    }

    fn on_accepted(&mut self, id: LinkId, key: LinkKey, terms: &Terms, sink: &mut dyn Sink) {
        let Some(link) = self.links.get(id) else { return };
        let Some(peer) = &mut link.peer else { return };
        peer.key = key;
        if let Err(error) = self.carrier.establish(&mut self.hub, &mut link.state, peer, terms) {
            return self.hub.fail(link, error);
        }
        if let (Phase::Dialling, Some(errand)) = (link.phase, &link.errand) {
            self.hub.reported += 1;
            sink.answered(id, &errand.answer.bytes);
        }
        self.reply(id, Verb::Ready);
        self.on_open(id);
    }

    fn on_open(&mut self, id: LinkId) {
        if let Some(link) = self.links.get(id) {
            (link.phase, link.errand) = (Phase::Open, None);
            self.hub.writable(id);
        }
    }

    fn reply(&mut self, id: LinkId, verb: Verb) {
        if let Some(Link { key, peer: Some(peer), .. }) = self.links.get(id) {
            self.hub.send_letter((*key, peer), verb, &[]);
        }
    }
}
