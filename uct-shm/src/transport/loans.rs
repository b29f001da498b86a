//! Reading a sender's buffer straight out of its process.

use std::num::NonZeroU64;
use std::ptr::NonNull;

use slab::Slab;
use uct_api::{Error, ErrorKind, LinkId, Loan, Refusal};

use super::{Link, Node};
use crate::segment::LOANS;

/// The loans that one end of a link has made. A key is a slot and a count that never repeats.
#[derive(Debug, Default)]
pub(super) struct Loans {
    keys: Slab<NonZeroU64>,
    count: u64,
}

impl Link {
    pub(super) fn lend(&mut self, source: NonNull<[u8]>) -> Option<Loan> {
        let slot = self.loans.keys.vacant_key();
        if slot >= LOANS || self.error.is_some() {
            return None;
        }
        self.loans.count += 1;
        let key = NonZeroU64::new(self.loans.count * LOANS as u64 + slot as u64)?;
        self.loans.keys.insert(key);
        self.outbound.memory.lend(key);
        Some(Loan { address: source.as_ptr().expose_provenance() as u64, key })
    }

    pub(super) fn revoke(&mut self, loan: Loan) {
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
        loan: Loan,
        offset: usize,
        target: NonNull<[u8]>,
    ) -> Result<Result<(), Error>, Refusal> {
        let state =
            self.links.get(link).filter(|state| state.error.is_none()).ok_or(Refusal::Busy)?;
        let process = state.process.map(|id| self.processes.get_mut(id));
        let process = process.filter(|process| !process.unreadable).ok_or(Refusal::Unsupported)?;
        let ended = Error::new(ErrorKind::Access, "the sender has taken its buffer back");
        if !state.inbound.memory.stands(loan.key) {
            return Ok(Err(ended));
        }
        // SAFETY: the caller keeps `target` writable.
        let read = unsafe { process.read(loan.address.wrapping_add(offset as u64), target) };
        if let Err(error) = read {
            if matches!(error.raw_os_error(), Some(libc::EPERM | libc::EACCES | libc::ENOSYS)) {
                tracing::debug!(%error, "process_vm_readv is denied: the sender will push instead");
                process.unreadable = true;
            }
            return Ok(Err(
                Error::os("reading the sender's buffer", error).with_kind(ErrorKind::Access)
            ));
        }
        let valid = state.inbound.memory.stands(loan.key) && process.is_alive(&state.socket);
        Ok(if valid { Ok(()) } else { Err(ended) })
    }
}
