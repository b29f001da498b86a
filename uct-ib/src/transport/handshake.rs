//! Opening links, and reading wireup datagrams.

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::time::Duration;

use uct_api::{Error, ErrorKind, Hello, LinkId, Payload, Remote, Secret, Sink, Ticket, WorkerId};
use zerocopy::FromBytes;

use super::IbTransport;
use super::retry::Task;
use crate::Mishap;
use crate::keyed::{Keyed, KeyedMap};
use crate::link::Phase;
use crate::ops::{Link, LinkKey, Peer, QpParams, Time, TransportOps};
use crate::verbs::Verbs;
use crate::wire::{ConnectRequest, MAX_WIREUP, Opcode, Reason, UdAddress, WireupHeader};

/// How long a wireup datagram may be under way.
const DATAGRAM_LIFE: Duration = Duration::from_secs(2);

/// The far end of a link that we have accepted.
type RemoteEnd = (UdAddress, LinkKey);

/// The links that we have accepted lately, so that a connect request which comes twice opens only one.
#[derive(Debug)]
pub(super) struct DuplicateTable {
    keys: KeyedMap<RemoteEnd, LinkKey>,
    expiries: VecDeque<(Time, RemoteEnd)>,
}

impl DuplicateTable {
    pub(super) fn new(hasher: Keyed) -> Self {
        Self { keys: KeyedMap::with_hasher(hasher), expiries: VecDeque::new() }
    }

    /// Our key for the link that this wireup datagram's sender has asked for.
    pub(super) fn find(&self, header: &WireupHeader) -> Option<LinkKey> {
        self.keys.get(&(header.sender, header.from())).copied()
    }

    /// Starts the time after which no copy of its request can arrive.
    pub(super) fn let_expire<V: Verbs>(&mut self, peer: &Peer<V>, now: Time) {
        self.expiries.push_back((now + DATAGRAM_LIFE, (peer.ud_address(), peer.key)));
    }

    pub(super) fn tick(&mut self, now: Time) {
        while let Some(&(_, remote)) = self.expiries.front().filter(|next| next.0 <= now) {
            self.keys.remove(&remote);
            self.expiries.pop_front();
            if self.expiries.is_empty() {
                self.expiries = VecDeque::new();
                self.keys.shrink_to_fit();
            }
        }
    }
}

impl<V: Verbs, C: TransportOps<V>> IbTransport<V, C> {
    pub(super) fn start_connect(
        &mut self,
        id: LinkId,
        remote: Remote<'_>,
        ticket: Ticket,
    ) -> Result<(), Error> {
        self.monitor.check_usable()?;
        let peer =
            self.peer_at(self.address.resolve(remote.address)?.ud_address(), LinkKey::NONE)?;
        let key = self.new_key(id)?;
        let state = self.ops.open(&mut self.iface)?;
        let link = Link::new(id, key, Phase::Connecting, Some(peer), state);
        let qp_params = self.ops.qp_params(&mut self.iface, self.links.0.insert(id, link));
        let request = ConnectRequest {
            qp_params,
            to: remote.identity.id.get().into(),
            secret: remote.identity.secret.to_bytes(),
            from: self.identity.id.get().into(),
            ticket: ticket.0.into(),
        };
        self.start_retry(id, Task::Connect(request));
        Ok(())
    }

    pub(super) fn peer_at(
        &mut self,
        ud_address: UdAddress,
        key: LinkKey,
    ) -> Result<Peer<V>, Error> {
        let path = self.iface.ahs.to(self.iface.device.verbs(), ud_address.location())?;
        Ok(Peer { path, qp: ud_address.qp(), key })
    }

    pub(super) fn new_key(&mut self, id: LinkId) -> Result<LinkKey, Error> {
        if id.index() > LinkKey::MAX_INDEX {
            return Err(Error::new(ErrorKind::Limit, "a worker has at most 16,777,216 links"));
        }
        Ok(LinkKey::new(id.index(), self.iface.random()))
    }

    #[inline(never)]
    pub(super) fn on_wireup(&mut self, datagram: Payload<'_>, sink: &mut dyn Sink) {
        let mut copy = [0; MAX_WIREUP];
        let len = datagram.copy_to_slice(&mut copy);
        let header = WireupHeader::read(&copy[..len], C::CODE).filter(|_| len == datagram.len());
        let outcome =
            header.ok_or(Mishap::Malformed).and_then(|(header, body)| match header.opcode {
                Opcode::Connect => self.on_connect(&header, body, sink),
                Opcode::Dial => self.on_dial(&header, body, sink),
                Opcode::Disconnect => self.on_disconnect(&header, body, sink),
                Opcode::DisconnectAck => {
                    self.disconnects.forget(header.to());
                    Ok(())
                }
                _ => self.on_wireup_for_link(&header, body, sink),
            });
        if let Err(mishap) = outcome {
            self.iface.device.note(mishap);
        }
    }

