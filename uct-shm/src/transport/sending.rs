//! Writing to a link's ring.

use uct_api::{Busy, Header, LinkId, Sink, Slot};

use super::{Iface, Link, MAX_MESSAGE, Setup};
use crate::handshake;
use crate::ring::{ONE_LINE, record_size};
use crate::stores;

impl Iface {
    /// A message of one cache line gets its own inlined path, which calls no function.
    #[inline(always)]
    pub(super) fn send_copy(
        &mut self,
        link: LinkId,
        header: Header,
        payload: &[u8],
    ) -> Result<(), Busy> {
        if payload.len() <= ONE_LINE {
            self.copy_in(link, header, payload)
        } else {
            self.send_long(link, header, payload)
        }
    }

    #[inline(never)]
    fn send_long(&mut self, link: LinkId, header: Header, payload: &[u8]) -> Result<(), Busy> {
        if payload.len() < stores::LONG {
            self.copy_in(link, header, payload)
        } else {
            self.send_copy_slowly(link, header, payload)
        }
    }

    #[inline(always)]
    fn copy_in(&mut self, link: LinkId, header: Header, payload: &[u8]) -> Result<(), Busy> {
        let ring = &mut self.links.get_mut(link).ok_or(Busy)?.outbound;
        if ring
            .write(
                header,
                payload.len(),
                #[inline(always)]
                |slot| slot.put(payload),
            )
            .is_err()
        {
            return self.send_copy_slowly(link, header, payload);
        }
        if self.likely_reply.replace(ring.next_line()).is_some() && payload.len() <= ONE_LINE {
            ring.prefetch_ahead();
        }
        if !ring.is_unfenced() {
            self.notify(link);
        }
        Ok(())
    }

    /// Out of line, so that the fast path keeps its arguments in registers.
    #[inline(never)]
    fn send_copy_slowly(
        &mut self,
        link: LinkId,
        header: Header,
        payload: &[u8],
    ) -> Result<(), Busy> {
        self.send_filled(link, header, payload.len(), &mut |slot| slot.put(payload))
    }

    pub(super) fn send_filled(
        &mut self,
        link: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        assert!(capacity <= MAX_MESSAGE, "the message is longer than `max_message`");
        let size = record_size(capacity);
        if self.links.get(link).ok_or(Busy)?.outbound.reserve(size).is_none() {
            self.make_room(link, size)?;
        }
        let Link { outbound: ring, stores, .. } = self.links.get_mut(link).ok_or(Busy)?;
        let lap = ring.lap();
        ring.write(header, capacity, |slot| {
            if capacity < stores::LONG {
                return fill(slot);
            }
            stores.write(lap, capacity, |bypass| {
                if bypass {
                    slot.bypass_cache();
                }
                fill(slot);
            });
        })?;
        if capacity <= ONE_LINE {
            ring.prefetch_ahead();
        }
        if !ring.is_unfenced() {
            self.notify(link);
        }
        Ok(())
    }

    /// Rings the peer's doorbell and wakes it, as far as that is needed.
    #[inline(never)]
    pub(super) fn notify(&mut self, link: LinkId) {
        let Some(state) = self.links.get_mut(link) else { return };
        match state.outbound.needs_bell(matches!(state.setup, Setup::Open(_))) {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => return self.break_link(link, error),
        }
        // The peer sends its doorbell before it lets the ring go cold.
        if !matches!(state.setup, Setup::Open(_)) {
            self.continue_setup(link);
        }
        let Some(state) = self.links.get_mut(link) else { return };
        if let Setup::Open(peer) = &mut state.setup
            && let Some(sleep_id) = peer.doorbell.ring(peer.bell)
            && std::mem::replace(&mut peer.woken_from, sleep_id) != sleep_id
        {
            handshake::wake(&state.socket);
        }
    }

    /// Reports the blocked links whose consumers have moved.
    pub(super) fn unblock(&mut self, sink: &mut dyn Sink) -> usize {
        let before = self.blocked.len();
        self.blocked.retain(|&link| {
            let state = self.links.get_mut(link).filter(|state| state.error.is_none());
            let Some(state) = state else { return false };
            state.blocked = !state.outbound.consumer_moved();
            if !state.blocked {
                sink.writable(link);
            }
            state.blocked
        });
        before - self.blocked.len()
    }
}
