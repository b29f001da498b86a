//! Listeners, questions and answers.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;

use slab::Slab;
use uct_api::{Error, ErrorKind, LinkId, ListenerId};
use uct_ib::verbs::{Question, Record, ResolverEvent};

use super::agenda::Event;
use super::trouble::{KILLED, Life};
use super::{Nanos, World};
use crate::{Call, HostId};

const RETRY_WAIT: Nanos = 50_000_000;
/// Four seconds in all.
const TRIES: u8 = 80;
const FREE_PORTS: RangeInclusive<u16> = 32_768..=60_999;

const REFUSED: Error = Error::new(ErrorKind::Refused, "nothing answers for that address");
const UNREACHABLE: Error = Error::new(ErrorKind::Unreachable, "no host has that address");
const TIMED_OUT: Error = Error::new(ErrorKind::TimedOut, "the listener's host does not answer");

/// All resolvers of a fabric.
#[derive(Default)]
pub(super) struct Directory {
    hosts: BTreeMap<IpAddr, HostId>,
    ports: BTreeMap<(HostId, u16), (u32, ListenerId)>,
    resolvers: Slab<ResolverState>,
    asks: BTreeMap<u32, Ask>,
    last_ask: u32,
    last_question: u64,
}

struct ResolverState {
    host: HostId,
    cq: u32,
    events: VecDeque<ResolverEvent>,
    /// The port of each listener.
    listeners: BTreeMap<u64, u16>,
    asks: BTreeMap<LinkId, u32>,
    /// The questions that it has yet to answer, with their asks.
    questions: BTreeMap<Question, u32>,
}

struct Ask {
    resolver: u32,
    link: LinkId,
    from: SocketAddr,
    server: SocketAddr,
    tries: u8,
    /// A listener has the question, so that a repeat is not shown to it.
    is_heard: bool,
    reply: Option<Result<Record, Error>>,
}

impl Directory {
    pub(super) fn add_host(&mut self, ip: IpAddr, host: HostId) {
        self.hosts.insert(ip, host);
    }

    pub(super) fn is_asking(&self, ask: u32) -> bool {
        self.asks.contains_key(&ask)
    }
}

fn cannot_listen(code: i32) -> Error {
    Error::os("listening on the simulated device", io::Error::from_raw_os_error(code))
}

impl World {
    fn resolver(&mut self, index: u32) -> &mut ResolverState {
        &mut self.directory.resolvers[index as usize]
    }

    fn living_host(&mut self, resolver: u32) -> Result<HostId, Error> {
        let host = self.resolver(resolver).host;
        if self.host(host).life == Life::Killed { Err(KILLED) } else { Ok(host) }
    }

    /// Changes a resolver's events, and keeps its descriptor in step.
    fn edit_events<T>(
        &mut self,
        index: u32,
        edit: impl FnOnce(&mut VecDeque<ResolverEvent>) -> T,
    ) -> T {
        let resolver = self.resolver(index);
        let before = resolver.events.len();
        let result = edit(&mut resolver.events);
        let (host, cq, after) = (resolver.host, resolver.cq, resolver.events.len());
        self.count_resolver_events(cq, before, after);
        if after > before {
            self.wake(host);
        }
        result
    }

    pub(crate) fn next_resolver_event(&mut self, index: u32) -> Option<ResolverEvent> {
        self.edit_events(index, VecDeque::pop_front)
    }

    pub(crate) fn create_resolver(&mut self, host: HostId, cq: u32) -> Result<u32, Error> {
        self.admit_working(host, Call::CreateResolver)?;
        let (events, listeners, asks, questions) = Default::default();
        let resolver = ResolverState { host, cq, events, listeners, asks, questions };
        Ok(self.directory.resolvers.insert(resolver) as u32)
    }

    pub(crate) fn destroy_resolver(&mut self, index: u32) {
        self.empty_resolver(index);
        self.directory.resolvers.remove(index as usize);
    }

    pub(super) fn silence_resolvers(&mut self, host: HostId) {
        let own = self.directory.resolvers.iter().filter(|(_, resolver)| resolver.host == host);
        for index in own.map(|(index, _)| index as u32).collect::<Vec<_>>() {
            self.empty_resolver(index);
        }
    }

    fn empty_resolver(&mut self, index: u32) {
        self.edit_events(index, VecDeque::clear);
        while let Some(&listener) = self.resolver(index).listeners.keys().next() {
            self.stop_listening(index, ListenerId(listener));
        }
        while let Some(&link) = self.resolver(index).asks.keys().next() {
            self.cancel_ask(index, link);
        }
        while let Some(&question) = self.resolver(index).questions.keys().next() {
            self.answer(index, question, None);
        }
    }

