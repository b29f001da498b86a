//! Reading from a stream.

use ucp_core::{Core, Envelope, Handle, Op, Place};
use uct_api::{Error, LinkId, Payload, WorkerId};

use super::Streams;
use super::arrival::Intake;
use super::inflow::{Inflow, Item, Origin};

/// When a read of a stream is over. The stream's end makes either return with fewer bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fill {
    /// As soon as it has any bytes.
    Some,
    /// Once its buffer is full.
    All,
}

impl Streams {
    /// Completes a read from the oldest chunk if that has more than the read takes, or else hands it
    /// back.
    #[inline(always)]
    pub fn read_at_once(&mut self, core: &mut Core, peer: WorkerId, mut op: Op) -> Result<(), Op> {
        let front = self.inflows.get_mut(&peer).and_then(|inflow| inflow.items.front_mut());
        let Some(Item::Bytes { origin: Origin::Link(_), bytes, start }) = front else {
            return Err(op);
        };
        let Some(unread) = bytes.get(*start..).filter(|unread| unread.len() > op.capacity()) else {
            return Err(op);
        };
        op.fill_anew(unread.into());
        let len = op.filled().len();
        *start += len;
        self.number(&mut op);
        op.set_envelope(Envelope::new(0, len, peer));
        core.requests.succeed_unwatched(op);
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self, read: &mut Op) {
        read.set_sequence(self.next_read);
        self.next_read += read.capacity() as u64;
    }

    /// Starts a read, or a [`Work::Watch`](ucp_core::Work::Watch) that is over once a read would not wait. `gone` is why no
    /// link leads to the peer any more, if none does.
    #[inline]
    pub fn read(
        &mut self,
        core: &mut Core,
        peer: WorkerId,
        mut op: Op,
        fill: Fill,
        gone: Option<Error>,
    ) {
        let needed = if fill == Fill::All { op.capacity() } else { op.capacity().min(1) };
        op.set_tag(needed as u64);
        self.number(&mut op);
        op.set_place(Place::Reading(peer));
        let inflow = self.inflows.entry(peer).or_default();
        inflow.reads.push_back(op);
        if needed == 0 || !inflow.items.is_empty() {
            inflow.serve(core, &mut self.buffers, peer);
        }
        if let Some(error) = gone {
            self.end_inflow(core, peer, error, true);
        }
    }

    /// Copies what has come to `target`, which is not empty, and says how much: zero at the stream's
    /// end. `None` means that a read would wait, unless the peer is gone.
    pub fn try_read(
        &mut self,
        core: &mut Core,
        peer: WorkerId,
        target: &mut [u8],
    ) -> Option<Result<usize, Error>> {
        let (inflow, mut len) = (self.inflows.get_mut(&peer)?, 0);
        inflow.consume(core, &mut self.buffers, |bytes| {
            let copied = Payload::from(bytes).copy_to_slice(&mut target[len..]);
            len += copied;
            copied
        });
        let result =
            if len > 0 { Some(Ok(len)) } else { inflow.take_end().map(|end| end.map(|()| 0)) };
        if inflow.is_spent() {
            self.inflows.remove(&peer);
        }
        result
    }

    /// The peers from which bytes have come that no read has taken.
    pub fn readable(&self) -> impl Iterator<Item = WorkerId> {
        self.inflows.iter().filter(|(_, inflow)| inflow.unread(1) > 0).map(|(&peer, _)| peer)
    }

    /// The peers whose streams have reads that wait, and how many.
    pub fn awaited(&self) -> impl Iterator<Item = (WorkerId, usize)> {
        let reads = self.inflows.iter().map(|(&peer, inflow)| (peer, inflow.reads.len()));
        reads.filter(|&(_, count)| count > 0)
    }

    /// How many bytes a read would get without waiting, up to `most`.
    pub fn unread(&self, peer: WorkerId, most: usize) -> usize {
        self.inflows.get(&peer).map_or(0, |inflow| inflow.unread(most))
    }

    /// How many of those bytes come from the first write among them, or from one fragment of it.
    pub fn first_piece(&self, peer: WorkerId) -> usize {
        self.inflows
            .get(&peer)
            .map_or(0, |inflow| inflow.marks.first_piece(inflow.unread(usize::MAX)))
    }

    /// Fails the reads that wait for `peer`. The bytes that they hold go back to the stream.
    pub fn fail_reads(&mut self, core: &mut Core, peer: WorkerId, error: Error) {
        let Some(inflow) = self.inflows.get_mut(&peer) else { return };
        while let Some(op) = inflow.reads.pop_front() {
            inflow.put_back(op.sequence(), op.filled().to_vec());
            core.requests.fail(op, error);
        }
    }

    /// Withdraws a read. The bytes that it holds go back to the front of the stream.
    pub fn withdraw_read(
        &mut self,
        core: &mut Core,
        peer: WorkerId,
        handle: &Handle,
    ) -> Option<Op> {
        let inflow = self.inflows.get_mut(&peer)?;
        let op = inflow.reads.remove(inflow.reads.iter().position(|op| op.is(handle))?)?;
        self.give_back(core, peer, op.sequence(), op.filled().to_vec());
        Some(op)
    }

    /// Returns the bytes of the read with this [sequence](Op::sequence) to the stream.
    pub fn give_back(&mut self, core: &mut Core, peer: WorkerId, sequence: u64, bytes: Vec<u8>) {
        let inflow = self.inflows.entry(peer).or_default();
        // A read that waits for more holds later bytes, so it has to start again.
        if let Some(next) = inflow.reads.front_mut().filter(|_| !bytes.is_empty()) {
            let (its_sequence, its_bytes) = (next.sequence(), next.filled().to_vec());
            next.fill_anew([][..].into());
            next.set_sequence(inflow.seams.own_sequence(its_sequence));
            inflow.put_back(its_sequence, its_bytes);
        }
        inflow.put_back(sequence, bytes);
        inflow.serve(core, &mut self.buffers, peer);
    }

    /// Has the next read fail, in place of bytes that could not be given back.
    pub fn break_off(&mut self, core: &mut Core, peer: WorkerId, error: Error) {
        let inflow = self.inflows.entry(peer).or_default();
        inflow.items.push_front(Item::End(Err(error)));
        inflow.serve(core, &mut self.buffers, peer);
    }

    /// Drops what has come and will come on a link, because nobody can read it any more.
    pub fn abandon(&mut self, core: &mut Core, (link, peer): (LinkId, WorkerId), error: Error) {
        if core.lanes.live(link).is_some() && *self.intakes.get_or_default(link) == Intake::Kept {
            *self.intakes.get_or_default(link) = Intake::Dropped;
        }
        self.inflows.remove(&peer).into_iter().for_each(|inflow| self.discard(core, inflow, error));
    }

    /// The same for every link.
    pub fn close(&mut self, core: &mut Core, error: Error) {
        self.closed = true;
        std::mem::take(&mut self.inflows)
            .into_values()
            .for_each(|inflow| self.discard(core, inflow, error));
    }

    fn discard(&mut self, core: &mut Core, mut inflow: Inflow, error: Error) {
        inflow.reads.drain(..).for_each(|op| core.requests.fail(op, error));
        inflow.items.retain(|item| matches!(item, Item::Bytes { .. }));
        inflow.consume(core, &mut self.buffers, <[u8]>::len);
    }
}
