//! Listening and dialling.
//!
//! A client asks the [`Resolver`] for the server's socket address, and gets a mailbox and a key for one
//! call. Its greeting and the server's answer then go as letters, like any other handshake.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use uct_api::{
    CallId, ConnectionManager, Error, ErrorKind, LinkId, ListenerId, MAX_PRIVATE_DATA, Sink,
};

use super::Node;
use super::errand::{Subject, Task};
use super::text::Text;
use crate::Mishap;
use crate::carrier::{Carrier, Hub, Link, LinkKey, Peer, Terms};
use crate::link::Phase;
use crate::verbs::{Question, Record, Resolver, ResolverEvent, Verbs};
use crate::wire::{Letter, Reason, Verb};

/// How many clients of one worker may wait to be accepted.
const MAX_CALLS: usize = 4096;
const SECOND: Duration = Duration::from_secs(1);
/// For how many seconds a client may be silent, and may wait in all. It writes every second.
const MAX_SILENCE: u16 = 10;
const MAX_AGE: u16 = 300;
/// How many events of the resolver one tick handles.
const BATCH: usize = 256;

const TOO_LONG: Error =
    Error::new(ErrorKind::InvalidInput, "a greeting or an answer is longer than 16 KiB");

struct Call<V: Verbs> {
    listener: ListenerId,
    from: SocketAddr,
    greeting: Text,
    /// Known once the greeting is whole, which is when the sink hears of the call.
    client: Option<(Peer<V>, Terms)>,
    silence: u16,
    age: u16,
}

pub(super) struct Calls<V: Verbs> {
    enabled: bool,
    /// Opened by the first listener or client.
    resolver: Option<V::Resolver>,
    waiting: BTreeMap<LinkKey, Call<V>>,
    serial: usize,
}

impl<V: Verbs> Calls<V> {
    pub(super) fn new(enabled: bool) -> Self {
        Self { enabled, resolver: None, waiting: BTreeMap::new(), serial: 0 }
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub(super) fn has_resolver(&self) -> bool {
        self.resolver.is_some()
    }

    fn resolver(&mut self, hub: &Hub<V>) -> Result<&mut V::Resolver, Error> {
        let resolver = self.resolver.take();
        let resolver = resolver.map_or_else(|| hub.verbs().create_resolver(hub.cq()), Ok)?;
        Ok(self.resolver.insert(resolver))
    }

    pub(super) fn cancel_question(&mut self, link: LinkId) {
        self.resolver.iter_mut().for_each(|resolver| resolver.cancel(link));
    }
}

impl<V: Verbs, C: Carrier<V>> ConnectionManager for Node<V, C> {
    fn listen(&mut self, listener: ListenerId, address: SocketAddr) -> Result<SocketAddr, Error> {
        self.calls.resolver(&self.hub)?.listen(listener, address)
    }

    fn stop(&mut self, listener: ListenerId) {
        self.calls.resolver.iter_mut().for_each(|resolver| resolver.stop(listener));
        self.calls.waiting.retain(|_, call| call.listener != listener || call.client.is_some());
    }

    fn dial(&mut self, id: LinkId, server: SocketAddr, greeting: &[u8]) -> Result<(), Error> {
        if greeting.len() > MAX_PRIVATE_DATA {
            return Err(TOO_LONG);
        }
        self.watch.check_usable()?;
        let key = self.new_key(id)?;
        let state = self.carrier.open(&mut self.hub)?;
        self.calls.resolver(&self.hub)?.ask(id, server).map_err(|error| error.with_peer(server))?;
        let link = self.links.0.insert(id, Link::new(id, key, Phase::Dialling, None, state));
        let terms = self.carrier.terms(&mut self.hub, link);
        let greeting = greeting.to_vec();
        self.assign(id, Task::Call { server, terms, greeting, delivered: false });
        Ok(())
    }

    fn accept(&mut self, call: CallId, id: LinkId, answer: &[u8]) -> Result<(), Error> {
        if answer.len() > MAX_PRIVATE_DATA {
            return Err(TOO_LONG);
        }
        self.watch.check_usable()?;
        let key = LinkKey::from_bits(call.0);
        let client = self.calls.waiting.get(&key).and_then(|call| call.client.clone());
        let (peer, theirs) = client.ok_or(Error::new(ErrorKind::Reset, "the client has left"))?;
        let state = self.join(&peer, &theirs)?;
        self.calls.waiting.remove(&key);
        self.admit(id, peer, state, answer.to_vec());
        Ok(())
    }

