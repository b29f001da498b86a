//! Zero-copy sends on reliable QPs.
//!
//! Each packet is a WR of two SGEs: its header, and a part of one piece of the source. A send that runs out of credit
//! or room waits in its link, and the link takes nothing else until all is posted.

use uct_api::{BufferDesc, Busy, Header, LinkId, Refusal, Token};

use super::IbTransport;
use crate::link::Link;
use crate::ops::{Transfer, TransportOps};
use crate::verbs::{Access, Verbs};
use crate::wire::RECORD;

/// Shorter pieces are copied faster than each is registered, or else than each gets a packet.
const SHORTEST_TO_REGISTER: usize = 32 << 10;
const SHORTEST_REGISTERED: usize = 4 << 10;

/// What is left to post of a zero-copy send.
#[derive(Debug)]
pub(crate) struct Zcopy {
    header: Header,
    rest: BufferDesc,
    pub(super) token: Token,
}

impl<V: Verbs, C: TransportOps<V>> IbTransport<V, C> {
    /// # Safety
    /// As [`Transport::send_zcopy`](uct_api::Transport::send_zcopy).
    pub(super) unsafe fn start_zcopy(
        &mut self,
        id: LinkId,
        header: Header,
        source: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        let shortest = if source.registrations().is_some() {
            SHORTEST_REGISTERED
        } else {
            SHORTEST_TO_REGISTER
        };
        if self.ops.attributes(&self.iface).zcopy_from.is_none()
            || source.mean_piece_len() < shortest.min(source.len())
        {
            return Err(Refusal::Unsupported);
        }
        self.push_held(id)?;
        // SAFETY: the caller's promise. The cache keeps the registration for the packets.
        unsafe { self.iface.device().pin_buffer(source, Access::empty()) }
            .map_err(|_| Refusal::Unsupported)?;
        let link = self.links.open(id).ok_or(Busy)?;
        link.held.get_or_insert_default().zcopy = Some(Zcopy { header, rest: source, token });
        let _ = self.push_held(id);
        Ok(())
    }
}

impl Zcopy {
    /// Posts the rest. After [`Busy`], the link's next [`Writable`](crate::iface::Event::Writable) event does.
    pub(super) fn post<V: Verbs, C: TransportOps<V>>(
        &mut self,
        (ops, iface): (&mut C, &mut crate::iface::Iface<V>),
        link: &mut Link<V, C::State>,
        max_packet: usize,
    ) -> Result<(), Busy> {
        while !self.rest.is_empty() {
            let len = self.rest.first_piece().len().min(max_packet - RECORD);
            ops.check_credit(iface, link)?;
            // SAFETY: the promise made to `start_zcopy`. The token completes with the last WR, or once the link has stopped.
            unsafe {
                ops.transfer(iface, link, Transfer::Packet(self.header, len), self.rest, self.token)
            }
            .map_err(|_| Busy)?;
            self.rest.take_up_to(len);
        }
        Ok(())
    }
}
