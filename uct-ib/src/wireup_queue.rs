//! Sending wireup datagrams.

use std::collections::VecDeque;

use smallvec::SmallVec;
use zerocopy::IntoBytes;

use crate::ops::{LinkKey, MAX_COPIED, Peer, UdQp};
use crate::verbs::Verbs;
use crate::wire::{Opcode, UdAddress, WireupHeader};

/// How many wireup datagrams may wait for room. Further ones are dropped, as the network might have done.
const MAX_WAITING: usize = 1 << 14;

/// Inline for disconnect requests and credit updates, which come by the thousand.
type Body = SmallVec<[u8; 16]>;

#[derive(Debug)]
pub(crate) struct WireupQueue<V: Verbs> {
    transport: u8,
    ours: UdAddress,
    waiting: VecDeque<(Peer<V>, WireupHeader, Body)>,
}

impl<V: Verbs> WireupQueue<V> {
    pub(crate) fn new(transport: u8, ours: UdAddress) -> Self {
        Self { transport, ours, waiting: VecDeque::new() }
    }

    pub(crate) fn send(
        &mut self,
        ud_qp: &mut UdQp<V>,
        (from, to): (LinkKey, &Peer<V>),
        opcode: Opcode,
        body: &[u8],
    ) {
        let header = WireupHeader::new(opcode, self.transport, self.ours, [from, to.key]);
        let posted = self.waiting.is_empty() && post(ud_qp, to, &header, body);
        if !posted && self.waiting.len() < MAX_WAITING {
            self.waiting.push_back((to.clone(), header, body.into()));
        }
    }

    #[inline]
    pub(crate) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// Sends those that there is room for now.
    pub(crate) fn catch_up(&mut self, ud_qp: &mut UdQp<V>) {
        while self.waiting.front().is_some_and(|(to, header, body)| post(ud_qp, to, header, body)) {
            self.waiting.pop_front();
        }
        if self.waiting.is_empty() {
            self.waiting = VecDeque::new();
        }
    }
}

/// Posts a wireup datagram. Returns false if the send queue is full.
fn post<V: Verbs>(ud_qp: &mut UdQp<V>, to: &Peer<V>, header: &WireupHeader, body: &[u8]) -> bool {
    if ud_qp.room() == 0 {
        return false;
    }
    if size_of::<WireupHeader>() + body.len() <= MAX_COPIED {
        // SAFETY: there is room, and all of it is copied.
        unsafe { ud_qp.stage(header.as_bytes(), body, None) };
        ud_qp.post(to, None, true);
    // With no buffer it is dropped: stopped peers may hold them all, and others must not wait behind it.
    } else if ud_qp.has_buffer()
        && let Some((buffer, len)) = ud_qp.fill_buffer(body.len(), |slot| slot.put(body))
    {
        // SAFETY: there is room, and the buffer is not reused until the posting is over.
        let posting = unsafe { ud_qp.stage(header.as_bytes(), &[], Some(buffer.segment(len))) };
        ud_qp.post(to, None, true);
        ud_qp.give_back(buffer, posting);
    }
    true
}