    fn reject(&mut self, call: CallId) {
        let call = self.calls.waiting.remove(&LinkKey::from_bits(call.0));
        if let Some((peer, _)) = call.and_then(|call| call.client) {
            self.decline(peer, Reason::Declined);
        }
    }
}

impl<V: Verbs, C: Carrier<V>> Node<V, C> {
    pub(super) fn hear_resolver(&mut self) {
        for _ in 0..BATCH {
            match self.calls.resolver.as_mut().and_then(Resolver::next_event) {
                Some(ResolverEvent::Asked { listener, from, question }) => {
                    self.expect_call(listener, from, question);
                }
                Some(ResolverEvent::Answered(link, record)) => self.call(link, record),
                None => return,
            }
        }
    }

    fn expect_call(&mut self, listener: ListenerId, from: SocketAddr, question: Question) {
        let Calls { resolver: Some(resolver), waiting, serial, .. } = &mut self.calls else {
            return;
        };
        if waiting.len() >= MAX_CALLS {
            return resolver.answer(question, None);
        }
        *serial = (*serial + 1) & LinkKey::MAX_INDEX;
        let key = LinkKey::new(*serial, self.hub.random());
        let greeting = Text::default();
        waiting.insert(key, Call { listener, from, greeting, client: None, silence: 0, age: 0 });
        self.agenda.add(self.hub.now + SECOND, Subject::Call(key));
        resolver.answer(question, Some(&self.address.to_record(key.to_bits())));
    }

    fn call(&mut self, id: LinkId, record: Result<Record, Error>) {
        let peer = record
            .and_then(|record| self.address.resolve_record(&record))
            .and_then(|(mailbox, key)| self.peer_at(mailbox, LinkKey::from_bits(key)));
        let Some(link) = self.links.alive(id).filter(|link| link.peer.is_none()) else { return };
        match peer {
            Ok(peer) => link.peer = Some(peer),
            Err(error) => return self.hub.fail(link, error),
        }
        self.try_errand(id);
    }

    pub(super) fn on_call(
        &mut self,
        letter: &Letter,
        body: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<(), Mishap> {
        let key = letter.to();
        let Some(call) = self.calls.waiting.get_mut(&key) else {
            let answered = self.acquaintances.find(letter).is_some_and(|key| self.knows(key));
            return if answered { Ok(()) } else { self.turn_away(letter, Reason::Declined) };
        };
        call.silence = 0;
        if call.client.is_none() {
            let Some(terms) = call.greeting.add(body).map_err(|_| Mishap::Malformed)? else {
                return Ok(());
            };
            let route = self.hub.routes.to(self.hub.device.verbs(), letter.sender.location());
            let (route, qp) = (route.map_err(|_| Mishap::Stray)?, letter.sender.qp());
            call.client = Some((Peer { route, qp, key: letter.from() }, terms));
            let greeting = std::mem::take(&mut call.greeting).bytes;
            self.hub.reported += 1;
            sink.called(call.listener, CallId(key.to_bits()), call.from, &greeting);
        }
        if let Some((peer, _)) = &call.client {
            self.hub.send_letter((key, peer), Verb::Wait, &[]);
        }
        Ok(())
    }

    pub(super) fn age_call(&mut self, key: LinkKey, sink: &mut dyn Sink) {
        let Some(call) = self.calls.waiting.get_mut(&key) else { return };
        (call.silence, call.age) = (call.silence + 1, call.age + 1);
        if call.silence > MAX_SILENCE || call.age > MAX_AGE {
            return self.hang_up(key, sink);
        }
        self.agenda.add(self.hub.now + SECOND, Subject::Call(key));
    }

    pub(super) fn hang_up(&mut self, key: LinkKey, sink: &mut dyn Sink) {
        if let Some(call) = self.calls.waiting.remove(&key).filter(|call| call.client.is_some()) {
            self.hub.reported += 1;
            sink.disconnected(call.listener, CallId(key.to_bits()));
        }
    }

    pub(super) fn reject_all_calls(&mut self) {
        while let Some(&key) = self.calls.waiting.keys().next() {
            self.reject(CallId(key.to_bits()));
        }
    }
}
