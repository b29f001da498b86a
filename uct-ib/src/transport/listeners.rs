//! Listening and dialling.
//!
//! A client looks the server's socket address up with [`RdmaCm`], and gets a UD address and a key for one
//! connection request. The private data of both sides then goes in wireup datagrams, as in any handshake.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use uct_api::{
    CallId, ConnectionManager, Error, ErrorKind, LinkId, ListenerId, MAX_PRIVATE_DATA, Sink,
};

use super::IbTransport;
use super::private_data::PrivateData;
use super::retry::{Task, Timer};
use crate::Mishap;
use crate::link::Phase;
use crate::ops::{Iface, Link, LinkKey, Peer, QpParams, TransportOps};
use crate::verbs::{CmEvent, RdmaCm, SidrReply, SidrRequest, Verbs};
use crate::wire::{Opcode, Reason, WireupHeader};

/// How many clients of one worker may wait to be accepted.
const MAX_CLIENTS: usize = 4096;
const SECOND: Duration = Duration::from_secs(1);
/// For how many seconds a client may be silent, and may wait in all. It writes every second.
const MAX_SILENCE: u16 = 10;
const MAX_AGE: u16 = 300;
/// How many events of the CM one tick handles.
const BATCH: usize = 256;

const TOO_LONG: Error =
    Error::new(ErrorKind::InvalidInput, "the private data is longer than 16 KiB");

struct Client<V: Verbs> {
    listener: ListenerId,
    from: SocketAddr,
    private_data: PrivateData,
    /// Known once its private data is whole, which is when the sink hears of the request.
    peer: Option<(Peer<V>, QpParams)>,
    silence: u16,
    age: u16,
}

pub(super) struct Listeners<V: Verbs> {
    enabled: bool,
    /// Opened by the first listener or client.
    cm: Option<V::RdmaCm>,
    waiting: BTreeMap<LinkKey, Client<V>>,
    serial: usize,
}

impl<V: Verbs> Listeners<V> {
    pub(super) fn new(enabled: bool) -> Self {
        Self { enabled, cm: None, waiting: BTreeMap::new(), serial: 0 }
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub(super) fn has_cm(&self) -> bool {
        self.cm.is_some()
    }

    fn cm(&mut self, iface: &Iface<V>) -> Result<&mut V::RdmaCm, Error> {
        let cm = self.cm.take();
        let cm = cm.map_or_else(|| iface.verbs().create_cm(iface.cq()), Ok)?;
        Ok(self.cm.insert(cm))
    }

    pub(super) fn cancel_lookup(&mut self, link: LinkId) {
        if let Some(cm) = &mut self.cm {
            cm.cancel(link);
        }
    }
}

impl<V: Verbs, C: TransportOps<V>> ConnectionManager for IbTransport<V, C> {
    fn listen(&mut self, listener: ListenerId, address: SocketAddr) -> Result<SocketAddr, Error> {
        self.listeners.cm(&self.iface)?.listen(listener, address)
    }

    fn stop(&mut self, listener: ListenerId) {
        if let Some(cm) = &mut self.listeners.cm {
            cm.stop(listener);
        }
        self.listeners
            .waiting
            .retain(|_, client| client.listener != listener || client.peer.is_some());
    }

    fn dial(&mut self, id: LinkId, server: SocketAddr, private_data: &[u8]) -> Result<(), Error> {
        if private_data.len() > MAX_PRIVATE_DATA {
            return Err(TOO_LONG);
        }
        self.monitor.check_usable()?;
        let key = self.new_key(id)?;
        let state = self.ops.open(&mut self.iface)?;
        self.listeners
            .cm(&self.iface)?
            .lookup(id, server)
            .map_err(|error| error.with_peer(server))?;
        let link = self.links.0.insert(id, Link::new(id, key, Phase::Dialling, None, state));
        let qp_params = self.ops.qp_params(&mut self.iface, link);
        let private_data = private_data.to_vec();
        self.start_retry(id, Task::Dial { server, qp_params, private_data, delivered: false });
        Ok(())
    }

    fn accept(&mut self, client: CallId, id: LinkId, answer: &[u8]) -> Result<(), Error> {
        if answer.len() > MAX_PRIVATE_DATA {
            return Err(TOO_LONG);
        }
        self.monitor.check_usable()?;
        let key = LinkKey::from_bits(client.0);
        let peer = self.listeners.waiting.get(&key).and_then(|client| client.peer.clone());
        let (peer, theirs) = peer.ok_or(Error::new(ErrorKind::Reset, "the client has left"))?;
        let state = self.join(&peer, &theirs)?;
        self.listeners.waiting.remove(&key);
        self.admit(id, peer, state, answer.to_vec());
        Ok(())
    }

