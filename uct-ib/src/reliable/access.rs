//! Puts, gets and atomics.
//!
//! Short ones go through a buffer of ours. For the others the caller's memory is registered, and if that
//! fails the access is refused, so that the protocols fall back to messages.

use std::ptr::NonNull;

use uct_api::{Refusal, RemoteAddress, Token};

use super::ledger::{Last, Work};
use super::packets::BUFFER;
use super::posting::{MAX_CHAIN, Request, Wants};
use super::{Link, Queues, Reliable};
use crate::carrier::{Hub, Pinned, Transfer};
use crate::verbs::{Access, LocalKey, Operation, RemoteKey, RemotePlace, Segment, Verbs};

fn remote(place: RemoteAddress) -> RemotePlace {
    RemotePlace { address: place.address, key: RemoteKey(place.key as u32) }
}

impl<V: Verbs, Q: Queues<V>> Reliable<V, Q> {
    /// # Safety
    /// As [`Carrier::transfer`](crate::carrier::Carrier::transfer).
    pub(super) unsafe fn start_access(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
        transfer: Transfer,
        memory: NonNull<[u8]>,
        token: Token,
    ) -> Result<(), Refusal> {
        let operation = match transfer {
            Transfer::Put(to) => Operation::Write(remote(to)),
            Transfer::Get(from) => Operation::Read(remote(from)),
            Transfer::Atomic(at, atomic) => Operation::Atomic(remote(at), atomic),
            Transfer::Pull(loan, offset) => {
                // SAFETY: the caller's promise.
                return unsafe { self.start_pull(hub, link, (loan, offset), memory, token) };
            }
        };
        let count = memory.len().div_ceil(hub.verbs().port().max_transfer as usize);
        if !(1..MAX_CHAIN).contains(&count) {
            return Err(Refusal::Unsupported);
        }
        if !self.admit(hub, link, count, Wants::WRITABLE) {
            return Err(Refusal::Busy);
        }
        if count == 1 && memory.len() <= BUFFER {
            // SAFETY: the caller's promise.
            unsafe { self.post_short(hub, link, operation, memory, token) };
            return Ok(());
        }
        let written = matches!(operation, Operation::Read(_));
        let access = if written { Access::LOCAL_WRITE } else { Access::empty() };
        // SAFETY: the caller keeps the memory until the token completes.
        let Ok(pinned) = (unsafe { hub.device().pin(memory, access) }) else {
            self.release_if_idle(link);
            return Err(Refusal::Unsupported);
        };
        // SAFETY: the caller's promise.
        unsafe { self.post_long(hub, link, operation, (memory, pinned), token) };
        Ok(())
    }

    /// # Safety
    /// As [`start_access`](Self::start_access).
    unsafe fn post_short(
        &mut self,
        hub: &mut Hub<V>,
        link: &mut Link<V, Q::Seat>,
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
        link: &mut Link<V, Q::Seat>,
        operation: Operation,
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
                pinned => Work::Access { token, pinned, buffer: None, last: Last::Nothing },
            };
            // SAFETY: the last request's work has the registration, and completes the token.
            unsafe { self.post(hub, link, Request::new(at(operation, offset), &segments), work) };
        }
    }
}

/// The same read or write, `offset` bytes further on.
fn at(mut operation: Operation, offset: usize) -> Operation {
    if let Operation::Read(place) | Operation::Write(place) = &mut operation {
        place.address = place.address.wrapping_add(offset as u64);
    }
    operation
}
