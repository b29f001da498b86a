//! Sending messages: at once if possible, and otherwise gathered into a bundle.
//!
//! Posting a WR costs far more than copying a short message. So a link that is sent many in a row
//! gathers them until the next poll. The same bundle holds what is sent while the send queue is
//! full.
//!
//! What is accepted must get out with no help from the peer's process, which may be stopped until we
//! have gone. So a link takes nothing before it is open, and starts a bundle only with the credit for it.

#![forbid(unsafe_code)]

use uct_api::{Busy, Header, LinkId, Slot, Token};

use super::IbTransport;
use super::zcopy::Zcopy;
use crate::link::Phase;
use crate::ops::{Frame, LINK_ENDED, TransportOps};
use crate::verbs::Verbs;
use crate::wire::{RECORD, append_record, append_tiny};

/// How many messages in a row go out singly. A program that sends fewer and then computes loses no time.
const BURST: u32 = 8;
/// The longest message that is worth the second copy.
const SHORT: usize = 512;

/// What a link has accepted and not yet posted.
#[derive(Debug, Default)]
pub(crate) struct Held {
    /// With this, there is no bundle.
    pub(super) zcopy: Option<Zcopy>,
    bundle: Vec<u8>,
    messages: usize,
    pub(super) flushes: Vec<Token>,
}

#[derive(Debug, Default)]
pub(super) struct Gathering {
    /// The link of the last message, and how many it has had in a row since the last poll.
    last: Option<LinkId>,
    run: u32,
    /// The links that hold a bundle by choice.
    links: Vec<LinkId>,
    spare: Option<Box<Held>>,
}

impl Gathering {
    /// Counts a message, and says whether it is part of a burst.
    #[inline]
    fn is_burst(&mut self, link: LinkId) -> bool {
        let same = self.last.replace(link) == Some(link);
        self.run = if same { self.run.saturating_add(1) } else { 1 };
        self.run > BURST
    }
}

impl<V: Verbs, C: TransportOps<V>> IbTransport<V, C> {
    /// The fast path of a burst: one more record in a bundle that the link holds already.
    #[inline(always)]
    pub(super) fn join_bundle(&mut self, id: LinkId, header: Header, payload: &[u8]) -> bool {
        let held = self
            .links
            .open(id)
            .and_then(|link| link.held.as_mut())
            .filter(|held| held.zcopy.is_none());
        held.is_some_and(
            #[inline(always)]
            |held| {
                let joined = append_tiny(&mut held.bundle, self.max_packet, header, payload);
                held.messages += usize::from(joined);
                joined
            },
        )
    }

    #[inline(never)]
    pub(super) fn send_copy(
        &mut self,
        id: LinkId,
        header: Header,
        payload: &[u8],
    ) -> Result<(), Busy> {
        self.send_message(
            id,
            header,
            payload.len(),
            #[inline(always)]
            |slot| slot.put(payload),
        )
    }

    #[inline(always)]
    pub(super) fn send_message(
        &mut self,
        id: LinkId,
        header: Header,
        capacity: usize,
        mut fill: impl FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        let link = self.links.get(id).ok_or(Busy)?;
        let gathers = self.gathering.is_burst(id) & (capacity <= SHORT);
        if link.phase == Phase::Open && link.held.is_none() && !gathers {
            let frame = Frame::single(header);
            let sent = self.ops.send(
                &mut self.iface,
                link,
                frame,
                capacity,
                #[inline(always)]
                |slot| fill(slot),
            );
            if sent.is_ok() || capacity > SHORT {
                return sent;
            }
        }
        self.hold(id, header, capacity, &mut fill)
    }

    #[inline(never)]
    fn hold(
        &mut self,
        id: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        let link = self.links.open(id).ok_or(Busy)?;
        let goes_alone = capacity > SHORT;
        let held = link.held.as_ref().map_or(0, |held| held.bundle.len());
        if goes_alone
            || link.held.as_ref().is_some_and(|held| held.zcopy.is_some())
            || held + RECORD + capacity > self.max_packet
        {
            self.push_held(id)?;
        }
        let link = self.links.alive(id).ok_or(Busy)?;
        if goes_alone {
            return self.ops.send(&mut self.iface, link, Frame::single(header), capacity, fill);
        }
        if link.held.is_none() {
            self.ops.check_credit(&mut self.iface, link)?;
        }
        let held = link.held.get_or_insert_with(|| {
            self.gathering.links.push(id);
            self.gathering.spare.take().unwrap_or_default()
        });
        append_record(&mut held.bundle, header, capacity, fill);
        held.messages += 1;
        Ok(())
    }

    /// Posts what the link holds. After [`Busy`], the link's next
    /// [`Writable`](crate::iface::Event::Writable) does.
    pub(super) fn push_held(&mut self, id: LinkId) -> Result<(), Busy> {
        let link = self.links.open(id).ok_or(Busy)?;
        let Some(mut held) = link.held.take() else { return Ok(()) };
        if let Some(zcopy) = &mut held.zcopy
            && zcopy.post((&mut self.ops, &mut self.iface), link, self.max_packet).is_err()
        {
            link.held = Some(held);
            return Err(Busy);
        }
        held.zcopy = None;
        let (len, fill) = (held.bundle.len(), |slot: &mut Slot<'_>| slot.put(&held.bundle));
        if len > 0 && self.ops.send(&mut self.iface, link, Frame::BUNDLE, len, fill).is_err() {
            link.held = Some(held);
            return Err(Busy);
        }
        held.flushes.drain(..).for_each(|token| self.ops.flush(&mut self.iface, link, token));
        // A bundle of one shows that the burst is over.
        if std::mem::take(&mut held.messages) == 1 && self.gathering.last == Some(id) {
            self.gathering.run = 0;
        }
        held.bundle.clear();
        self.gathering.spare = Some(held);
        Ok(())
    }

    /// Sends the bundles that were gathered by choice.
    #[inline]
    pub(super) fn push_gathered(&mut self) {
        if self.gathering.links.is_empty() {
            self.gathering.run = 0;
        }
        while let Some(id) = self.gathering.links.pop() {
            let _ = self.push_held(id);
        }
    }

    pub(super) fn start_flush(&mut self, id: LinkId, token: Token) {
        let pushed = self.push_held(id);
        match (self.links.alive(id), pushed) {
            (Some(link), Ok(())) => self.ops.flush(&mut self.iface, link, token),
            (Some(link), Err(Busy)) => link.held.get_or_insert_default().flushes.push(token),
            (None, _) => self.iface.complete(id, token, Err(LINK_ENDED)),
        }
    }
}
