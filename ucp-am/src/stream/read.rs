//! Reading from a stream.

use ucp_core::{Core, Envelope, Handle, Op};
use uct_api::ErrorKind;
use uct_api::{EndpointId, Error, PairId, Payload};

use super::Streams;
use super::arrival::Intake;
use super::inflow::{Inflow, Item, Origin, Reading};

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
    ///
    /// # Errors
    /// The read, if it needs more.
    #[inline(always)]
    pub fn read_at_once(&mut self, core: &mut Core, pair: PairId, mut op: Op) -> Result<(), Op> {
        let front = self.inflows.get_mut(&pair).and_then(|inflow| inflow.items.front_mut());
        let Some(Item::Bytes { origin: Origin::Endpoint(_), bytes, start }) = front else {
            return Err(op);
        };
        let Some(unread) =
            bytes.get(*start..).filter(|unread| unread.len() > op.capacity() && !op.is_pipelined())
        else {
            return Err(op);
        };
        op.fill_anew(unread.into());
        let len = op.filled();
        *start += len;
        self.number(&mut op, Reading { pair, needed: 1 });
        op.set_envelope(Envelope::new(0, len, pair.peer));
        core.requests.succeed(op);
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self, read: &mut Op, state: Reading) {
        read.set_state(state);
        read.set_match(Self::ID, self.next_read);
        self.next_read += read.capacity() as u64;
    }

    /// Starts a read, or an op with no buffer that is over once a read would not wait. `gone` is why no more
    /// bytes can come, if none can.
    #[inline]
    pub fn read(
        &mut self,
        core: &mut Core,
        pair: PairId,
        mut op: Op,
        fill: Fill,
        gone: Option<Error>,
    ) {
        let needed = if fill == Fill::All { op.capacity() } else { op.capacity().min(1) };
        self.number(&mut op, Reading { pair, needed });
        let inflow = self.inflows.entry(pair).or_default();
        inflow.reads.push_back(op);
        if needed == 0 || !inflow.items.is_empty() {
            inflow.serve(core, &mut self.buffers, pair);
        }
        if let Some(error) = gone {
            self.end_pair(core, pair, error);
        }
    }

    /// Copies what has come to `target`, which is not empty, and says how much: zero at the stream's
    /// end. `None` means that a read would wait, unless the peer is gone.
    pub fn try_read(
        &mut self,
        core: &mut Core,
        pair: PairId,
        target: &mut [u8],
    ) -> Option<Result<usize, Error>> {
        let (inflow, mut len) = (self.inflows.get_mut(&pair)?, 0);
        inflow.consume(core, &mut self.buffers, |bytes| {
            let copied = Payload::from(bytes).copy_to_slice(&mut target[len..]);
            len += copied;
            copied
        });
        let result =
            if len > 0 { Some(Ok(len)) } else { inflow.take_end().map(|end| end.map(|()| 0)) };
        if inflow.is_spent() {
            self.inflows.remove(&pair);
        }
        result
    }

    /// The pairs for which bytes have come that no read has taken.
    pub fn readable(&self) -> impl Iterator<Item = PairId> {
        self.inflows.iter().filter(|(_, inflow)| inflow.unread(1) > 0).map(|(&pair, _)| pair)
    }

    /// The pairs whose streams have reads that wait, and how many.
    pub fn awaited(&self) -> impl Iterator<Item = (PairId, usize)> {
        let reads = self.inflows.iter().map(|(&pair, inflow)| (pair, inflow.reads.len()));
        reads.filter(|&(_, count)| count > 0)
    }

    /// How many bytes a read would get without waiting, up to `most`.
    pub fn unread(&self, pair: PairId, most: usize) -> usize {
        self.inflows.get(&pair).map_or(0, |inflow| inflow.unread(most))
    }

    /// How many of those bytes come from the first write among them, or from one fragment of it.
    pub fn first_piece(&self, pair: PairId) -> usize {
        self.inflows
            .get(&pair)
            .map_or(0, |inflow| inflow.marks.first_piece(inflow.unread(usize::MAX)))
    }

    /// Fails the reads that wait for `pair`. The bytes that they hold go back to the stream.
    pub fn fail_reads(&mut self, core: &mut Core, pair: PairId, error: Error) {
        let Some(inflow) = self.inflows.get_mut(&pair) else { return };
        while let Some(mut op) = inflow.reads.pop_front() {
            inflow.take_back(&mut op);
            core.requests.fail(op, error);
        }
    }

    /// Withdraws a read. The bytes that it holds go back to the front of the stream.
    pub(super) fn withdraw_read(
        &mut self,
        core: &mut Core,
        pair: PairId,
        handle: &Handle,
    ) -> Option<Op> {
        let inflow = self.inflows.get_mut(&pair)?;
        let mut op = inflow.reads.remove(inflow.reads.iter().position(|op| op.is(handle))?)?;
        let (sequence, bytes) = (op.sequence(), op.take_filled());
        self.give_back(core, pair, sequence + op.filled() as u64, bytes);
        Some(op)
    }

    /// The pair of a read that has succeeded.
    pub fn pair_of(core: &mut Core, read: &Handle) -> Option<PairId> {
        let (_, Reading { pair, .. }) =
            core.requests.state(read).filter(|_| read.has_succeeded())?;
        Some(pair)
    }

    /// Returns the bytes of the dropped read with this [sequence](Op::sequence) to the stream. If they could
    /// not be copied, the next read fails in their place.
    pub fn give_back(
        &mut self,
        core: &mut Core,
        pair: PairId,
        sequence: u64,
        bytes: Result<Vec<u8>, Error>,
    ) {
        match bytes {
            Ok(bytes) => self.put_back(core, pair, sequence, bytes),
            Err(error) => {
                let inflow = self.inflows.entry(pair).or_default();
                inflow.items.push_front(Item::End(Err(error)));
                inflow.serve(core, &mut self.buffers, pair);
            }
        }
    }

    fn put_back(&mut self, core: &mut Core, pair: PairId, sequence: u64, bytes: Vec<u8>) {
        let inflow = self.inflows.entry(pair).or_default();
        // A read that waits for more holds later bytes, so it has to start again.
        if !bytes.is_empty()
            && let Some(mut next) = inflow.reads.pop_front()
        {
            let own = inflow.seams.own_sequence(next.sequence());
            inflow.take_back(&mut next);
            next.set_match(Self::ID, own);
            match next.filled() {
                0 => inflow.reads.push_front(next),
                _ => core.requests.fail(
                    next,
                    Error::new(
                        ErrorKind::Cancelled,
                        "an earlier read has given back bytes that belong before those unpacked",
                    ),
                ),
            }
        }
        inflow.put_back(sequence, bytes);
        inflow.serve(core, &mut self.buffers, pair);
    }

    /// Drops the bytes that have come and will come on an endpoint, because nobody can read them any more.
    pub fn abandon(&mut self, core: &mut Core, ep: EndpointId, pair: PairId) {
        if core.endpoints.live(ep).is_some() && *self.intakes.get_or_default(ep) == Intake::Kept {
            *self.intakes.get_or_default(ep) = Intake::Dropped;
        }
        if let Some(inflow) = self.inflows.remove(&pair) {
            let error = core.endpoints.refusal(ep);
            self.discard(core, inflow, error);
        }
    }

    /// Drops the unread bytes of a pair that has no endpoint left. A read that waits goes on.
    pub fn forget(&mut self, core: &mut Core, pair: PairId) {
        if self.inflows.get(&pair).is_some_and(|inflow| inflow.reads.is_empty()) {
            self.abandon(core, EndpointId::NONE, pair);
        }
    }

    pub(super) fn discard(&mut self, core: &mut Core, mut inflow: Inflow, error: Error) {
        for op in inflow.reads.drain(..) {
            core.requests.fail(op, error);
        }
        inflow.items.retain(|item| matches!(item, Item::Bytes { .. }));
        inflow.consume(core, &mut self.buffers, <[u8]>::len);
    }
}
