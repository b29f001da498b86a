//! The reading side of a stream.

use std::collections::VecDeque;

use ucp_core::{Buffers, Control, Core, Envelope, Handle, Kind, Op, Place, Work};
use uct_api::{Error, ErrorKind, Flow, LinkId, LinkMap, Payload, WorkerId};

use super::marks::Marks;
use super::{BASE_WINDOW, MAX_WINDOW, Streams};

/// Short writes are gathered into chunks of this size.
const CHUNK: usize = 4 << 10;
/// Up to this length, copying a write twice costs less than polling for it alone.
const SHORT: usize = 64;

/// When a read of a stream is over. The stream's end makes either return with fewer bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// As soon as it has any bytes.
    Some,
    /// Once its buffer is full.
    All,
}

/// What becomes of a link's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Intake {
    Kept,
    /// Nobody can read them. They are still credited, so that their writer can finish and close.
    Dropped,
    /// The writer has shut down.
    Ended,
}

/// The reader's account of one link's credit.
#[derive(Debug)]
pub(super) struct Window {
    pub(super) state: Intake,
    credit: u64,
    pub(super) size: u64,
    /// Bytes that were read and not yet credited again.
    freed: u64,
}

impl Default for Window {
    fn default() -> Self {
        Self { state: Intake::Kept, credit: BASE_WINDOW, size: BASE_WINDOW, freed: 0 }
    }
}

impl Window {
    #[inline]
    fn free(&mut self, core: &mut Core, link: LinkId, len: usize) {
        self.freed += len as u64;
        if self.freed >= self.size / 4 && self.state != Intake::Ended {
            self.grant(core, link);
        }
    }

    #[cold]
    fn grant(&mut self, core: &mut Core, link: LinkId) {
        let keeps_up = self.credit + self.freed == self.size;
        let wanted = if keeps_up { self.size.min(MAX_WINDOW - self.size) } else { 0 };
        let growth = core.lanes.borrow_window(wanted);
        let grant = std::mem::take(&mut self.freed) + growth;
        (self.credit, self.size) = (self.credit + grant, self.size + growth);
        core.lanes.reply(link, Control::new(Kind::StreamCredit, grant));
    }
}

#[derive(Debug)]
enum Item {
    /// The bytes from `start` on are unread. They have no link if a cancelled read gave them back.
    Bytes { link: Option<LinkId>, bytes: Vec<u8>, start: usize },
    /// The writer has stopped. It stays for as long as nothing lies behind it.
    End(Result<(), Error>),
}

/// While reads wait there are no items.
#[derive(Debug, Default)]
pub(super) struct Inflow {
    items: VecDeque<Item>,
    marks: Marks,
    /// Each has as its tag how many bytes it needs.
    reads: VecDeque<Op>,
    /// Whether the writer has no endpoint to us any more. The worker then knows how the stream ended.
    orphaned: bool,
}

/// What taking bytes out of an inflow has to settle.
struct Accounts<'a>(&'a mut Core, &'a mut LinkMap<Window>, &'a mut Buffers);

impl Inflow {
    /// Shows the bytes at the front to `take`, which says how many it took, until it leaves some.
    #[inline]
    fn consume(&mut self, accounts: &mut Accounts<'_>, mut take: impl FnMut(&[u8]) -> usize) {
        let Accounts(core, windows, buffers) = accounts;
        while let Some(Item::Bytes { link, bytes, start }) = self.items.front_mut() {
            let taken = take(&bytes[*start..]);
            *start += taken;
            if let Some((link, window)) =
                link.and_then(|link| Some(link).zip(windows.get_mut(link)))
            {
                window.free(core, link, taken);
            }
            if *start < bytes.len() {
                return;
            }
            if let Some(link) = *link {
                core.lanes.release(link, bytes.capacity());
                buffers.give(std::mem::take(bytes));
            }
            self.items.pop_front();
        }
    }

    /// How the stream has ended, if that comes next.
    fn take_end(&mut self) -> Option<Result<(), Error>> {
        let &Item::End(end) = self.items.front()? else { return None };
        if self.items.len() > 1 {
            self.items.pop_front();
        }
        Some(end)
    }

