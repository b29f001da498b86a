//! The sending side of active messages.

use ucp_core::{Admission, Id, Kind, Lane, Op, Port};
use uct_api::{Busy, LinkId};

use super::{Actives, Head, Label, Manner};

#[derive(Debug)]
pub(super) struct Outgoing {
    label: Label,
    header: Vec<u8>,
    /// Set once the first fragment has gone.
    head: Option<Head>,
}

/// How far [`Actives::send`] came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    /// The whole message has gone.
    All,
    /// The header has gone. The data must be offered next, as [`Kind::ActiveOffer`].
    Header,
    /// Nothing has: the lane waits for credit.
    Nothing,
}

impl Actives {
    /// Sends a message at once if it fits one of the transport's, and the direct `lane` has credit.
    #[inline(always)]
    pub fn try_send(
        &mut self,
        lane: &mut Lane,
        port: &mut Port,
        (label, header): (Label, &[u8]),
        data: &[u8],
    ) -> bool {
        let (head, len) = (Head::new(label, header.len(), data.len()), header.len() + data.len());
        let sent = lane.admission() == Admission::Eager
            && !label.1.offered
            && len <= port.attributes.max_message.min(port.eager_limit)
            && fragment(port, lane.id(), Kind::Active, head.0, header, data).is_ok();
        if sent {
            self.has_spoken = true;
            lane.spend(len);
        }
        sent
    }

    /// Keeps the label and a copy of the header for `op`, until it is [forgotten](Self::forget). The
    /// header is at most [`MAX_HEADER`](crate::MAX_HEADER) long.
    pub fn attach(&mut self, link: LinkId, op: &mut Op, label: Label, header: &[u8]) {
        let mut copy = self.buffers.take(header.len());
        copy.extend_from_slice(header);
        let outgoing = Outgoing { label, header: copy, head: None };
        op.set_tag(self.outgoing.get_or_default(link).insert(outgoing).to_wire());
    }

    /// Undoes [`attach`](Self::attach) for the op with this tag, once it has left its lane's queue.
    pub fn forget(&mut self, link: LinkId, tag: u64) {
        let table = self.outgoing.get_mut(link);
        if let Some(outgoing) = table.and_then(|table| table.remove(Id::from_wire(tag))) {
            self.buffers.give(outgoing.header);
        }
    }

    /// Sends the rest of the message at the front of a lane. After [`Busy`], call it again.
    ///
    /// The op's count of bytes sent is one too high, so that an empty first fragment shows too.
    pub fn send(&mut self, lane: &mut Lane, port: &mut Port, op: &mut Op) -> Result<Sent, Busy> {
        let outgoing = self.outgoing.get_or_default(lane.id()).get_mut(Id::from_wire(op.tag()));
        let Outgoing { label: Label(id, manner), header, head: begun } =
            outgoing.expect("the op was attached");
        let short =
            !manner.offered && header.len().saturating_add(op.capacity()) <= port.eager_limit;
        let head = match (*begun, lane.admission()) {
            (Some(head), _) => head,
            (None, Admission::Wait) if short => return Ok(Sent::Nothing),
            (None, admission) => {
                let offered = !short || admission == Admission::Offer;
                let data_len = if offered { 0 } else { op.capacity() };
                Head::new(Label(*id, Manner { offered, ..*manner }), header.len(), data_len)
            }
        };
        while op.sent() <= head.len() {
            let from = op.sent().saturating_sub(1);
            let to = head.len().min(from + port.attributes.max_message);
            let split = head.header_len();
            let front = &header[from.min(split)..to.min(split)];
            let back = &op.data()[from.saturating_sub(split)..to.saturating_sub(split)];
            let kind = if begun.is_none() { Kind::Active } else { Kind::ActiveMore };
            fragment(port, lane.id(), kind, head.0, front, back)?;
            if begun.replace(head).is_none() && !head.offered() {
                lane.spend(head.len());
            }
            op.advance(to + 1 - op.sent());
        }
        Ok(if head.offered() { Sent::Header } else { Sent::All })
    }
}

#[inline(always)]
fn fragment(
    port: &mut Port,
    link: LinkId,
    kind: Kind,
    word: u64,
    front: &[u8],
    back: &[u8],
) -> Result<(), Busy> {
    if front.is_empty() {
        return port.transport.send(link, kind.header(word), back);
    }
    port.transport.send_with(link, kind.header(word), front.len() + back.len(), &mut |slot| {
        slot.put(front);
        slot.put(back);
    })
}