    pub(crate) fn listen(
        &mut self,
        index: u32,
        listener: ListenerId,
        mut address: SocketAddr,
    ) -> Result<SocketAddr, Error> {
        let host = self.living_host(index)?;
        if self.resolver(index).listeners.contains_key(&listener.0) {
            return Err(self.misuse(host, "a listener's id is in use"));
        }
        if !address.ip().is_unspecified() && address.ip().to_canonical() != self.host(host).ip {
            return Err(cannot_listen(libc::EADDRNOTAVAIL));
        }
        let is_free = |port: &u16| !self.directory.ports.contains_key(&(host, *port));
        let port = match address.port() {
            0 => (self.rng.u16(FREE_PORTS)..=*FREE_PORTS.end()).chain(FREE_PORTS).find(is_free),
            port => Some(port).filter(is_free),
        };
        let port = port.ok_or_else(|| cannot_listen(libc::EADDRINUSE))?;
        self.directory.ports.insert((host, port), (index, listener));
        self.resolver(index).listeners.insert(listener.0, port);
        address.set_port(port);
        Ok(address)
    }

    pub(crate) fn stop_listening(&mut self, index: u32, listener: ListenerId) {
        let resolver = &mut self.directory.resolvers[index as usize];
        if let Some(port) = resolver.listeners.remove(&listener.0) {
            self.directory.ports.remove(&(resolver.host, port));
        }
    }

    pub(crate) fn ask(
        &mut self,
        index: u32,
        link: LinkId,
        server: SocketAddr,
    ) -> Result<(), Error> {
        let host = self.living_host(index)?;
        if self.resolver(index).asks.contains_key(&link) {
            return Err(self.misuse(host, "a link asks twice at once"));
        }
        let from = SocketAddr::new(self.host(host).ip, self.rng.u16(FREE_PORTS));
        let id = self.directory.last_ask.wrapping_add(1);
        self.directory.last_ask = id;
        let ask =
            Ask { resolver: index, link, from, server, tries: 0, is_heard: false, reply: None };
        self.directory.asks.insert(id, ask);
        self.resolver(index).asks.insert(link, id);
        self.schedule_soon(Event::Ask(id));
        Ok(())
    }

    pub(crate) fn cancel_ask(&mut self, index: u32, link: LinkId) {
        if let Some(id) = self.resolver(index).asks.remove(&link) {
            self.directory.asks.remove(&id);
        }
        self.edit_events(index, |events| {
            events.retain(|event| !matches!(event, ResolverEvent::Answered(to, _) if *to == link));
        });
    }

    pub(crate) fn answer(&mut self, index: u32, question: Question, record: Option<&Record>) {
        if let Some(id) = self.resolver(index).questions.remove(&question) {
            self.send_reply(id, record.copied().ok_or(REFUSED));
        }
    }

    fn pending(&mut self, id: u32) -> &mut Ask {
        self.directory.asks.get_mut(&id).expect("the events of an ask end with it")
    }

    /// The host that is asked, and whether one packet gets between it and the client.
    fn try_crossing(&mut self, id: u32) -> Option<(HostId, bool)> {
        let Ask { resolver, server, .. } = *self.pending(id);
        let from = self.resolver(resolver).host;
        let to = *self.directory.hosts.get(&server.ip().to_canonical())?;
        Some((to, self.has_path(from, to) && !self.chance(self.faults.loss)))
    }

    pub(super) fn send_question(&mut self, id: u32) {
        let Ask { from, server, tries, is_heard, .. } = *self.pending(id);
        let Some((host, arrives)) = self.try_crossing(id) else {
            return self.end_ask(id, Err(UNREACHABLE));
        };
        if tries == TRIES {
            return self.end_ask(id, Err(TIMED_OUT));
        }
        self.pending(id).tries += 1;
        self.schedule(self.now + RETRY_WAIT, Event::Ask(id));
        if is_heard || !arrives {
            return;
        }
        self.pending(id).is_heard = true;
        let Some(&(resolver, listener)) = self.directory.ports.get(&(host, server.port())) else {
            return self.send_reply(id, Err(REFUSED));
        };
        self.directory.last_question += 1;
        let question = Question(self.directory.last_question);
        self.resolver(resolver).questions.insert(question, id);
        let event = ResolverEvent::Asked { listener, from, question };
        self.edit_events(resolver, |events| events.push_back(event));
    }

    fn send_reply(&mut self, id: u32, reply: Result<Record, Error>) {
        if let Some(ask) = self.directory.asks.get_mut(&id) {
            ask.reply = Some(reply);
            self.schedule_soon(Event::Reply(id));
        }
    }

    pub(super) fn deliver_reply(&mut self, id: u32) {
        match (self.pending(id).reply.take(), self.try_crossing(id)) {
            (Some(reply), Some((_, true))) => self.end_ask(id, reply),
            _ => self.pending(id).is_heard = false,
        }
    }

    fn end_ask(&mut self, id: u32, reply: Result<Record, Error>) {
        let Ask { resolver, link, .. } = *self.pending(id);
        self.directory.asks.remove(&id);
        self.resolver(resolver).asks.remove(&link);
        self.edit_events(resolver, |events| events.push_back(ResolverEvent::Answered(link, reply)));
    }
}
