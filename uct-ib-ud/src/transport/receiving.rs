//! Handling packets and acknowledgements.

use uct_api::{Payload, Sink};
use uct_ib::Mishap;
use uct_ib::ops::{Iface, LinkKey};
use uct_ib::verbs::Verbs;
use zerocopy::transmute;

use super::state::Early;
use super::wire::{HEADER, PacketHeader, content};
use super::{Link, Links, UdOps};
use crate::reliability::{Ack, AckDue, Arrival, Serial};

/// How many bytes of early packets a worker keeps. Further ones count as lost.
const MAX_KEPT: usize = 32 << 20;

impl<V: Verbs> UdOps<V> {
    #[inline]
    pub(crate) fn receive(
        &mut self,
        iface: &mut Iface<V>,
        links: &mut Links<V>,
        mut payload: Payload<'_>,
        sink: &mut dyn Sink,
    ) -> Result<(), Mishap> {
        let head: PacketHeader = transmute!(payload.take::<HEADER>().ok_or(Mishap::Malformed)?);
        if head.content > content::ACK {
            return Err(Mishap::Malformed);
        }
        let link = links.receiver(LinkKey::from_bits(head.key.get())).ok_or(Mishap::Stray)?;
        let next = Serial(head.delivered.get());
        if head.content == content::ACK {
            let sack = payload.take().filter(|_| payload.is_empty()).ok_or(Mishap::Malformed)?;
            self.on_delivered(iface, link, next);
            link.state.sender.on_ack(
                &Ack { next, echo: Serial(head.stamp.get()), sack },
                iface.now().as_nanos(),
            );
            self.advance(iface, link);
            if head.ack_request != 0 {
                link.state.receiver.on_ack_request();
            }
        } else {
            self.on_packet(iface, link, &head, payload, sink);
            if self.on_delivered(iface, link, next) && link.is_alive() {
                self.advance(iface, link);
            }
        }
        match link.state.receiver.ack_due() {
            AckDue::No => {}
            AckDue::Later => self.ack_later(link, iface.now()),
            AckDue::Now => self.ack_now(link),
        }
        Ok(())
    }

    #[inline]
    fn on_packet(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V>,
        head: &PacketHeader,
        payload: Payload<'_>,
        sink: &mut dyn Sink,
    ) {
        match link.state.receiver.on_packet(head.transmission()) {
            Arrival::InOrder => {
                iface.deliver(link, head.frame(), payload, sink);
                while link.is_alive()
                    && let Some(early) = link.state.receiver.next_kept()
                {
                    self.kept -= early.cost();
                    iface.deliver(link, early.0, early.1.as_slice().into(), sink);
                }
            }
            Arrival::Early if self.kept < MAX_KEPT => {
                let early = Early(head.frame(), payload.to_vec());
                self.kept += early.cost();
                link.state.receiver.keep(head.transmission().number, early);
            }
            Arrival::Early | Arrival::Discard => {}
        }
    }

    /// The peer has all packets before `next`. Says whether that is news.
    #[inline]
    pub(crate) fn on_delivered(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V>,
        next: Serial,
    ) -> bool {
        let is_news = link.state.sender.on_delivered(next, |packet| packet.free(&mut iface.ud_qp));
        if is_news {
            self.touch(link);
            self.finish_waits(iface, link);
        }
        is_news
    }
}
