//! The receiver's side: reading a long message.
//!
//! Each step is posted when the one before has completed, in the place that it has left in the queue.

use slab::Slab;
use uct_api::BufferDesc;
use uct_api::{Error, ErrorKind, Refusal, Rkey, Token};
use uct_ib::ops::{Buffer, Iface, LINK_ENDED, Pinned};
use uct_ib::verbs::{Access, Operation, RemotePlace, Segment, Verbs};

use super::rkeys::{self, Rkeys, WORD};
use crate::Link;
use crate::ledger::Work;
use crate::posting::SendQueues;

const REVOKED: Error = Error::new(ErrorKind::Access, "the sender has taken its buffer back");

/// What the WR under way does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    /// It reads the validity word, behind the write of the claim.
    Claim,
    /// It reads data: all, or as much as the port takes at once.
    Read,
    /// It reads the validity word again, if the transport [asks for that](crate::ops::Options).
    Confirm,
}

/// A get that has started.
#[derive(Debug)]
struct Get<V: Verbs> {
    token: Token,
    rkey: Rkey,
    step: Step,
    /// Where the bytes are that no WR has asked for yet, where they go, and their number.
    from: RemotePlace,
    to: u64,
    left: usize,
    pinned: Pinned<V>,
    /// The validity word lands in its first word. The claim is written from its second.
    buffer: Buffer,
}

impl<V: Verbs> Get<V> {
    /// The step after one that has succeeded, if there is any.
    fn next_step(&self, confirms: bool) -> Result<Option<Step>, Error> {
        if self.step != Step::Read {
            // SAFETY: the step has read that much into the buffer, which has no other WR.
            let word = unsafe { self.buffer.payload(0, WORD) }.take_word();
            if word != Some(rkeys::serial(self.rkey)) {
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

/// The long messages that a worker is reading.
#[derive(Debug)]
pub(crate) struct Gets<V: Verbs> {
    open: Slab<Get<V>>,
    confirms: bool,
}

impl<V: Verbs> Gets<V> {
    pub(crate) fn new(confirms: bool) -> Self {
        Self { open: Slab::new(), confirms }
    }

    /// # Safety
    /// `target` must stay writable until `token` completes.
    pub(crate) unsafe fn start<X>(
        &mut self,
        sends: &mut SendQueues<V>,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        (rkey, offset): (Rkey, usize),
        target: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        sends.admit(iface, link, 2)?;
        // SAFETY: the caller's promise.
        let pinned = unsafe { iface.device().pin_buffer(target, Access::LOCAL_WRITE) };
        let pinned = pinned.map_err(|_| Refusal::Unsupported)?;
        let mut buffer = sends.pool.take().ok_or(Refusal::Unsupported)?;
        buffer.fill(WORD, WORD, |slot| slot.put_word(rkey.key.get()));
        let word = buffer.segment(WORD);
        let claim = [Segment { address: word.address + WORD as u64, ..word }];
        let (from, to) =
            (rkeys::data(rkey, offset), target.first_piece().as_ptr().expose_provenance() as u64);
        let get =
            Get { token, rkey, step: Step::Claim, from, to, left: target.len(), pinned, buffer };
        let (index, write) =
            (self.open.insert(get), Operation::Write(link.state.tables.claim(rkey)));
        // SAFETY: the get has the buffer, and lasts until the WR after this one is over.
        unsafe { sends.post(iface, link, (write, &claim), false, Work::Nothing) };
        self.post_step(sends, iface, link, index, Step::Claim);
        Ok(())
    }

    /// The WR of a get's step is over.
    #[inline(never)]
    pub(crate) fn advance<X>(
        &mut self,
        sends: &mut SendQueues<V>,
        rkeys: &Rkeys<V>,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        index: usize,
        result: Result<(), Error>,
    ) {
        let result = match result.and_then(|()| self.open[index].next_step(self.confirms)) {
            Ok(Some(Step::Read)) if rkeys.has_notice(self.open[index].rkey) => Err(REVOKED),
            Ok(Some(step)) if link.is_alive() => {
                return self.post_step(sends, iface, link, index, step);
            }
            Ok(Some(_)) => Err(LINK_ENDED),
            Ok(None) => Ok(()),
            Err(error) => Err(error),
        };
        let Get { token, pinned, buffer, .. } = self.open.remove(index);
        sends.pool.give(buffer);
        drop(pinned);
        iface.complete(link.id(), token, result);
    }

    fn post_step<X>(
        &mut self,
        sends: &mut SendQueues<V>,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        index: usize,
        step: Step,
    ) {
        let get = &mut self.open[index];
        get.step = step;
        let (source, target) = match step {
            Step::Read => get.take_piece(iface.verbs().port().max_transfer),
            _ => (link.state.tables.validity(get.rkey), get.buffer.segment(WORD)),
        };
        // SAFETY: the get has the buffer and the registration, and completes the token.
        unsafe {
            sends.post(
                iface,
                link,
                (Operation::Read(source), &[target]),
                false,
                Work::RndvGet(index),
            )
        };
    }
}

/// Tells the receiver of an rkey of ours to start no more reads, unless the link cannot post now.
#[cold]
pub(crate) fn give_notice<V: Verbs, X>(
    sends: &mut SendQueues<V>,
    iface: &mut Iface<V>,
    link: &mut Link<V, X>,
    rkey: Rkey,
) {
    if link.is_open()
        && link.state.qp.is_some()
        && sends.admit(iface, link, 1).is_ok()
        && let Some(mut buffer) = sends.pool.take()
    {
        buffer.fill(0, WORD, |slot| slot.put_word(rkey.key.get()));
        let (write, key) =
            (Operation::Write(link.state.tables.notice(rkey)), [buffer.segment(WORD)]);
        // SAFETY: the work has the buffer.
        unsafe { sends.post(iface, link, (write, &key), false, Work::Packet(buffer)) };
    }
}
