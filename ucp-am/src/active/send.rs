//! The sending side of active messages.

use ucp_core::{Admission, Class, Id, Kind, Lane, MAX_EAGER, Op, Port};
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
    Header {
        /// Whether the receiver is to fetch the data before the handler runs.
        whole: bool,
    },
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
        let sent = lane.admission(Class::Active) == Admission::Eager
            && !label.1.offered
            && len <= port.short_limit()
            && fragment(port, lane.id(), Kind::Active, head.0, header, data).is_ok();
        if sent {
            self.has_spoken = true;
            lane.spend(Class::Active, len);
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
        let head = match *begun {
            Some(head) => head,
            None if lane.admission(Class::Active) != Admission::Eager => return Ok(Sent::Nothing),
            None => {
                let len = header.len().saturating_add(op.capacity());
                let is_eager = !manner.offered && len <= port.eager_limit();
                let offered = !is_eager || len > MAX_EAGER;
                let is_fetched = offered && !manner.offered && (is_eager || manner.whole);
                let data_len = if offered { 0 } else { op.capacity() };
                Head::new(Label(*id, Manner { offered, ..*manner }), header.len(), data_len)
                    .fetched(is_fetched)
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
            match begun.replace(head) {
                None if head.offered() => lane.spend_on_header(Class::Active, head.len()),
                None => lane.spend(Class::Active, head.len()),
                Some(_) => {}
            }
            op.advance(to + 1 - op.sent());
        }
        Ok(if head.offered() { Sent::Header { whole: head.is_fetched() } } else { Sent::All })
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
