//! Short synchronous sends. Their bytes go with the announcement, so they only wait for the ATS.

use ucp_core::{Announcement, Core, Endpoint, Id, Mode, Op, Transports};
use uct_api::{EndpointId, Flow, Header, LinkId};

use crate::Rendezvous;

impl Rendezvous {
    /// Sends `data` [inline](Mode::Inline) if it fits one of the transport's messages, and the
    /// [direct](Endpoint::is_direct) endpoint has credit and room. Only then does `start` make its op.
    #[inline(always)]
    pub fn send_inline<T>(
        &mut self,
        endpoint: &mut Endpoint,
        interfaces: &mut Transports,
        (header, data): (Header, &[u8]),
        start: impl FnOnce() -> (T, Op),
    ) -> Option<T> {
        let transfers = self.endpoints.get_mut(endpoint.id())?;
        let id = transfers.sends.next_id().to_wire().to_le_bytes();
        if !endpoint.spend_now(interfaces, header, (&id, data), id.len()) {
            return None;
        }
        let (handle, mut op) = start();
        op.bind(endpoint);
        transfers.keep(
            op,
            Announcement { header, mode: Mode::Inline, is_sync: true, is_tagged: true },
            None,
        );
        Some(handle)
    }

    /// Handles a lone [ATS](ucp_core::Answer::ATS) for an inline send, or else does nothing.
    #[inline(always)]
    pub fn on_inline_ats(&mut self, core: &mut Core, link: LinkId, word: u64) -> Option<Flow> {
        let ep = core.endpoints.live_owner(link)?.id();
        self.finish_inline(core, ep, Id::from_wire(word))
    }

    /// Such a send has nothing to undo. After the last, looking for another message would only cost a miss.
    #[inline(always)]
    pub(crate) fn finish_inline(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        id: Id,
    ) -> Option<Flow> {
        let sends = &mut self.endpoints.get_mut(ep)?.sends;
        sends.get(id).filter(|send| send.how.mode == Mode::Inline)?;
        core.requests.succeed(sends.remove(id)?.op);
        if !sends.is_empty() {
            return Some(Flow::Continue);
        }
        // A close may wait for it.
        core.endpoints.nudge(ep);
        Some(Flow::Pause)
    }
}
