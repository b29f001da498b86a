//! Send completions: taking WRs out of the ledger, and finishing what they were for.

use std::mem::MaybeUninit;

use uct_api::{Error, ErrorKind, LinkId};
use uct_ib::ops::{Buffer, Iface, LINK_ENDED, Queue};
use uct_ib::verbs::{Completion, Status, Verbs};

use crate::Link;
use crate::connection::Flush;
use crate::ledger::{Last, Work};
use crate::ops::RcOps;

const WITHDRAWN: Error =
    Error::new(ErrorKind::Reset, "the peer has ended the link while its message was being read");

impl<V: Verbs, X> RcOps<V, X> {
    /// The link whose send has completed, unless its QP was destroyed since.
    #[inline]
    pub fn sender(&self, completion: &Completion) -> Option<LinkId> {
        self.sends.ledger.find(Queue::of(completion.id).1).map(|(link, _)| link)
    }

    /// What the completion means for that link.
    ///
    /// # Errors
    /// Why the link fails.
    #[inline]
    pub fn outcome(&self, completion: &Completion) -> Result<(), Error> {
        // The peer's abort kills its rkeys, and the denial may come before its disconnect.
        if completion.status == Status::REMOTE_ACCESS
            && let Some((_, Work::RndvGet(_))) = self.sends.ledger.find(Queue::of(completion.id).1)
        {
            return Err(WITHDRAWN);
        }
        completion.status.result()
    }

    /// Finishes the WRs of the [sender](Self::sender), up to the one that has completed.
    #[inline]
    pub fn retire(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>, completion: &Completion) {
        let (number, status) = (Queue::of(completion.id).1, completion.status);
        while let Some((taken, work)) = self.sends.ledger.take(&mut link.state.sends.list) {
            let has_failed = !matches!(status, Status::SUCCESS | Status::FLUSHED);
            if has_failed && taken == number && matches!(work, Work::Piece) {
                self.sends.ledger.blame_access(&link.state.sends.list, status);
            }
            match work {
                Work::Nothing => {}
                // An earlier WR that owns anything was signalled. It has not completed, so it never ran.
                _ if taken != number => self.finish(iface, link, work, Err(LINK_ENDED)),
                // After a post has failed, an access may lack some of its WRs.
                _ if link.state.sends.post_failed => {
                    self.finish(iface, link, work, status.result().and(Err(LINK_ENDED)));
                }
                _ => self.finish(iface, link, work, status.result()),
            }
            if taken == number {
                break;
            }
        }
        if link.is_alive() {
            let (left, added) = (link.state.sends.list.len(), link.state.sends.list.added);
            let are_over = |flush: &Flush| usize::from(added.wrapping_sub(flush.requests)) >= left;
            link.state.finish_flushes(iface, link.id(), Ok(()), are_over);
        } else {
            crate::drain::check_drained(iface, link);
        }
        self.sends.on_retired(iface, link);
    }

    pub(crate) fn finish(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        work: Work<V>,
        result: Result<(), Error>,
    ) {
        match work {
            Work::Nothing | Work::Piece => {}
            Work::Packet(buffer) | Work::InPlace { buffer, .. } => self.sends.pool.give(buffer),
            Work::Access { token, pinned, buffer, last } => {
                let result = if let Last::Fail(status) = last { status.result() } else { result };
                let result = result.and_then(|()| conclude(last, buffer.as_ref()));
                if let Some(buffer) = buffer {
                    self.sends.pool.give(buffer);
                }
                drop(pinned);
                iface.complete(link.id(), token, result);
            }
            Work::RndvGet(index) => {
                self.gets.advance(&mut self.sends, &self.rkeys, iface, link, index, result)
            }
        }
    }
}

/// The last step of an access whose requests have succeeded.
fn conclude(last: Last, buffer: Option<&Buffer>) -> Result<(), Error> {
    // SAFETY: the device has filled the segment, and the buffer is not given back yet.
    let read = |len| buffer.map(|buffer| unsafe { buffer.payload(0, len) }).ok_or(LINK_ENDED);
    match last {
        Last::Nothing => Ok(()),
        Last::Fail(status) => status.result(),
        Last::CopyTo(target) => {
            // SAFETY: the target is writable until its token completes.
            let room = unsafe { &mut *(target.as_ptr() as *mut [MaybeUninit<u8>]) };
            read(target.len()).map(|bytes| _ = bytes.copy_to(room))
        }
    }
}
