//! An active message that has come, and the reuse of its storage.

use std::num::NonZeroU64;

use ucp_core::{Buffers, Rts};
use uct_api::{EndpointId, Leasable, Lease, PairId, Payload};

use super::fetch::Fetched;
use super::{AmFlags, AmHeader};

/// How many freed deliveries are kept, and the most room that each keeps.
const SPARES: usize = 256;
pub(super) const SPARE_ROOM: usize = 1 << 10;
/// The data of a longer message starts a cache line, since handlers copy it faster from there.
const LINE: usize = 64;

/// A message that has come. Unless it is from a [`Batch`](super::Batch), it counts against its endpoint's limits until it is
/// [released](super::ActiveMessages::release).
///
/// It is one pointer, because it is moved several times on its way to the handler.
#[derive(Debug)]
#[must_use]
pub struct Delivery(pub(super) Box<Contents>);

#[derive(Debug)]
pub(super) struct Contents {
    pub(super) ep: EndpointId,
    pair: PairId,
    pub(super) head: AmHeader,
    pub(super) rts: Option<Rts>,
    pub(super) fetched: Option<Fetched>,
    /// Padding, the header, and then any data that is here.
    pub(super) bytes: Vec<u8>,
    padding: usize,
    /// In a batch, the header and data may be here instead.
    pub(super) lease: Lease,
}

impl Contents {
    #[inline(never)]
    fn refill_long(&mut self, first: Payload<'_>) {
        let data = self.bytes.as_ptr().addr() + self.head.header_len();
        self.padding = (data.wrapping_neg() % LINE).min(self.bytes.capacity() - self.head.len());
        self.bytes.resize(self.padding, 0);
        first.append_for_reading(&mut self.bytes);
    }

    #[cold]
    fn copy_lease(&mut self) {
        self.padding = 0;
        self.bytes.clear();
        if let Some(leased) = self.lease.payload() {
            leased.append_for_reading(&mut self.bytes);
        }
        self.lease.end();
    }
}

impl Delivery {
    pub(super) fn blank() -> Self {
        let (ep, pair, head) =
            (EndpointId::NONE, PairId::first(NonZeroU64::MAX.into()), AmHeader(0));
        let (rts, fetched, bytes, padding, lease) = Default::default();
        Self(Box::new(Contents { ep, pair, head, rts, fetched, bytes, padding, lease }))
    }

    /// Whether its storage has room for `len` bytes, and not so much more that a kept message would waste it.
    #[inline(always)]
    pub(super) fn suits(&self, len: usize) -> bool {
        let capacity = self.0.bytes.capacity();
        len <= capacity && capacity <= SPARE_ROOM.max(2 * len)
    }

    /// Makes it another message, whose bytes start with `first`. It must [suit](Self::suits) those.
    #[inline(always)]
    pub(super) fn refill(
        &mut self,
        ep: EndpointId,
        pair: PairId,
        head: AmHeader,
        first: Payload<'_>,
    ) {
        let contents = &mut *self.0;
        contents.ep = ep;
        contents.pair = pair;
        contents.head = head;
        if head.len() > SPARE_ROOM {
            return contents.refill_long(first);
        }
        contents.padding = 0;
        assert!(first.overwrite(&mut contents.bytes));
    }

    /// Makes it a whole message that stays in the transport's memory.
    #[inline(always)]
    pub(super) fn lease(
        &mut self,
        ep: EndpointId,
        pair: PairId,
        head: AmHeader,
        bytes: Leasable<'_>,
    ) {
        let contents = &mut *self.0;
        contents.ep = ep;
        contents.pair = pair;
        contents.head = head;
        contents.lease.take(bytes);
    }

    /// Whether its bytes are in the transport's memory.
    #[inline(always)]
    pub fn is_leased(&self) -> bool {
        self.0.lease.payload().is_some()
    }

    /// Copies any such bytes to its own storage.
    #[inline(always)]
    pub fn copy_lease(&mut self) {
        if self.is_leased() {
            self.0.copy_lease();
        }
    }

    /// What tells it from all others that exist.
    #[inline]
    pub fn address(&self) -> usize {
        std::ptr::from_ref(&*self.0).addr()
    }

    /// How many bytes it counts for.
    #[inline]
    pub fn held_len(&self) -> usize {
        self.0.head.len()
    }

    /// Which handler it is for.
    #[inline]
    pub fn id(&self) -> u16 {
        self.0.head.id()
    }

    /// What its sender has said of it.
    #[inline]
    pub fn flags(&self) -> AmFlags {
        self.0.head.flags()
    }

    /// The endpoint that it came on.
    #[inline]
    pub fn ep(&self) -> EndpointId {
        self.0.ep
    }

    /// The pair of that endpoint, which names the sender.
    #[inline]
    pub fn pair(&self) -> PairId {
        self.0.pair
    }

    /// The header and the data that came with it, wherever they are.
    #[inline(always)]
    pub fn payloads(&self) -> (Payload<'_>, Payload<'_>) {
        let mut bytes =
            self.0.lease.payload().unwrap_or_else(|| self.0.bytes[self.0.padding..].into());
        (bytes.take_up_to(self.0.head.header_len()), bytes)
    }

    /// The same for one that is not [leased](Self::is_leased).
    #[inline(always)]
    pub fn parts(&self) -> (&[u8], &[u8]) {
        self.0.bytes[self.0.padding..].split_at(self.0.head.header_len())
    }

    /// The RTS of the data, if that is still with the sender.
    #[inline]
    pub fn rts(&self) -> Option<&Rts> {
        self.0.rts.as_ref()
    }

    /// Whoever takes the RTS has to answer it.
    pub(super) fn take_rts(&mut self) -> Option<Rts> {
        self.0.rts.take()
    }

    /// How many bytes of the header and of eager data are still to come.
    #[inline]
    pub(super) fn missing(&self) -> usize {
        self.0.padding + self.0.head.len() - self.0.bytes.len()
    }
}

/// Deliveries that were released, for their storage.
#[derive(Debug, Default)]
pub(super) struct Spares(Vec<Delivery>);

impl Spares {
    #[inline]
    pub(super) fn give(&mut self, delivery: Delivery) {
        if self.0.len() < SPARES {
            self.0.push(delivery);
        }
    }

    /// Storage that [suits](Delivery::suits) a message of `len` bytes: `old`, or else a spare.
    #[inline(never)]
    pub(super) fn take(
        &mut self,
        old: Option<Delivery>,
        buffers: &mut Buffers,
        len: usize,
    ) -> Delivery {
        let mut delivery = old.or_else(|| self.0.pop()).unwrap_or_else(Delivery::blank);
        if !delivery.suits(len) {
            buffers.give(std::mem::take(&mut delivery.0.bytes));
            delivery.0.bytes = buffers.take(if len > SPARE_ROOM { len + LINE } else { len });
        }
        delivery
    }
}
