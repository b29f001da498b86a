//! Sending at once, with no request and no queue.

use uct_api::{Header, Writer};

use crate::{Control, Endpoint, Transports};

/// The writer of an endpoint's ordered lane.
#[derive(Debug)]
pub(crate) struct LaneWriter(Writer);

impl LaneWriter {
    #[inline(always)]
    fn write(&mut self, header: Header, front: &[u8], back: &[u8]) -> bool {
        // SAFETY: the promise made to `take_writer`.
        let writer = unsafe { self.0.get() };
        if front.is_empty() {
            writer.write(header, back)
        } else {
            writer.write_both(header, front, back)
        }
    }
}

impl Endpoint {
    /// Keeps the [`Writer`] of its ordered lane, if that has one and all that it takes is eager.
    ///
    /// # Safety
    /// Call [`drop_writer`](crate::Endpoints::drop_writer) before the lane is aborted or its transport goes. Until then, only
    /// whoever has the interfaces mutably, or is called by their transport, may use the endpoint.
    pub unsafe fn take_writer(&mut self, interfaces: &mut Transports) {
        let lane = self.lane(interfaces).filter(|lane| {
            !lane.is_multipath() && lane.interface().short_limit() == lane.max_message()
        });
        self.writer = lane
            .and_then(|mut lane| {
                lane.link().and_then(|(interface, link)| interface.transport.writer(link))
            })
            .map(LaneWriter);
    }

    /// Sends `front` and `back` as one eager message, if they fit one and the ordered lane is known to have room.
    /// The endpoint must be [direct](Self::is_direct).
    #[inline(always)]
    pub fn send_now(
        &mut self,
        interfaces: &mut Transports,
        header: Header,
        front: &[u8],
        back: &[u8],
    ) -> bool {
        match &mut self.writer {
            Some(writer) => writer.write(header, front, back),
            None => {
                uct_api::rare();
                self.send_on_lane(interfaces, header, front, back)
            }
        }
    }

    #[inline(never)]
    fn send_on_lane(
        &mut self,
        interfaces: &mut Transports,
        header: Header,
        front: &[u8],
        back: &[u8],
    ) -> bool {
        let len = front.len() + back.len();
        self.lane(interfaces).is_some_and(|mut lane| {
            len <= lane.interface().short_limit() && lane.send_both(header, front, back).is_ok()
        })
    }

    /// Sends a reply through the writer, unless others wait before it.
    #[inline(always)]
    pub(crate) fn reply_now(&mut self, reply: &Control) -> bool {
        self.is_direct
            && self.queues.as_ref().is_none_or(|queues| queues.replies.is_empty())
            && self
                .writer
                .as_mut()
                .is_some_and(|writer| writer.write(reply.header, &[], reply.payload()))
    }
}
