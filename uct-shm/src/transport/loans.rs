//! Reading a sender's buffer straight out of its process.
//!
//! A buffer that the library allocated is mapped and copied, which is faster than the ring. Any other is
//! read with `process_vm_readv`, which is slower.

use std::num::NonZeroU64;
use std::ptr::NonNull;

use slab::Slab;
use uct_api::{Error, ErrorKind, LinkId, LinkMap, Mapped, Refusal, Rights, Rkey};

use super::{Link, Node};
use crate::segment::LOANS;
use crate::window::{self, Owner};

/// The address of a loan to be mapped is a descriptor, above an offset of this many bits.
const OFFSET_BITS: u32 = 40;
/// How many buffers of senders stay mapped.
const MAX_SOURCES: usize = 64;
const ENDED: Error = Error::new(ErrorKind::Access, "the sender has taken its buffer back");

/// The senders' buffers that are mapped, by link and descriptor, oldest first. For as long as one
/// stands, its descriptor cannot mean another.
#[derive(Debug, Default)]
pub(super) struct Sources(Vec<(LinkId, u64, Mapped)>);

impl Sources {
    /// Unmaps those that were dropped or whose link has ended, so that their memory is freed.
    pub(super) fn prune(&mut self, links: &LinkMap<Link>) {
        self.0.retain(|(link, _, buffer)| buffer.stands() && links.get(*link).is_some());
    }

    fn get(
        &mut self,
        link: LinkId,
        descriptor: u64,
        open: impl FnOnce() -> Option<Mapped>,
    ) -> Option<&Mapped> {
        let known = self.0.iter().position(|s| (s.0, s.1) == (link, descriptor) && s.2.stands());
        if known.is_none() {
            self.0.push((link, descriptor, open()?));
            self.0.drain(..self.0.len().saturating_sub(MAX_SOURCES));
        }
        Some(&self.0[known.unwrap_or(self.0.len() - 1)].2)
    }
}

/// The loans that one end of a link has made. A key is a slot and a count that never repeats.
#[derive(Debug, Default)]
pub(super) struct Loans {
    keys: Slab<NonZeroU64>,
    count: u64,
}

impl Link {
    pub(super) fn expose(&mut self, source: NonNull<[u8]>) -> Option<Rkey> {
        let slot = self.loans.keys.vacant_key();
        if slot >= LOANS || self.error.is_some() {
            return None;
        }
        self.loans.count += 1;
        let key = NonZeroU64::new(self.loans.count * LOANS as u64 + slot as u64)?;
        self.loans.keys.insert(key);
        self.outbound.memory.expose(key);
        let shared = window::find(source).map(|(fd, offset)| (fd as u64, offset as u64));
        let shared =
            shared.filter(|(fd, offset)| fd >> (64 - OFFSET_BITS) | offset >> OFFSET_BITS == 0);
        let address = match shared {
            Some((descriptor, offset)) => descriptor << OFFSET_BITS | offset,
            None => source.as_ptr().expose_provenance() as u64,
        };
        Some(Rkey::new(address, key, shared.is_some()))
    }

    pub(super) fn revoke(&mut self, loan: Rkey) {
        let slot = loan.key.get() as usize % LOANS;
        if self.loans.keys.get(slot) == Some(&loan.key) {
            self.outbound.memory.revoke(self.loans.keys.remove(slot));
        }
    }

    pub(super) fn revoke_all(&mut self) {
        self.loans.keys.drain().for_each(|key| self.outbound.memory.revoke(key));
    }
}

impl Node {
    /// Reads part of a loan, and then checks that the loan and its process still stand.
    ///
    /// # Safety
    /// `target` must be writable.
    pub(super) unsafe fn read_loan(
        &mut self,
        link: LinkId,
        loan: Rkey,
        offset: usize,
        target: NonNull<[u8]>,
    ) -> Result<Result<(), Error>, Refusal> {
        let state =
            self.links.get(link).filter(|state| state.error.is_none()).ok_or(Refusal::Busy)?;
        let process = state.process.map(|id| self.processes.get_mut(id));
        let process = process.filter(|process| loan.prefer_get || !process.unreadable);
        let process = process.ok_or(Refusal::Unsupported)?;
        if !state.inbound.memory.stands(loan.key) {
            return Ok(Err(ENDED));
        }
        if loan.prefer_get {
            let (descriptor, start) =
                (loan.address >> OFFSET_BITS, loan.address % (1 << OFFSET_BITS));
            let open = || {
                window::open(Owner::Other(process.pid), descriptor, None).filter(|buffer| {
                    buffer.rights().allow(Rights::Read) && process.is_alive(&state.socket)
                })
            };
            let buffer = self.sources.get(link, descriptor, open).ok_or(Refusal::Unsupported)?;
            // SAFETY: the caller keeps `target` writable.
            let copied = unsafe { copy_out(buffer, start.saturating_add(offset as u64), target) };
            let valid = copied && state.inbound.memory.stands(loan.key) && buffer.stands();
            return Ok(if valid { Ok(()) } else { Err(ENDED) });
        }
        // SAFETY: the caller keeps `target` writable.
        let read = unsafe { process.read(loan.address.wrapping_add(offset as u64), target) };
        if let Err(error) = read {
            if matches!(error.raw_os_error(), Some(libc::EPERM | libc::EACCES | libc::ENOSYS)) {
                ucs_log::debug!("process_vm_readv is denied, so the sender will push: {error}");
                process.unreadable = true;
            }
            return Ok(Err(
                Error::os("reading the sender's buffer", error).with_kind(ErrorKind::Access)
            ));
        }
        let valid = state.inbound.memory.stands(loan.key) && process.is_alive(&state.socket);
        Ok(if valid { Ok(()) } else { Err(ENDED) })
    }
}

/// Fills `target` from `offset` on, and says whether the buffer has so many bytes.
///
/// # Safety
/// `target` must be writable, and `buffer` readable.
unsafe fn copy_out(buffer: &Mapped, offset: u64, target: NonNull<[u8]>) -> bool {
    let rest = (buffer.memory().len() as u64).checked_sub(offset);
    let fits = rest.is_some_and(|rest| target.len() as u64 <= rest);
    if fits {
        // SAFETY: the range lies within the buffer, whose mapping is not the target's.
        unsafe {
            let source = buffer.memory().cast::<u8>().add(offset as usize);
            source.copy_to_nonoverlapping(target.cast(), target.len());
        }
    }
    fits
}
