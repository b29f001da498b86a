//! The sending half of a link, which the link shares with its [`Writer`].

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use rustix::net::Shutdown;
use uct_api::{Error, Header, LikelyReply, LinkWriter, Slot, Writer};

use super::MAX_MESSAGE;
use super::connecting::Peer;
use super::lean::Wire;
use crate::distance::{FAR_PREFETCHED, NEAR_PREFETCHED, OVERWRITTEN, choose_stores};
use crate::ring::{LINE, ONE_LINE, Producer, record_size};
use crate::segment::Half;

#[derive(Debug)]
pub(super) struct Outbound {
    pub(super) ring: Producer<Half>,
    /// There once the handshake is over.
    pub(super) peer: Option<Peer>,
    /// What the writer has found, if it has ended the link.
    pub(super) corruption: Option<Error>,
    pub(super) wire: Wire,
    likely_reply: LikelyReply,
}

impl Outbound {
    /// Writes a record of up to `capacity` bytes, if there is known to be room.
    #[inline(always)]
    pub(super) fn put(
        &mut self,
        header: Header,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> bool {
        let Self { ring, likely_reply, .. } = self;
        let is_long_and_far = capacity > FAR_PREFETCHED && ring.is_far();
        let written = ring.write(
            header,
            capacity,
            #[inline(always)]
            |slot| {
                if is_long_and_far {
                    choose_stores(slot, capacity, !likely_reply.is_unanswered());
                }
                fill(slot);
            },
        );
        if written.is_err() {
            return false;
        }
        let size = record_size(capacity);
        // In a ping-pong, prefetching would delay the record that was just published.
        if likely_reply.on_send(ring.next_line(), size / LINE) {
            ring.prefetch_ahead(size, is_long_and_far && capacity >= OVERWRITTEN.start);
        } else if size > 2 * LINE {
            let (start, len) =
                ring.unpolled_lines(size, !is_long_and_far && capacity <= NEAR_PREFETCHED);
            likely_reply.expect(start, len);
        }
        true
    }

    /// Rings the peer's doorbell and wakes it, as far as that is needed. Gives false if it is needed, and we
    /// do not have the doorbell yet.
    pub(super) fn notify(&mut self) -> Result<bool, Error> {
        // So that its miss overlaps that of the record, which the fence waits for.
        if let Some(peer) = self.peer.as_ref().filter(|_| self.ring.seems_cold()) {
            peer.doorbell.prefetch();
        }
        if !self.ring.needs_bell(self.peer.is_some())? {
            return Ok(true);
        }
        Ok(self.ring_doorbell())
    }

    /// Gives false if we do not have it yet.
    #[inline(always)]
    pub(super) fn ring_doorbell(&mut self) -> bool {
        let Some(peer) = &mut self.peer else { return false };
        if let Some(sleep_id) = peer.doorbell.ring(peer.bell)
            && std::mem::replace(&mut peer.woken_from, sleep_id) != sleep_id
        {
            self.wire.wake();
        }
        true
    }

    #[inline(always)]
    fn send(&mut self, header: Header, len: usize, fill: impl FnOnce(&mut Slot<'_>)) -> bool {
        self.peer.is_some()
            && self.put(header, len, fill)
            && (self.ring.is_unfenced() || self.notify_or_stop())
    }

    /// A writer cannot fail its link. It shuts the socket of a corrupt one down, which the transport then sees.
    #[cold]
    #[inline(never)]
    fn notify_or_stop(&mut self) -> bool {
        if let Err(error) = self.notify() {
            self.corruption = Some(error);
            self.ring.stop();
            _ = self.wire.socket().map(|socket| rustix::net::shutdown(socket, Shutdown::Both));
        }
        true
    }

    #[inline(never)]
    fn write_lines(&mut self, header: Header, payload: &[u8]) -> bool {
        payload.len() <= MAX_MESSAGE
            && self.send(
                header,
                payload.len(),
                #[inline(always)]
                |slot| slot.put(payload),
            )
    }

    #[inline(never)]
    fn write_pieces(&mut self, header: Header, front: &[u8], back: &[u8]) -> bool {
        let len = front.len() + back.len();
        len <= MAX_MESSAGE
            && self.send(
                header,
                len,
                #[inline(always)]
                |slot| put_both(slot, front, back),
            )
    }
}

#[inline(always)]
fn put_both(slot: &mut Slot<'_>, front: &[u8], back: &[u8]) {
    slot.put(front);
    slot.put(back);
}

/// A message of one cache line calls no function.
impl LinkWriter for Outbound {
    fn write(&mut self, header: Header, payload: &[u8]) -> bool {
        if payload.len() > ONE_LINE {
            return self.write_lines(header, payload);
        }
        self.send(
            header,
            payload.len(),
            #[inline(always)]
            |slot| slot.put(payload),
        )
    }

    fn write_both(&mut self, header: Header, front: &[u8], back: &[u8]) -> bool {
        let len = front.len() + back.len();
        if len > ONE_LINE {
            return self.write_pieces(header, front, back);
        }
        self.send(
            header,
            len,
            #[inline(always)]
            |slot| put_both(slot, front, back),
        )
    }
}

/// Owns an [`Outbound`]. A `Box` would promise that nothing else points to it.
#[derive(Debug)]
pub(super) struct OutboundPtr(NonNull<Outbound>);

// SAFETY: it owns the value, which is `Send`.
unsafe impl Send for OutboundPtr {}

impl OutboundPtr {
    pub(super) fn new(ring: Producer<Half>, wire: Wire, likely_reply: LikelyReply) -> Self {
        let outbound = Outbound { ring, peer: None, corruption: None, wire, likely_reply };
        Self(Box::leak(Box::new(outbound)).into())
    }

    pub(super) fn writer(&self) -> Writer {
        Writer::new(self.0)
    }
}

impl Deref for OutboundPtr {
    type Target = Outbound;

    #[inline(always)]
    fn deref(&self) -> &Outbound {
        // SAFETY: a writer is used only between the transport's calls or from its sink, and no borrow from
        // here lasts into either.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for OutboundPtr {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Outbound {
        // SAFETY: as in `deref`.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for OutboundPtr {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and a writer is not used once its link is gone.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
