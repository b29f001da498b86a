//! Listeners, SIDR requests and answers.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;

use slab::Slab;
use uct_api::{Error, ErrorKind, LinkId, ListenerId};
use uct_ib::verbs::{CmEvent, SidrReply, SidrRequest};

use super::events::Event;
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

/// All CMs of a fabric.
#[derive(Default)]
pub(super) struct Directory {
    hosts: BTreeMap<IpAddr, HostId>,
    ports: BTreeMap<(HostId, u16), (u32, ListenerId)>,
    cms: Slab<CmState>,
    lookups: BTreeMap<u32, Lookup>,
    last_lookup: u32,
    last_request: u64,
}

struct CmState {
    host: HostId,
    cq: u32,
    events: VecDeque<CmEvent>,
    /// The port of each listener.
    listeners: BTreeMap<u64, u16>,
    lookups: BTreeMap<LinkId, u32>,
    /// The SIDR requests that it has yet to answer, with their lookups.
    requests: BTreeMap<SidrRequest, u32>,
}

struct Lookup {
    cm: u32,
    link: LinkId,
    from: SocketAddr,
    server: SocketAddr,
    tries: u8,
    /// A listener has the SIDR request, so that a repeat is not shown to it.
    is_heard: bool,
    reply: Option<Result<SidrReply, Error>>,
}

impl Directory {
    pub(super) fn add_host(&mut self, ip: IpAddr, host: HostId) {
        self.hosts.insert(ip, host);
    }

    pub(super) fn is_looking_up(&self, lookup: u32) -> bool {
        self.lookups.contains_key(&lookup)
    }
}

fn cannot_listen(code: i32) -> Error {
    Error::os("listening on the simulated device", io::Error::from_raw_os_error(code))
}

impl World {
    fn cm(&mut self, index: u32) -> &mut CmState {
        &mut self.directory.cms[index as usize]
    }

    fn living_host(&mut self, cm: u32) -> Result<HostId, Error> {
        let host = self.cm(cm).host;
        if self.host(host).life == Life::Killed { Err(KILLED) } else { Ok(host) }
    }

    /// Changes a CM's events, and keeps its descriptor in step.
    fn edit_events<T>(&mut self, index: u32, edit: impl FnOnce(&mut VecDeque<CmEvent>) -> T) -> T {
        let cm = self.cm(index);
        let before = cm.events.len();
        let result = edit(&mut cm.events);
        let (host, cq, after) = (cm.host, cm.cq, cm.events.len());
        self.count_cm_events(cq, before, after);
        if after > before {
            self.wake(host);
        }
        result
    }

    pub(crate) fn next_cm_event(&mut self, index: u32) -> Option<CmEvent> {
        self.edit_events(index, VecDeque::pop_front)
    }

    pub(crate) fn create_cm(&mut self, host: HostId, cq: u32) -> Result<u32, Error> {
        self.admit_working(host, Call::CreateCm)?;
        let (events, listeners, lookups, requests) = Default::default();
        let cm = CmState { host, cq, events, listeners, lookups, requests };
        Ok(self.directory.cms.insert(cm) as u32)
    }

    pub(crate) fn destroy_cm(&mut self, index: u32) {
        self.empty_cm(index);
        self.directory.cms.remove(index as usize);
    }

    pub(super) fn silence_cms(&mut self, host: HostId) {
        let own = self.directory.cms.iter().filter(|(_, cm)| cm.host == host);
        for index in own.map(|(index, _)| index as u32).collect::<Vec<_>>() {
            self.empty_cm(index);
        }
    }

    fn empty_cm(&mut self, index: u32) {
        self.edit_events(index, VecDeque::clear);
        while let Some(&listener) = self.cm(index).listeners.keys().next() {
            self.stop_listening(index, ListenerId(listener));
        }
        while let Some(&link) = self.cm(index).lookups.keys().next() {
            self.cancel_lookup(index, link);
        }
        while let Some(&request) = self.cm(index).requests.keys().next() {
            self.answer(index, request, None);
        }
    }