    fn on_connect(
        &mut self,
        header: &WireupHeader,
        body: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<(), Mishap> {
        let request = ConnectRequest::read_from_bytes(body).map_err(|_| Mishap::Malformed)?;
        let from = WorkerId::new(request.from.get()).ok_or(Mishap::Malformed)?;
        if request.to.get() != self.identity.id.get() {
            return self.refuse(header, Reason::NoSuchWorker);
        }
        if Secret::new(request.secret) != self.identity.secret {
            return self.refuse(header, Reason::WrongSecret);
        }
        if let Some(key) = self.duplicates.find(header) {
            return if self.knows(key) { Ok(()) } else { self.refuse(header, Reason::Ended) };
        }
        // The peer asks again, and an AH may be possible by then.
        let peer = self.peer_at(header.sender, header.from()).map_err(|_| Mishap::Stray)?;
        let hello = Hello::new(from, Ticket(request.ticket.get()));
        let reason = match self.join(&peer, &request.qp_params) {
            Ok(state) => {
                self.iface.reported += 1;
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
    pub(super) fn join(&mut self, peer: &Peer<V>, theirs: &QpParams) -> Result<C::State, Error> {
        let mut state = self.ops.open(&mut self.iface)?;
        self.ops.establish(&mut self.iface, &mut state, peer, theirs)?;
        Ok(state)
    }

    pub(super) fn admit(&mut self, id: LinkId, peer: Peer<V>, state: C::State, answer: Vec<u8>) {
        let key = self.new_key(id);
        let (remote, fallback) = ((peer.ud_address(), peer.key), LinkKey::NONE);
        let link = Link::new(id, key.unwrap_or(fallback), Phase::Accepting, Some(peer), state);
        let link = self.links.0.insert(id, link);
        self.duplicates.keys.insert(remote, link.key);
        match key {
            Ok(_) => {
                let qp_params = self.ops.qp_params(&mut self.iface, link);
                self.start_retry(id, Task::Accept { qp_params, answer });
            }
            Err(error) => self.iface.fail(link, error),
        }
    }

    /// Turns a request down for good: if it comes again, it gets the same answer.
    pub(super) fn decline(&mut self, peer: Peer<V>, reason: Reason) {
        let key = LinkKey::new(LinkKey::MAX_INDEX, self.iface.random());
        self.duplicates.keys.insert((peer.ud_address(), peer.key), key);
        self.duplicates.let_expire(&peer, self.iface.now);
        self.disconnect(key, peer, reason, None);
    }

    /// Whether a link or a disconnect request has this key, and so will answer in its own time.
    pub(super) fn knows(&mut self, key: LinkKey) -> bool {
        self.links.named(key).is_some_and(|link| link.phase <= Phase::Failing)
            || self.disconnects.has(key)
    }

    fn on_wireup_for_link(
        &mut self,
        header: &WireupHeader,
        body: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<(), Mishap> {
        let Some(link) = self.links.named(header.to()).filter(|link| link.is_alive()) else {
            let wants_answer = matches!(header.opcode, Opcode::Accept | Opcode::Ping);
            return match self.knows(header.to()) {
                false if wants_answer => self.refuse(header, Reason::Ended),
                _ => Ok(()),
            };
        };
        let (id, task) = (link.id, link.retry.as_deref_mut());
        match (header.opcode, link.phase, task) {
            (Opcode::Accept, Phase::Dialling | Phase::Connecting, Some(retry)) => {
                if let Some(qp_params) = retry.answer.add(body).map_err(|_| Mishap::Malformed)? {
                    self.on_accepted(id, header.from(), &qp_params, sink);
                }
            }
            // A copy of our request was so late that the peer has taken it for a new one.
            (Opcode::Accept, Phase::Open, _)
                if link.peer.iter().any(|p| p.key != header.from()) =>
            {
                return self.refuse(header, Reason::Ended);
            }
            (Opcode::Accept, Phase::Open, _) => self.reply(id, Opcode::Ready),
            (Opcode::Wait, Phase::Dialling, Some(retry)) => {
                retry.backoff.waited = Duration::ZERO;
                if let Task::Dial { delivered, .. } = &mut retry.task {
                    *delivered = true;
                }
            }
            (Opcode::Ready, Phase::Accepting, _) => {
                if let Some(peer) = &link.peer {
                    self.duplicates.let_expire(peer, self.iface.now);
                }
                self.on_open(id);
            }
            (Opcode::Ping, Phase::Accepting | Phase::Open, _) => self.reply(id, Opcode::Pong),
            (Opcode::Pong, Phase::Open, _) => link.retry = None,
            (Opcode::Credit, Phase::Accepting | Phase::Open, _) => {
                self.ops.on_credit(&mut self.iface, link, body);
            }
            // It has come twice, or late.
            _ => {}
        }
        Ok(())
    }

    fn on_accepted(&mut self, id: LinkId, key: LinkKey, qp_params: &QpParams, sink: &mut dyn Sink) {
        let Some(link) = self.links.get(id) else { return };
        let Some(peer) = &mut link.peer else { return };
        peer.key = key;
        if let Err(error) = self.ops.establish(&mut self.iface, &mut link.state, peer, qp_params) {
            return self.iface.fail(link, error);
        }
        if let (Phase::Dialling, Some(retry)) = (link.phase, &link.retry) {
            self.iface.reported += 1;
            sink.answered(id, &retry.answer.bytes);
        }
        self.reply(id, Opcode::Ready);
        self.on_open(id);
    }

    fn on_open(&mut self, id: LinkId) {
        if let Some(link) = self.links.get(id) {
            link.phase = Phase::Open;
            link.retry = None;
            self.iface.writable(id);
        }
    }

    fn reply(&mut self, id: LinkId, opcode: Opcode) {
        if let Some(Link { key, peer: Some(peer), .. }) = self.links.get(id) {
            self.iface.send_wireup((*key, peer), opcode, &[]);
        }
    }
}
