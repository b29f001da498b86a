//! Reading a peer's loan. [`loans`] explains claims and notices.
//!
//! Each step is posted when the one before has completed, in the place that it has left in the queue.

use std::ptr::NonNull;

use uct_api::{Error, ErrorKind, Refusal, Rkey, Token};

use super::ledger::Work;
use super::posting::{Request, Wants};
use super::{Link, Queues, Reliable, loans};
use crate::carrier::{Buffer, Hub, LINK_ENDED, Pinned};
use crate::verbs::{Access, Operation, RemotePlace, Segment, Verbs};

const WORD: usize = size_of::<u64>();

const REVOKED: Error = Error::new(ErrorKind::Access, "the sender has taken its buffer back");

/// What the request under way does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    /// It reads the validity word, behind the write of the claim.
    Claim,
    /// It reads data: all, or as much as the port takes at once.
    Read,
    /// It reads the validity word again. A DCT outlives its links, so after the lender's abort a late
    /// read could meet a new region that the driver has given the same rkey. An RC QP is dead by then.
    Confirm,
}

/// A pull that has started.
pub(super) struct Pulling<V: Verbs> {
    token: Token,
    loan: Rkey,
    step: Step,
    /// Where the bytes are that no request has asked for yet, where they go, and their number.
    from: RemotePlace,
    to: u64,
    left: usize,
    pinned: Pinned<V>,
    /// The validity word lands in its first word. The claim is written from its second.
    buffer: Buffer,
}

impl<V: Verbs> Pulling<V> {
    /// The step after one that has succeeded, if there is any.
    fn next_step(&self, confirms: bool) -> Result<Option<Step>, Error> {
        if self.step != Step::Read {
            // SAFETY: the step has read that much into the buffer, which has no other request.
            let word = unsafe { self.buffer.payload(0, WORD) }.take_word();
            if word != Some(loans::serial(self.loan)) {
                return Err(REVOKED);
            }
        }
        Ok(match self.step {
            _ if self.left > 0 => Some(Step::Read),
            Step::Read if confirms => Some(Step::Confirm),
            _ => None,
        })
    }

    /// The source and the target of the next read of data.
    fn take_piece(&mut self, longest: u32) -> (RemotePlace, Segment) {
        let len = self.left.min(longest as usize);
        let target = Segment { address: self.to, len: len as u32, key: self.pinned.keys().local };
        let source = self.from;
        self.from.address = source.address.wrapping_add(len as u64);
        self.to += len as u64;
        self.left -= len;
        (source, target)
    }
}

impl<V: Verbs, Q: Queues<V>> Reliable<V, Q> {
    /// # Safety
    /// `target` must stay writable until `token` completes.
    pub(super) unsafe fn start_pull(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        (loan, offset): (Rkey, usize),
        target: NonNull<[u8]>,
        token: Token,
    ) -> Result<(), Refusal> {
        if !self.admit(hub, link, 2, Wants::WRITABLE) {
            return Err(Refusal::Busy);
        }
        // SAFETY: the caller's promise.
        let pinned = unsafe { hub.device().pin(target, Access::LOCAL_WRITE) }.ok();
        let Some((pinned, mut buffer)) =
            pinned.and_then(|pinned| Some((pinned, self.pool.take()?)))
        else {
            self.release_if_idle(link);
            return Err(Refusal::Unsupported);
        };
        buffer.fill(WORD, WORD, |slot| slot.put_word(loan.key.get()));
        let word = buffer.segment(WORD);
        let claim = [Segment { address: word.address + WORD as u64, ..word }];
        let index = self.pulls.insert(Pulling {
            token,
            loan,
            step: Step::Claim,
            from: loans::data(loan, offset),
            to: target.as_ptr().expose_provenance() as u64,
            left: target.len(),
            pinned,
            buffer,
        });
        let write = Request::new(Operation::Write(link.state.tables.claim(loan)), &claim);
        // SAFETY: the pull has the buffer, and lasts until the request after this one is over.
        unsafe { self.post(hub, link, write, Work::Nothing) };
        self.post_step(hub, link, index, Step::Claim);
        Ok(())
    }

    /// The request of a pull's step is over.
    #[inline(never)]
    pub(super) fn advance_pull(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        index: usize,
        result: Result<(), Error>,
    ) {
        let result = match result.and_then(|()| self.pulls[index].next_step(Q::SHARED)) {
            Ok(Some(Step::Read)) if self.loans.has_notice(self.pulls[index].loan) => Err(REVOKED),
            Ok(Some(step)) if link.is_alive() => return self.post_step(hub, link, index, step),
            Ok(Some(_)) => Err(LINK_ENDED),
            Ok(None) => Ok(()),
            Err(error) => Err(error),
        };
        let Pulling { token, pinned, buffer, .. } = self.pulls.remove(index);
        self.pool.give(buffer);
        drop(pinned);
        hub.complete(link.id, token, result);
    }

    /// Tells the reader of a loan of ours to start no more reads, unless the link has no room now.
    #[cold]
    pub(super) fn give_notice(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        loan: Rkey,
    ) {
        if self.admit(hub, link, 1, Wants::empty())
            && let Some(mut buffer) = self.pool.take()
        {
            buffer.fill(0, WORD, |slot| slot.put_word(loan.key.get()));
            let key = [buffer.segment(WORD)];
            let write = Request::new(Operation::Write(link.state.tables.notice(loan)), &key);
            // SAFETY: the work has the buffer.
            unsafe { self.post(hub, link, write, Work::Packet(buffer)) };
        }
    }

    fn post_step(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        index: usize,
        step: Step,
    ) {
        let pull = &mut self.pulls[index];
        pull.step = step;
        let (source, target) = match step {
            Step::Read => pull.take_piece(hub.verbs().port().max_transfer),
            Step::Claim | Step::Confirm => {
                (link.state.tables.validity(pull.loan), pull.buffer.segment(WORD))
            }
        };
        let segments = [target];
        let read = Request::new(Operation::Read(source), &segments);
        // SAFETY: the pull has the buffer and the registration, and completes the token.
        unsafe { self.post(hub, link, read, Work::Pull(index)) };
    }
}