    /// Completes the reads that the items are enough for.
    fn serve(&mut self, accounts: &mut Accounts<'_>, peer: WorkerId) {
        while let Some(mut op) = self.reads.pop_front() {
            if op.work() == Work::Read {
                self.consume(accounts, |bytes| op.fill(bytes.into()));
            }
            let len = op.filled().len();
            let enough = op.work() == Work::Read && len as u64 >= op.tag();
            if !enough && self.items.is_empty() {
                return self.reads.push_front(op);
            }
            let at_end = op.work() == Work::Read && !enough && len == 0;
            match at_end.then(|| self.take_end()).flatten() {
                Some(Err(error)) => accounts.0.requests.fail(op, error),
                _ => accounts.0.requests.received(op, Envelope::new(0, len, peer)),
            }
        }
    }

    fn unread(&self, most: usize) -> usize {
        let mut sum = 0;
        for item in &self.items {
            match item {
                Item::Bytes { bytes, start, .. } if sum < most => sum += bytes.len() - start,
                _ => break,
            }
        }
        sum.min(most)
    }

    fn is_spent(&self) -> bool {
        self.orphaned
            && self.reads.is_empty()
            && self.items.iter().all(|item| matches!(item, Item::End(_)))
    }
}

/// How a stream ends whose link has ended with `error`: well, if the peer closed in good order.
pub fn end_by(error: Error) -> Result<(), Error> {
    if error.kind() == ErrorKind::PeerClosed { Ok(()) } else { Err(error) }
}

impl Streams {
    /// Handles [`Kind::Stream`] in a flood of short writes, or else does nothing: the bytes fit the
    /// chunk that the link's last ones went to.
    #[inline(always)]
    pub fn on_short(&mut self, core: &mut Core, link: LinkId, bytes: Payload<'_>) -> Option<Flow> {
        let inflow = self.inflows.get_mut(&core.lanes.live(link)?.peer)?;
        let Item::Bytes { link: last, bytes: chunk, .. } = inflow.items.back_mut()? else {
            return None;
        };
        let fits = *last == Some(link) && bytes.len() <= SHORT.min(chunk.capacity() - chunk.len());
        let window = self.windows.get_mut(link).filter(|w| fits && w.state == Intake::Kept)?;
        window.credit = window.credit.checked_sub(bytes.len() as u64)?;
        inflow.marks.note(bytes.len());
        bytes.append_to(chunk);
        Some(Flow::Continue)
    }

    /// Handles [`Kind::Stream`].
    #[inline]
    pub fn on_bytes(
        &mut self,
        core: &mut Core,
        link: LinkId,
        mut bytes: Payload<'_>,
    ) -> Result<Flow, Error> {
        let Some(peer) = core.lanes.live(link).map(|lane| lane.peer) else {
            return Ok(Flow::Continue);
        };
        let window = self.windows.get_or_default(link);
        let credit =
            window.credit.checked_sub(bytes.len() as u64).filter(|_| window.state != Intake::Ended);
        window.credit = credit.ok_or(Error::protocol("the peer wrote more than its credit"))?;
        if self.closed || window.state == Intake::Dropped {
            window.free(core, link, bytes.len());
            return Ok(Flow::Continue);
        }
        let inflow = self.inflows.entry(peer).or_default();
        // Further bytes would be copied twice, unless the reader gets to post its next read.
        let urgent = std::mem::take(&mut self.has_spoken) || bytes.len() > SHORT;
        let flow = if urgent && !inflow.reads.is_empty() { Flow::Pause } else { Flow::Continue };
        while let Some(op) = inflow.reads.front_mut().filter(|op| op.work() == Work::Read) {
            let taken = op.fill(bytes);
            window.free(core, link, bytes.take_up_to(taken).len());
            let len = op.filled().len();
            if (len as u64) < op.tag() {
                return Ok(Flow::Continue);
            }
            let op = inflow.reads.pop_front().expect("it was just at the front");
            core.requests.received(op, Envelope::new(0, len, peer));
        }
        inflow.orphaned = false;
        if !bytes.is_empty() {
            self.keep(core, link, peer, bytes);
        }
        Ok(flow)
    }

