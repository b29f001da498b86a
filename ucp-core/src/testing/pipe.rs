//! The transport of a [`Rig`](super::Rig), which takes its events out itself.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use uct_api::BufferDesc;
use uct_api::Gather;
use uct_api::Scatter;
use uct_api::{Attributes, Busy, Error, ErrorKind, Header, LinkId, Refusal, Remote, Rkey, RndvGet};
use uct_api::{Sink, Slot, Ticket, Token, Transport};

/// Messages of up to 256 bytes, which are copied.
pub const ATTRIBUTES: Attributes = Attributes::new(256, Duration::from_micros(1), 1 << 30);
const DEPTH: usize = 8;

#[derive(Debug)]
pub(super) enum Arrival {
    Message(Header, Vec<u8>),
    Completion(Token, Result<(), Error>),
    Room,
}

#[derive(Debug, Default)]
struct End {
    arrivals: VecDeque<Arrival>,
    is_blocked: bool,
    is_aborted: bool,
    /// Copies of the exposed buffers, which cannot change meanwhile.
    exposed: BTreeMap<NonZeroU64, Vec<u8>>,
    keys: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Pipe {
    attributes: Attributes,
    ends: [Arc<Mutex<End>>; 2],
}

impl Pipe {
    pub(super) fn pair(attributes: Attributes) -> [Self; 2] {
        let [a, b]: [Arc<Mutex<End>>; 2] = Default::default();
        [[a.clone(), b.clone()], [b, a]].map(|ends| Self { attributes, ends })
    }

    fn both(&self) -> [MutexGuard<'_, End>; 2] {
        self.ends.each_ref().map(|end| end.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn exposed(&self) -> usize {
        self.both()[0].exposed.len()
    }

    pub(super) fn take(&self) -> Option<Arrival> {
        let [mut ours, mut theirs] = self.both();
        if std::mem::take(&mut theirs.is_blocked) {
            theirs.arrivals.push_back(Arrival::Room);
        }
        ours.arrivals.pop_front().filter(|_| !ours.is_aborted)
    }

    fn complete(&self, token: Token, result: Result<(), Error>) {
        self.both()[0].arrivals.push_back(Arrival::Completion(token, result));
    }
}

// SAFETY: it touches the caller's memory only within a call, and a get that succeeds has filled its target.
unsafe impl Transport for Pipe {
    fn attributes(&self) -> Attributes {
        self.attributes
    }

    fn send_with(
        &mut self,
        _: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        let [mut ours, mut theirs] = self.both();
        if theirs.arrivals.len() >= DEPTH {
            ours.is_blocked = true;
            return Err(Busy);
        }
        let mut payload = Vec::new();
        Slot::append(&mut payload, capacity, fill);
        theirs.arrivals.push_back(Arrival::Message(header, payload));
        Ok(())
    }

    unsafe fn send_zcopy(
        &mut self,
        _: LinkId,
        header: Header,
        source: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        let pieces = unsafe { Gather::new(source) }
            .pieces()
            .flat_map(|piece| piece.chunks(self.attributes.max_message));
        self.both()[1]
            .arrivals
            .extend(pieces.map(|piece| Arrival::Message(header, piece.to_vec())));
        self.complete(token, Ok(()));
        Ok(())
    }

    unsafe fn expose(&mut self, _: LinkId, source: BufferDesc) -> Option<Rkey> {
        let [mut ours, _theirs] = self.both();
        ours.keys += 1;
        let key =
            NonZeroU64::new(ours.keys).filter(|_| self.attributes.rndv_get != RndvGet::Never)?;
        // SAFETY: the caller's promise.
        ours.exposed.insert(key, unsafe { source.contiguous()?.as_ref() }.to_vec());
        Some(Rkey::new(0, key, false))
    }

    fn revoke(&mut self, _: LinkId, rkey: Rkey) {
        self.both()[0].exposed.remove(&rkey.key);
    }

    fn prefers_get(&mut self, _: LinkId, is_sending: bool) -> bool {
        is_sending
    }

    unsafe fn rndv_get(
        &mut self,
        _: LinkId,
        rkey: Rkey,
        offset: usize,
        target: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        let copied = self.both()[1].exposed.get(&rkey.key).map(|bytes| {
            let bytes = &bytes[offset..][..target.len()];
            // SAFETY: the caller's promise, and the source is our own copy.
            unsafe { Scatter::new(target) }.fill(bytes.into());
        });
        self.complete(token, copied.ok_or(Error::new(ErrorKind::Access, "the rkey was revoked")));
        Ok(())
    }

    fn flush(&mut self, _: LinkId, token: Token) {
        self.complete(token, Ok(()));
    }

    fn abort(&mut self, _: LinkId) {
        let [mut ours, _theirs] = self.both();
        ours.is_aborted = true;
        ours.exposed.clear();
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn connect(&mut self, _: LinkId, _: Remote<'_>, _: Ticket) -> Result<(), Error> {
        Err(Error::new(ErrorKind::Unreachable, "a pipe has only its one link"))
    }

    fn poll(&mut self, _: &mut dyn Sink) -> usize {
        0
    }

    fn tick(&mut self, _: Instant, _: &mut dyn Sink) -> usize {
        0
    }

    fn arm(&mut self) -> Result<(), Busy> {
        Err(Busy)
    }
}