    fn reject(&mut self, client: CallId) {
        let client = self.listeners.waiting.remove(&LinkKey::from_bits(client.0));
        if let Some((peer, _)) = client.and_then(|client| client.peer) {
            self.decline(peer, Reason::Declined);
        }
    }
}

impl<V: Verbs, C: TransportOps<V>> IbTransport<V, C> {
    pub(super) fn poll_cm(&mut self) {
        for _ in 0..BATCH {
            match self.listeners.cm.as_mut().and_then(RdmaCm::next_event) {
                Some(CmEvent::Request { listener, from, request }) => {
                    self.on_sidr_request(listener, from, request);
                }
                Some(CmEvent::Reply(link, reply)) => self.on_sidr_reply(link, reply),
                None => return,
            }
        }
    }

    fn on_sidr_request(&mut self, listener: ListenerId, from: SocketAddr, request: SidrRequest) {
        let Listeners { cm: Some(cm), waiting, serial, .. } = &mut self.listeners else {
            return;
        };
        if waiting.len() >= MAX_CLIENTS {
            return cm.answer(request, None);
        }
        *serial = (*serial + 1) & LinkKey::MAX_INDEX;
        let key = LinkKey::new(*serial, self.iface.random());
        let private_data = PrivateData::default();
        waiting
            .insert(key, Client { listener, from, private_data, peer: None, silence: 0, age: 0 });
        self.timers.add(self.iface.now + SECOND, Timer::Client(key));
        cm.answer(request, Some(&self.address.to_sidr_reply(key.to_bits())));
    }

    fn on_sidr_reply(&mut self, id: LinkId, reply: Result<SidrReply, Error>) {
        let peer = reply
            .and_then(|reply| self.address.resolve_sidr_reply(&reply))
            .and_then(|(ud_address, key)| self.peer_at(ud_address, LinkKey::from_bits(key)));
        let Some(link) = self.links.alive(id).filter(|link| link.peer.is_none()) else { return };
        match peer {
            Ok(peer) => link.peer = Some(peer),
            Err(error) => return self.iface.fail(link, error),
        }
        if let Some(retry) = link.retry.take() {
            self.start_retry(id, retry.task);
        }
    }

    pub(super) fn on_dial(
        &mut self,
        header: &WireupHeader,
        body: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<(), Mishap> {
        let key = header.to();
        let Some(client) = self.listeners.waiting.get_mut(&key) else {
            let answered = self.duplicates.find(header).is_some_and(|key| self.knows(key));
            return if answered { Ok(()) } else { self.refuse(header, Reason::Declined) };
        };
        client.silence = 0;
        if client.peer.is_none() {
            let Some(qp_params) = client.private_data.add(body).map_err(|_| Mishap::Malformed)?
            else {
                return Ok(());
            };
            let path = self.iface.ahs.to(self.iface.device.verbs(), header.sender.location());
            let (path, qp) = (path.map_err(|_| Mishap::Stray)?, header.sender.qp());
            client.peer = Some((Peer { path, qp, key: header.from() }, qp_params));
            let private_data = std::mem::take(&mut client.private_data).bytes;
            self.iface.reported += 1;
            sink.called(client.listener, CallId(key.to_bits()), client.from, &private_data);
        }
        if let Some((peer, _)) = &client.peer {
            self.iface.send_wireup((key, peer), Opcode::Wait, &[]);
        }
        Ok(())
    }

    pub(super) fn age_client(&mut self, key: LinkKey, sink: &mut dyn Sink) {
        let Some(client) = self.listeners.waiting.get_mut(&key) else { return };
        client.silence += 1;
        client.age += 1;
        if client.silence > MAX_SILENCE || client.age > MAX_AGE {
            return self.drop_client(key, sink);
        }
        self.timers.add(self.iface.now + SECOND, Timer::Client(key));
    }

    pub(super) fn drop_client(&mut self, key: LinkKey, sink: &mut dyn Sink) {
        if let Some(client) =
            self.listeners.waiting.remove(&key).filter(|client| client.peer.is_some())
        {
            self.iface.reported += 1;
            sink.disconnected(client.listener, CallId(key.to_bits()));
        }
    }

    pub(super) fn reject_all_clients(&mut self) {
        while let Some(&key) = self.listeners.waiting.keys().next() {
            self.reject(CallId(key.to_bits()));
        }
    }
}