    fn keep(&mut self, core: &mut Core, link: LinkId, peer: WorkerId, mut rest: Payload<'_>) {
        let inflow = self.inflows.entry(peer).or_default();
        if inflow.items.is_empty() {
            inflow.marks.clear();
        }
        inflow.marks.note(rest.len());
        let mut least = CHUNK;
        match inflow.items.back_mut() {
            Some(Item::Bytes { link: Some(last), bytes, .. }) if *last == link => {
                rest.take_up_to(bytes.capacity() - bytes.len()).append_to(bytes);
            }
            // Two links that take turns must not cost a whole chunk for each byte.
            Some(_) => least = 0,
            None => {}
        }
        if !rest.is_empty() {
            let mut bytes = self.buffers.take(rest.len().max(least));
            rest.append_to(&mut bytes);
            core.lanes.hold(link, bytes.capacity());
            inflow.items.push_back(Item::Bytes { link: Some(link), bytes, start: 0 });
        }
        inflow.serve(&mut Accounts(core, &mut self.windows, &mut self.buffers), peer);
    }

    /// Handles [`Kind::StreamEnd`].
    pub fn on_end(&mut self, core: &mut Core, link: LinkId) {
        let Some(peer) = core.lanes.live(link).map(|lane| lane.peer) else { return };
        let before = std::mem::replace(&mut self.windows.get_or_default(link).state, Intake::Ended);
        if before == Intake::Kept && !self.closed {
            self.inflows.entry(peer).or_default().orphaned = false;
            self.push_end(core, peer, Ok(()));
        }
    }

    pub(super) fn end_inflow(&mut self, core: &mut Core, peer: WorkerId, error: Error, last: bool) {
        self.push_end(core, peer, end_by(error));
        if let Some(inflow) = self.inflows.get_mut(&peer).filter(|_| last) {
            inflow.orphaned = true;
            if inflow.is_spent() {
                self.inflows.remove(&peer);
            }
        }
    }

    fn push_end(&mut self, core: &mut Core, peer: WorkerId, end: Result<(), Error>) {
        let Some(inflow) = self.inflows.get_mut(&peer) else { return };
        if !matches!(inflow.items.back(), Some(Item::End(_))) {
            inflow.items.push_back(Item::End(end));
        }
        inflow.serve(&mut Accounts(core, &mut self.windows, &mut self.buffers), peer);
    }

    /// Completes a read from the oldest chunk if that has more than the read takes, or else hands it
    /// back.
    #[inline(always)]
    pub fn read_at_once(&mut self, core: &mut Core, peer: WorkerId, mut op: Op) -> Result<(), Op> {
        let front = self.inflows.get_mut(&peer).and_then(|inflow| inflow.items.front_mut());
        let Some(Item::Bytes { link: Some(link), bytes, start }) = front else { return Err(op) };
        let Some(window) = self.windows.get_mut(*link) else { return Err(op) };
        let Some(unread) = bytes.get(*start..).filter(|unread| unread.len() > op.capacity()) else {
            return Err(op);
        };
        let len = Payload::from(unread).copy_to(op.room());
        *start += len;
        window.free(core, *link, len);
        core.requests.received_unwatched(op, Envelope::new(0, len, peer));
        Ok(())
    }

    /// Starts a read, or a [`Work::Watch`] that is over once a read would not wait. `gone` is why no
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
        op.set_place(Place::Reading(peer));
        let inflow = self.inflows.entry(peer).or_default();
        inflow.reads.push_back(op);
        if needed == 0 || !inflow.items.is_empty() {
            inflow.serve(&mut Accounts(core, &mut self.windows, &mut self.buffers), peer);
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
        inflow.consume(&mut Accounts(core, &mut self.windows, &mut self.buffers), |bytes| {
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

    /// Fails the reads that wait for `peer`. The bytes that they hold are lost.
    pub fn fail_reads(&mut self, core: &mut Core, peer: WorkerId, error: Error) {
        if let Some(inflow) = self.inflows.get_mut(&peer) {
            inflow.reads.drain(..).for_each(|op| core.requests.fail(op, error));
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
        if !op.filled().is_empty() {
            inflow.items.push_front(Item::Bytes {
                link: None,
                bytes: op.filled().to_vec(),
                start: 0,
            });
        }
        inflow.serve(&mut Accounts(core, &mut self.windows, &mut self.buffers), peer);
        Some(op)
    }

    /// Drops what has come and will come on a link, because nobody can read it any more.
    pub fn abandon(&mut self, core: &mut Core, (link, peer): (LinkId, WorkerId), error: Error) {
        if core.lanes.live(link).is_some()
            && self.windows.get_or_default(link).state == Intake::Kept
        {
            self.windows.get_or_default(link).state = Intake::Dropped;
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
        inflow.consume(&mut Accounts(core, &mut self.windows, &mut self.buffers), <[u8]>::len);
    }
}