    pub(crate) fn listen(
        &mut self,
        index: u32,
        listener: ListenerId,
        mut address: SocketAddr,
    ) -> Result<SocketAddr, Error> {
        let host = self.living_host(index)?;
        if self.cm(index).listeners.contains_key(&listener.0) {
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
        self.cm(index).listeners.insert(listener.0, port);
        address.set_port(port);
        Ok(address)
    }

    pub(crate) fn stop_listening(&mut self, index: u32, listener: ListenerId) {
        let cm = &mut self.directory.cms[index as usize];
        if let Some(port) = cm.listeners.remove(&listener.0) {
            self.directory.ports.remove(&(cm.host, port));
        }
    }

    pub(crate) fn lookup(
        &mut self,
        index: u32,
        link: LinkId,
        server: SocketAddr,
    ) -> Result<(), Error> {
        let host = self.living_host(index)?;
        if self.cm(index).lookups.contains_key(&link) {
            return Err(self.misuse(host, "a link asks twice at once"));
        }
        let from = SocketAddr::new(self.host(host).ip, self.rng.u16(FREE_PORTS));
        let id = self.directory.last_lookup.wrapping_add(1);
        self.directory.last_lookup = id;
        let lookup =
            Lookup { cm: index, link, from, server, tries: 0, is_heard: false, reply: None };
        self.directory.lookups.insert(id, lookup);
        self.cm(index).lookups.insert(link, id);
        self.schedule_soon(Event::Lookup(id));
        Ok(())
    }

    pub(crate) fn cancel_lookup(&mut self, index: u32, link: LinkId) {
        if let Some(id) = self.cm(index).lookups.remove(&link) {
            self.directory.lookups.remove(&id);
        }
        self.edit_events(index, |events| {
            events.retain(|event| !matches!(event, CmEvent::Reply(to, _) if *to == link));
        });
    }

    pub(crate) fn answer(&mut self, index: u32, request: SidrRequest, record: Option<&SidrReply>) {
        if let Some(id) = self.cm(index).requests.remove(&request) {
            self.send_reply(id, record.copied().ok_or(REFUSED));
        }
    }

    fn pending(&mut self, id: u32) -> &mut Lookup {
        self.directory.lookups.get_mut(&id).expect("the events of an ask end with it")
    }

    /// The host that is asked, and whether one packet gets between it and the client.
    fn try_crossing(&mut self, id: u32) -> Option<(HostId, bool)> {
        let Lookup { cm, server, .. } = *self.pending(id);
        let from = self.cm(cm).host;
        let to = *self.directory.hosts.get(&server.ip().to_canonical())?;
        Some((to, self.has_path(from, to) && !self.chance(self.faults.loss)))
    }

    pub(super) fn send_request(&mut self, id: u32) {
        let Lookup { from, server, tries, is_heard, .. } = *self.pending(id);
        let Some((host, arrives)) = self.try_crossing(id) else {
            return self.end_lookup(id, Err(UNREACHABLE));
        };
        if tries == TRIES {
            return self.end_lookup(id, Err(TIMED_OUT));
        }
        self.pending(id).tries += 1;
        self.schedule(self.now + RETRY_WAIT, Event::Lookup(id));
        if is_heard || !arrives {
            return;
        }
        self.pending(id).is_heard = true;
        let Some(&(cm, listener)) = self.directory.ports.get(&(host, server.port())) else {
            return self.send_reply(id, Err(REFUSED));
        };
        self.directory.last_request += 1;
        let request = SidrRequest(self.directory.last_request);
        self.cm(cm).requests.insert(request, id);
        let event = CmEvent::Request { listener, from, request };
        self.edit_events(cm, |events| events.push_back(event));
    }

    fn send_reply(&mut self, id: u32, reply: Result<SidrReply, Error>) {
        if let Some(lookup) = self.directory.lookups.get_mut(&id) {
            lookup.reply = Some(reply);
            self.schedule_soon(Event::Reply(id));
        }
    }

    pub(super) fn deliver_reply(&mut self, id: u32) {
        match (self.pending(id).reply.take(), self.try_crossing(id)) {
            (Some(reply), Some((_, true))) => self.end_lookup(id, reply),
            _ => self.pending(id).is_heard = false,
        }
    }

    fn end_lookup(&mut self, id: u32, reply: Result<SidrReply, Error>) {
        let Lookup { cm, link, .. } = *self.pending(id);
        self.directory.lookups.remove(&id);
        self.cm(cm).lookups.remove(&link);
        self.edit_events(cm, |events| events.push_back(CmEvent::Reply(link, reply)));
    }
}
