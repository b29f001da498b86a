//! Short synchronous sends. Their bytes go with the announcement, so they only wait for the ATS.

use ucp_core::{Announcement, Core, Endpoint, Id, Mode, Op, Transports};
use uct_api::{EndpointId, Flow, Header};

use crate::Rendezvous;
use crate::outbound::Ending;

impl Rendezvous {
    /// Sends `data` [inline](Mode::Inline) if it fits one of the transport's messages, and the
    /// [direct](Endpoint::is_direct) endpoint has credit and room. Its op must then be [kept](Self::keep_inline).
    #[inline(always)]
    pub fn send_inline(
        &mut self,
        endpoint: &mut Endpoint,
        interfaces: &mut Transports,
        header: Header,
        data: &[u8],
    ) -> bool {
        let Some(transfers) = self.endpoints.get(endpoint.id()) else { return false };
        let id = transfers.sends.next_id().to_wire().to_le_bytes();
        let parts =
            if Mode::id_leads(id.len() + data.len()) { (&id[..], data) } else { (data, &id[..]) };
        endpoint.spend_now(interfaces, header, parts, id.len())
    }

    /// Has the op of the send that has just gone wait for its ATS.
    #[inline(never)]
    pub fn keep_inline(&mut self, endpoint: &Endpoint, header: Header, mut op: Op) {
        op.bind(endpoint);
        let how = Announcement { header, mode: Mode::Inline, is_sync: true, is_tagged: true };
        self.endpoints.get_or_default(endpoint.id()).keep(op, how, None);
    }

    /// Handles an ATS. It may cross the last bytes of a push, so a stale id is no error.
    #[inline(always)]
    pub(crate) fn on_ats(&mut self, core: &mut Core, ep: EndpointId, id: Id) -> Flow {
        self.finish_inline(core, ep, id).unwrap_or_else(|| {
            self.on_answer(core, ep, id, Ending::Delivered);
            Flow::Continue
        })
    }

    /// Such a send has nothing to undo. After the last, looking for another message would only cost a miss.
    #[inline(always)]
    fn finish_inline(&mut self, core: &mut Core, ep: EndpointId, id: Id) -> Option<Flow> {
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
