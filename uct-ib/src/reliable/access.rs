//! Puts, gets, atomics and pulls.
//!
//! Short ones go through a buffer of ours. For the others the caller's memory is registered, and if that
//! fails the access is refused, so that the protocols fall back to messages.

use std::ptr::NonNull;

use uct_api::{Place, Refusal, Token};

use super::ledger::{Last, Work};
use super::packets::BUFFER;
use super::posting::{MAX_CHAIN, Request, Wants};
use super::{Link, Queues, Reliable, loans};
use crate::carrier::{Hub, Pinned, Transfer};
use crate::verbs::{Access, LocalKey, Operation, RemoteKey, RemotePlace, Segment, Verbs};

fn remote(place: Place) -> RemotePlace {
    RemotePlace { address: place.address, key: RemoteKey(place.key as u32) }
}

impl<V: Verbs, Q: Queues<V>> Reliable<V, Q> {
    /// # Safety
    /// As [`Carrier::transfer`](crate::carrier::Carrier::transfer).
    pub(super) unsafe fn start_access(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q>,
        transfer: Transfer,
        memory: NonNull<[u8]>,
        token: Token,
    ) -> Result<(), Refusal> {
        let is_pull = matches!(transfer, Transfer::Pull(..));
        let count = memory.len().div_ceil(hub.verbs().port().max_transfer as usize);
        if !(1..MAX_CHAIN).contains(&count) {
            return Err(Refusal::Unsupported);
        }
        if !self.admit(hub, link, count, Wants::WRITABLE) {
            return Err(Refusal::Busy);
        }
        let (operation, last) = match transfer {
            Transfer::Put(to) => (Operation::Write(remote(to)), Last::Nothing),
            Transfer::Get(from) => (Operation::Read(remote(from)), Last::Nothing),
            Transfer::Atomic(at, atomic) => (Operation::Atomic(remote(at), atomic), Last::Nothing),
            Transfer::Pull(loan, offset) => {
                let (data, word) = loans::places(loan, offset, link.state.validity);
                (Operation::Read(data), Last::Validate(word, loan.key.get()))
            }
        };
        if count == 1 && memory.len() <= BUFFER && !is_pull {
            // SAFETY: the caller's promise.
            unsafe { self.post_short(hub, link, operation, memory, token) };
            return Ok(());
        }
        let written = matches!(operation, Operation::Read(_));
        let access = if written { Access::LOCAL_WRITE } else { Access::empty() };
        let Ok(pinned) = hub.device().pin(memory, access) else {
            self.release_if_idle(link);
            return Err(Refusal::Unsupported);
        };
        // SAFETY: the caller's promise.
        unsafe { self.post_long(hub, link, (operation, last), (memory, pinned), token) };
        Ok(())
    }

    /// # Safety
    /// As [`start_access`](Self::start_access).
    unsafe fn post_short(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q>,
        operation: Operation,
        memory: NonNull<[u8]>,
        token: Token,
    ) {
        let (is_put, len) = (matches!(operation, Operation::Write(_)), memory.len());
        let inline = is_put && len <= self.max_inline(hub, link);
        let mut buffer = if inline { None } else { self.pool.take() };
        if let Some(buffer) = buffer.as_mut().filter(|_| is_put) {
            // SAFETY: a put's memory is readable.
            buffer.fill(0, len, |slot| slot.put(unsafe { memory.as_ref() }));
        }
        let address = memory.as_ptr().expose_provenance() as u64;
        let in_place = Segment { address, len: len as u32, key: LocalKey(0) };
        let segments = [buffer.as_ref().map_or(in_place, |buffer| buffer.segment(len))];
        let last = if is_put { Last::Nothing } else { Last::CopyTo(memory) };
        let request = Request { inline, ..Request::new(operation, &segments) };
        // SAFETY: it is inline, or the work has the buffer.
        unsafe {
            self.post(hub, link, request, Work::Access { token, pinned: None, buffer, last })
        };
    }

    /// Posts a read or a write in pieces that the port takes.
    ///
    /// # Safety
    /// As [`start_access`](Self::start_access).
    unsafe fn post_long(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q>,
        (operation, last): (Operation, Last),
        (memory, pinned): (NonNull<[u8]>, Pinned<V>),
        token: Token,
    ) {
        let (start, key) = (memory.as_ptr().expose_provenance(), pinned.keys().local);
        let (piece, mut pinned) = (hub.verbs().port().max_transfer as usize, Some(pinned));
        for offset in (0..memory.len()).step_by(piece) {
            let len = piece.min(memory.len() - offset);
            let segments = [Segment { address: (start + offset) as u64, len: len as u32, key }];
            let work = match pinned.take_if(|_| offset + len == memory.len()) {
                None => Work::Piece,
                pinned => {
                    let buffer = matches!(last, Last::Validate(..)).then(|| self.pool.take());
                    Work::Access { token, pinned, buffer: buffer.flatten(), last }
                }
            };
            // SAFETY: the last request's work has the registration, and completes the token.
            unsafe { self.post(hub, link, Request::new(at(operation, offset), &segments), work) };
        }
    }

    /// Follows a pull's data with the read of its validity word, in the place that the data has left in
    /// the queue. Hands back any other work.
    ///
    /// A fenced read could go with the data. But Soft-RoCE never sends one again if its answer is lost,
    /// and then the queue stands still with no error.
    #[inline]
    pub(super) fn validate(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q>,
        work: Work<V>,
    ) -> Option<Work<V>> {
        let Work::Access { token, buffer: Some(buffer), last: Last::Validate(word, key), .. } =
            work
        else {
            return Some(work);
        };
        let segments = [buffer.segment(8)];
        let work =
            Work::Access { token, pinned: None, buffer: Some(buffer), last: Last::Expect(key) };
        // SAFETY: the work has the buffer.
        unsafe { self.post(hub, link, Request::new(Operation::Read(word), &segments), work) };
        None
    }
}

/// The same read or write, `offset` bytes further on.
fn at(mut operation: Operation, offset: usize) -> Operation {
    if let Operation::Read(place) | Operation::Write(place) = &mut operation {
        place.address = place.address.wrapping_add(offset as u64);
    }
    operation
}
