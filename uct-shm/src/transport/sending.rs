//! Writing to a link's ring.

use uct_api::{Busy, Header, LinkId, Sink, Slot};

use super::{Iface, MAX_MESSAGE};
use crate::ring::record_size;

impl Iface {
    pub(super) fn send_filled(
        &mut self,
        link: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        assert!(capacity <= MAX_MESSAGE, "the message is longer than `max_message`");
        let size = record_size(capacity);
        if self.links.get(link).ok_or(Busy)?.outbound.ring.reserve(size).is_none() {
            self.make_room(link, size)?;
        }
        let outbound = &mut self.links.get_mut(link).ok_or(Busy)?.outbound;
        if !outbound.put(header, capacity, fill) {
            return Err(Busy);
        }
        if !outbound.ring.is_unfenced() {
            self.notify(link);
        }
        Ok(())
    }

    /// Rings the peer's doorbell and wakes it, as far as that is needed.
    #[inline(never)]
    pub(super) fn notify(&mut self, link: LinkId) {
        match self.links.get_mut(link).map(|state| state.outbound.notify()) {
            Some(Ok(true)) | None => {}
            // The peer sends its doorbell before it lets the ring go cold. The handshake's last step rings it.
            Some(Ok(false)) => self.continue_setup(link),
            Some(Err(error)) => self.break_link(link, error),
        }
    }

    /// Reports the blocked links whose consumers have moved.
    pub(super) fn unblock(&mut self, sink: &mut dyn Sink) -> usize {
        let before = self.blocked.len();
        self.blocked.retain(|&link| {
            let state = self.links.get_mut(link).filter(|state| state.error.is_none());
            let Some(state) = state else { return false };
            state.blocked = !state.outbound.ring.consumer_moved();
            if !state.blocked {
                sink.writable(link);
            }
            state.blocked
        });
        before - self.blocked.len()
    }
}
