//! The sending side of active messages.

use ucp_core::{
    Admission, Announcement, Core, Endpoint, Lane, MAX_EAGER, Mode, Op, OpState, ProtocolId,
    Started, Transports,
};
use uct_api::{Busy, Header};

use super::{ActiveMessages, AmFlags, AmHeader, MAX_HEADER, kind};

/// The state of a queued send.
struct Outgoing {
    id: u16,
    flags: AmFlags,
    /// The user's header, until it has gone.
    header: Vec<u8>,
    /// Set once the first fragment has gone.
    head: Option<AmHeader>,
}

impl OpState for Outgoing {
    const PROTOCOL: ProtocolId = ActiveMessages::ID;
}

impl ActiveMessages {
    /// Sends a message at once if it fits one of the transport's, and the [direct](Endpoint::is_direct)
    /// endpoint has credit and room.
    #[inline(always)]
    pub fn send_short(
        &mut self,
        endpoint: &mut Endpoint,
        interfaces: &mut Transports,
        (id, flags, header): (u16, AmFlags, &[u8]),
        data: &[u8],
    ) -> bool {
        let first = Header::new(kind::FIRST, AmHeader::new(id, flags, header.len(), data.len()).0);
        self.has_sent = true;
        !flags.rndv
            && header.len() <= MAX_HEADER
            && endpoint.spend_now(interfaces, first, (header, data), 0)
    }

    /// Makes `op` an active message, to be [submitted](Core::submit). The header, of at most [`MAX_HEADER`]
    /// bytes, is copied.
    pub fn prepare_send(&mut self, op: &mut Op, (id, flags, header): (u16, AmFlags, &[u8])) {
        let mut copy = self.buffers.take(header.len());
        copy.extend_from_slice(header);
        op.set_state(Outgoing { id, flags, header: copy, head: None });
    }

    /// The state with which an op of no bytes is submitted as an active message that has only a header.
    pub fn notification(id: u16, header: &[u8]) -> impl OpState + use<> {
        Outgoing { id, flags: AmFlags::default(), header: header.to_vec(), head: None }
    }

    pub(super) fn start_send(
        &mut self,
        core: &mut Core,
        lane: &mut Lane<'_>,
        mut op: Op,
    ) -> Started {
        let Some(endpoint) = core.endpoints.live(lane.ep) else { return Started::NoRoom(op) };
        if !op.has_begun() && endpoint.admission(Self::ID) != Admission::Eager {
            return Started::Waiting(op);
        }
        let Some(mut outgoing) = op.take_state::<Outgoing>() else { return Started::NoRoom(op) };
        let sent = outgoing.send(endpoint, lane, &mut op);
        if sent.is_ok() {
            self.buffers.give(std::mem::take(&mut outgoing.header));
        }
        op.set_state(outgoing);
        match sent {
            Ok(head) if head.is_rndv() => {
                let mode = if head.is_fetched() { Mode::Deferred } else { Mode::OnMatch };
                let header = Header::new(kind::RTS, 0);
                Started::Announce(
                    op,
                    Announcement { header, mode, is_sync: false, is_tagged: false },
                )
            }
            Ok(_) => {
                core.requests.succeed(op);
                Started::Yes
            }
            Err(Busy) => Started::NoRoom(op),
        }
    }
}

impl Outgoing {
    /// Sends the rest of the header and of eager data. The op counts the bytes of both.
    fn send(
        &mut self,
        endpoint: &mut Endpoint,
        lane: &mut Lane<'_>,
        op: &mut Op,
    ) -> Result<AmHeader, Busy> {
        let head = self.head.unwrap_or_else(|| {
            let len = self.header.len().saturating_add(op.capacity());
            let is_eager = !self.flags.rndv && len <= lane.interface().eager_limit();
            let rndv = !is_eager || len > MAX_EAGER;
            let is_fetched = rndv && !self.flags.rndv && (is_eager || self.flags.eager);
            let data_len = if rndv { 0 } else { op.capacity() };
            AmHeader::new(self.id, AmFlags { rndv, ..self.flags }, self.header.len(), data_len)
                .fetched(is_fetched)
        });
        while !op.has_begun() || op.sent() < head.len() {
            let (from, split) = (op.sent(), head.header_len());
            let to = head.len().min(from + lane.max_message());
            let front = &self.header[from.min(split)..to.min(split)];
            let back =
                op.bytes_from(from.saturating_sub(split)).take_up_to(to - from - front.len());
            let kind = if op.has_begun() { kind::MORE } else { kind::FIRST };
            lane.send_gathered(Header::new(kind, head.0), front, back)?;
            match self.head.replace(head) {
                None if head.is_rndv() => endpoint.spend_on_header(ActiveMessages::ID, head.len()),
                None => endpoint.spend(ActiveMessages::ID, head.len()),
                Some(_) => {}
            }
            op.advance(to - from);
        }
        Ok(head)
    }
}
