//! A peer that uses a transport directly, and so can say what no worker would.

use std::collections::VecDeque;
use std::time::Instant;

use ucx_facade::transport::{Component, Flow, Header, Hello, Identity, LinkId, Params, Payload};
use ucx_facade::transport::{Remote, Secret, Sink, Ticket, Token, Transport};
use ucx_facade::{Address, Endpoint, Error, Worker, WorkerId};

use crate::common::progress_until;
use crate::common::unique;

/// The kinds of message, as they are on the wire.
pub(crate) mod kind {
    pub(crate) const EAGER: u8 = 0x00;
    pub(crate) const FIRST: u8 = 0x01;
    pub(crate) const MORE: u8 = 0x02;
    pub(crate) const SYNC: u8 = 0x03;
    pub(crate) const RTS: u8 = 0x04;
    pub(crate) const DEFERRED: u8 = 0x05;
    pub(crate) const DEFERRED_SYNC: u8 = 0x06;
    pub(crate) const RETRACT: u8 = 0x0f;
    pub(crate) const ACTIVE: u8 = 0x10;
    pub(crate) const ACTIVE_MORE: u8 = 0x11;
    pub(crate) const ACTIVE_RTS: u8 = 0x12;
    pub(crate) const STREAM: u8 = 0x20;
    pub(crate) const PUT: u8 = 0x30;
    pub(crate) const PUT_AT: u8 = 0x31;
    pub(crate) const PUT_MORE: u8 = 0x32;
    pub(crate) const GET: u8 = 0x33;
    pub(crate) const ATOMIC: u8 = 0x35;
    pub(crate) const SYNCED: u8 = 0x39;
    pub(crate) const ATS: u8 = 0xd0;
    pub(crate) const RETRACTED: u8 = 0xd1;
    pub(crate) const RTR: u8 = 0xd3;
    pub(crate) const FETCH: u8 = 0xd4;
    pub(crate) const DATA: u8 = 0xd5;
    pub(crate) const FIN: u8 = 0xe2;
    pub(crate) const GRANT: u8 = 0xf0;
    pub(crate) const THROTTLE: u8 = 0xf1;
    pub(crate) const UNKNOWN: u8 = 0x0e;
}

const LINK: LinkId = LinkId::new(0, 0);

pub(crate) fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[derive(Default)]
struct Inbox {
    /// Each message's header, and the first word of its payload.
    messages: VecDeque<(Header, Option<u64>)>,
    cut_off: bool,
}

impl Sink for Inbox {
    fn message(&mut self, _: LinkId, header: Header, mut payload: Payload<'_>) -> Flow {
        let word = if header.kind == kind::SYNC && payload.len() > 2048 {
            payload.take_last_word()
        } else {
            payload.take_word()
        };
        self.messages.push_back((header, word));
        Flow::Continue
    }
    fn incoming(&mut self, _: Hello) -> Option<LinkId> {
        Some(LINK)
    }
    fn failed(&mut self, _: LinkId, _: Error) {
        self.cut_off = true;
    }
    fn writable(&mut self, _: LinkId) {}
    fn completed(&mut self, _: LinkId, _: Token, _: Result<(), Error>) {}
    fn drained(&mut self, _: LinkId) {}
}

/// It has one link, to a worker that it drives while it waits.
pub(crate) struct Rogue {
    transport: Box<dyn Transport>,
    identity: Identity,
    inbox: Inbox,
    worker: Worker,
}

impl Rogue {
    fn new(transport: &str, worker: &Worker) -> Self {
        let identity =
            Identity { id: WorkerId::new(unique()).unwrap(), secret: Secret::new([7; 16]) };
        let params = Params::new(identity, Instant::now());
        let transport = match transport {
            "shm" => uct_shm::Shm::new().open(&params),
            _ => uct_tcp::Tcp::new().devices(["lo"]).open(&params),
        };
        Self {
            transport: transport.unwrap(),
            identity,
            inbox: Inbox::default(),
            worker: worker.clone(),
        }
    }

    /// Connects to `worker`.
    pub(crate) fn calling(transport: &str, worker: &Worker) -> Self {
        let mut rogue = Self::new(transport, worker);
        let (_, entry) = worker.address().entries().find(|entry| entry.0 == transport).unwrap();
        let remote = Remote::new(worker.address().identity(), entry);
        rogue.transport.connect(LINK, remote, Ticket::NONE).unwrap();
        rogue
    }

    /// Has `worker` connect to it.
    pub(crate) fn called_by(transport: &str, worker: &Worker) -> (Self, Endpoint) {
        let mut rogue = Self::new(transport, worker);
        let (version, entry) = (worker.address().wire_version(), rogue.transport.address());
        let address = Address::pack(rogue.identity, version, [(transport, &entry[..])]).unwrap();
        let endpoint = worker.connect(&address).unwrap();
        let connected = endpoint.connected();
        rogue.until(|_| connected.is_complete());
        connected.wait().unwrap();
        (rogue, endpoint)
    }

    #[track_caller]
    pub(crate) fn until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        progress_until(&[&self.worker.clone()], || {
            self.transport.poll(&mut self.inbox);
            self.transport.tick(Instant::now(), &mut self.inbox);
            done(self)
        });
    }

    /// Sends a message, unless the link has ended.
    #[track_caller]
    pub(crate) fn say(&mut self, kind: u8, word: u64, payload: &[u8]) {
        let header = Header::new(kind, word);
        self.until(|rogue| {
            rogue.is_cut_off() || rogue.transport.send(LINK, header, payload).is_ok()
        });
    }

    /// Waits for a message of this kind, and returns the first word of its payload.
    #[track_caller]
    pub(crate) fn hear(&mut self, kind: u8) -> u64 {
        self.until(|rogue| rogue.inbox.messages.iter().any(|(header, _)| header.kind == kind));
        let found = self.inbox.messages.drain(..).find(|(header, _)| header.kind == kind);
        found.and_then(|(_, word)| word).unwrap()
    }

    /// The ids that the worker has shown in its RTSs and RTRs.
    pub(crate) fn known_ids(&self) -> Vec<u64> {
        let names_one = |kind| matches!(kind, kind::SYNC | kind::RTS | kind::RTR);
        let messages = self.inbox.messages.iter().filter(|(header, _)| names_one(header.kind));
        messages.filter_map(|&(_, word)| word).collect()
    }

    pub(crate) fn is_cut_off(&self) -> bool {
        self.inbox.cut_off
    }

    #[track_caller]
    pub(crate) fn expect_to_be_cut_off(mut self) {
        self.until(|rogue| rogue.is_cut_off());
    }
}
