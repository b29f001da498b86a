//! Puts, gets and atomics.
//!
//! Short ones go through a buffer of ours. For the others the caller's memory is registered, and if that
//! fails the access is refused, so that the protocols fall back to messages.

use uct_api::BufferDesc;
use uct_api::{Refusal, RemoteAddress, Token};
use uct_ib::ops::Iface;
use uct_ib::verbs::{Access, LocalKey, Operation, RemoteKey, RemotePlace, Segment, Verbs};

use crate::Link;
use crate::ledger::{Last, Work};
use crate::packets::BUFFER;
use crate::posting::{SendQueues, max_inline};

/// The most WRs of one access.
const MAX_PIECES: usize = 31;

pub(crate) fn remote(place: RemoteAddress) -> RemotePlace {
    RemotePlace { address: place.address, key: RemoteKey(place.key as u32) }
}

/// # Safety
/// As [`TransportOps::transfer`](uct_ib::ops::TransportOps::transfer).
pub(crate) unsafe fn start<V: Verbs, X>(
    sends: &mut SendQueues<V>,
    iface: &mut Iface<V>,
    link: &mut Link<V, X>,
    operation: Operation,
    local: BufferDesc,
    token: Token,
) -> Result<(), Refusal> {
    let memory = local.first_piece();
    let (start, len) = (memory.as_ptr().expose_provenance(), memory.len());
    let (piece, is_put) =
        (iface.verbs().port().max_transfer as usize, matches!(operation, Operation::Write(_)));
    if !(1..=MAX_PIECES).contains(&len.div_ceil(piece)) {
        return Err(Refusal::Unsupported);
    }
    sends.admit(iface, link, len.div_ceil(piece))?;
    if len <= BUFFER.min(piece) {
        let inline = is_put && len <= max_inline(iface, link);
        let mut buffer = if inline { None } else { sends.pool.take() };
        if let Some(buffer) = buffer.as_mut().filter(|_| is_put) {
            // SAFETY: a put's memory is readable.
            buffer.fill(0, len, |slot| slot.put(unsafe { memory.as_ref() }));
        }
        let in_place = Segment { address: start as u64, len: len as u32, key: LocalKey(0) };
        let segments = [buffer.as_ref().map_or(in_place, |buffer| buffer.segment(len))];
        let last = if is_put { Last::Nothing } else { Last::CopyTo(memory) };
        let work = Work::Access { token, pinned: None, buffer, last };
        // SAFETY: it is inline, or the work has the buffer.
        unsafe { sends.post(iface, link, (operation, &segments), inline, work) };
        return Ok(());
    }

    let access = if is_put { Access::empty() } else { Access::LOCAL_WRITE };
    // SAFETY: the caller keeps the memory until the token completes.
    let pinned =
        unsafe { iface.device().pin_buffer(local, access) }.map_err(|_| Refusal::Unsupported)?;
    let (key, mut pinned) = (pinned.keys().local, Some(pinned));
    for offset in (0..len).step_by(piece) {
        let size = piece.min(len - offset);
        let segments = [Segment { address: (start + offset) as u64, len: size as u32, key }];
        let work = match pinned.take_if(|_| offset + size == len) {
            None => Work::Piece,
            pinned => Work::Access { token, pinned, buffer: None, last: Last::Nothing },
        };
        // SAFETY: the work of the last WR has the registration, and completes the token.
        unsafe { sends.post(iface, link, (at(operation, offset), &segments), false, work) };
    }
    Ok(())
}

/// The same read or write, `offset` bytes further on.
fn at(mut operation: Operation, offset: usize) -> Operation {
    if let Operation::Read(place) | Operation::Write(place) = &mut operation {
        place.address = place.address.wrapping_add(offset as u64);
    }
    operation
}
