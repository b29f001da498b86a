//! Handling packets and acknowledgements.

use uct_api::{Payload, Sink};
use uct_ib::Mishap;
use uct_ib::carrier::{Hub, LinkKey};
use uct_ib::verbs::Verbs;
use zerocopy::transmute;

use super::state::Early;
use super::wire::{FRONT, Front, content};
use super::{Datagrams, Link, Links};
use crate::reliability::{Ack, AckDue, Arrival, Serial};

/// How many bytes of early packets a worker keeps. Further ones count as lost.
const MAX_KEPT: usize = 32 << 20;

impl<V: Verbs> Datagrams<V> {
    #[inline]
    pub(crate) fn receive(
        &mut self,
        hub: &mut Hub<V>,
        links: &mut Links<V>,
        mut payload: Payload<'_>,
        sink: &mut dyn Sink,
    ) -> Result<(), Mishap> {
        let front: Front = transmute!(payload.take::<FRONT>().ok_or(Mishap::Malformed)?);
        if front.content > content::ACK {
            return Err(Mishap::Malformed);
        }
        let link = links.receiver(LinkKey::from_bits(front.key.get())).ok_or(Mishap::Stray)?;
        let next = Serial(front.delivered.get());
        if front.content == content::ACK {
            let sack = payload.take().filter(|_| payload.is_empty()).ok_or(Mishap::Malformed)?;
            self.on_delivered(hub, link, next);
            link.state
                .sender
                .on_ack(&Ack { next, echo: Serial(front.stamp.get()), sack }, hub.now().as_nanos());
            self.advance(hub, link);
            if front.ack_request != 0 {
                link.state.receiver.on_ack_request();
            }
        } else {
            self.on_packet(hub, link, &front, payload, sink);
            if self.on_delivered(hub, link, next) && link.is_alive() {
                self.advance(hub, link);
            }
        }
        match link.state.receiver.ack_due() {
            AckDue::No => {}
            AckDue::Later => self.answer_later(link, hub.now()),
            AckDue::Now => self.answer_soon(link),
        }
        Ok(())
    }

    #[inline]
    fn on_packet(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V>,
        front: &Front,
        payload: Payload<'_>,
        sink: &mut dyn Sink,
    ) {
        match link.state.receiver.on_packet(front.transmission()) {
            Arrival::InOrder => {
                hub.deliver(link, front.frame(), payload, sink);
                while link.is_alive()
                    && let Some(early) = link.state.receiver.next_kept()
                {
                    self.kept -= early.cost();
                    hub.deliver(link, early.0, early.1.as_slice().into(), sink);
                }
            }
            Arrival::Early if self.kept < MAX_KEPT => {
                let early = Early(front.frame(), payload.to_vec());
                self.kept += early.cost();
                link.state.receiver.keep(front.transmission().number, early);
            }
            Arrival::Early | Arrival::Discard => {}
        }
    }

    /// The peer has all packets before `next`. Says whether that is news.
    #[inline]
    pub(crate) fn on_delivered(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V>,
        next: Serial,
    ) -> bool {
        let is_news = link.state.sender.on_delivered(next, |packet| packet.free(&mut hub.channel));
        if is_news {
            self.touch(link);
            self.finish_waits(hub, link);
        }
        is_news
    }
}
