//! Staging and posting datagrams, and the ledger of their buffers.

use smallvec::SmallVec;
use uct_api::{Error, LinkId, Slot};

use super::{CHAIN, MAX_COPIED, Posting, SENDS, UdQp};
use crate::ops::{Buffer, Peer};
use crate::request_id::Queue;
use crate::verbs::Operation;
use crate::verbs::{Segment, SendRequest, Status, Target, Verbs};

/// At least one in so many sends is signalled.
const SIGNAL_EVERY: u64 = 32;

impl<V: Verbs> UdQp<V> {
    /// How many more datagrams can be staged.
    #[inline]
    pub fn room(&self) -> usize {
        let free = if self.broken { 0 } else { SENDS - (self.posted - self.retired) as usize };
        free.min(CHAIN) - self.staged.len()
    }

    /// Adds a datagram to the chain that [`post`](Self::post) sends: a copy of `head` and `tail`, of up
    /// to [`MAX_COPIED`] bytes together and not empty, and then `body`.
    ///
    /// # Safety
    /// There must be [room](Self::room), and `body` must stay registered and unchanged until the
    /// posting [is over](Self::is_over).
    #[inline(always)]
    pub unsafe fn stage(&mut self, head: &[u8], tail: &[u8], body: Option<Segment>) -> Posting {
        let number = self.posted + self.staged.len() as u64 + 1;
        let mut copy = self.copies.piece(number as usize % SENDS, MAX_COPIED);
        let len = copy.fill(
            0,
            MAX_COPIED,
            #[inline(always)]
            |slot| {
                slot.put(head);
                slot.put(tail);
            },
        );
        self.staged.push([copy.segment(len), body.unwrap_or_default()]);
        Posting(number)
    }

    /// Sends what was staged. A failure of the device is blamed on `owner`. With `awaited`, a completion
    /// will tell when the chain is over; without, that may take until more is sent.
    #[inline]
    pub fn post(&mut self, to: &Peer<V>, owner: Option<LinkId>, awaited: bool) {
        let (first, last) = (self.posted + 1, self.posted + self.staged.len() as u64);
        let Some(qp) = self.qp.as_mut().filter(|_| first <= last) else { return };
        // The last few buffers must not all wait for a completion that nothing will cause.
        let signal = awaited || last - self.signalled >= SIGNAL_EVERY || self.pool.free() < 4;
        // SAFETY: a copy is not reused before its send is over, and `stage` demands the same of a body.
        // AHs are swept only while the queue is empty.
        let refusal = unsafe {
            if let [lone] = &self.staged[..] {
                self.owners[first as usize % SENDS] = owner;
                self.device
                    .verbs()
                    .post_send(qp, &[datagram(to, (first, lone), signal, self.inline)])
            } else {
                let mut requests = SmallVec::<[_; CHAIN]>::new();
                for (number, segments) in (first..).zip(&self.staged) {
                    self.owners[number as usize % SENDS] = owner;
                    let signalled = signal && number == last;
                    requests.push(datagram(to, (number, segments), signalled, self.inline));
                }
                self.device.verbs().post_send(qp, &requests)
            }
        }
        .err();
        self.broken |= refusal.is_some();
        self.refusals = refusal.map(|error| (self.refusals.map_or(1, |last| last.0 + 1), error));
        self.staged.clear();
        self.posted = last;
        if signal {
            self.signalled = last;
        }
    }

    /// Whether the device is done with that datagram's memory.
    #[inline]
    pub fn is_over(&self, posting: Posting) -> bool {
        posting.0 <= self.retired
    }

    /// Whether no completion is to come.
    pub(crate) fn is_settled(&self) -> bool {
        self.broken || self.retired >= self.signalled
    }

    /// Whether the send queue is empty.
    pub(crate) fn is_idle(&self) -> bool {
        self.retired == self.posted
    }

    /// Handles a send's completion. If it has failed, other than by a flush, it returns the link to blame.
    pub(crate) fn on_sent(&mut self, number: u64, status: Status) -> Option<(LinkId, Error)> {
        if number <= self.retired || number > self.posted {
            return None;
        }
        self.retire(number);
        let error = status.result().err()?;
        if !std::mem::replace(&mut self.broken, true) {
            ucs_log::warn!("a datagram could not be sent, so its queue pair is reset: {error}");
        }
        let owner = self.owners[number as usize % SENDS].filter(|_| status != Status::FLUSHED);
        owner.map(|owner| (owner, error))
    }

    pub(super) fn retire(&mut self, number: u64) {
        self.retired = number;
        while self.in_use.front().is_some_and(|(posting, _)| posting.0 <= number)
            && let Some((_, buffer)) = self.in_use.pop_front()
        {
            self.pool.give(buffer);
        }
    }

    /// Whether a buffer is free.
    #[inline]
    pub fn has_buffer(&mut self) -> bool {
        self.pool.has_room(&self.device, 1)
    }

    /// Whether the buffers that are left should go to links which have few.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.pool.is_crowded()
    }

    /// Takes a buffer if [there is one](Self::has_buffer), and has `fill` write up to `capacity` bytes,
    /// no more than a datagram has. Returns it with their number.
    #[inline]
    pub fn fill_buffer(
        &mut self,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> Option<(Buffer, usize)> {
        let mut buffer = self.pool.take()?;
        let len = buffer.fill(0, capacity, fill);
        Some((buffer, len))
    }

    /// Gives a buffer back, for use once its last posting is over.
    #[inline]
    pub fn give_back(&mut self, buffer: Buffer, last: Posting) {
        if self.is_over(last) {
            self.pool.give(buffer);
        } else {
            self.in_use.push_back((last, buffer));
        }
    }
}

#[inline(always)]
fn datagram<'a, V: Verbs>(
    to: &'a Peer<V>,
    (number, segments): (u64, &'a [Segment; 2]),
    signalled: bool,
    max_inline: usize,
) -> SendRequest<'a, V::Ah> {
    let copied_whole = segments[1].len == 0;
    SendRequest {
        id: Queue::DatagramSend.id(number),
        operation: Operation::Send,
        target: Target::Datagram(to.ah(), to.qp),
        segments: if copied_whole { &segments[..1] } else { segments },
        signalled,
        inline: copied_whole && segments[0].len as usize <= max_inline,
        fenced: false,
    }
}
