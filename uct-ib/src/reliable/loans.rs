//! Buffers that peers may read: the lender's side.
//!
//! Ending a loan kills its rkey, and a read with a dead rkey puts the QPs of an RC link in the error
//! state. So the two ends agree first. Each loan has two words here. Its *validity word* holds its serial
//! number while it stands, and a reader writes the loan's key to its *claim word*.
//!
//! ```text
//! reader: write the claim, read the validity word, and only if that is right read the data
//! lender: clear the validity word, read the claim, and only if there is none kill the rkey
//! ```
//!
//! Whatever the timing, at least one of them sees the other's write. Peers can only read the one table
//! and only write the other, so neither tells them an rkey.
//!
//! A loan's key is its rkey, and then its serial number: 20 bits of a counter and the 12-bit index of its
//! words.

use std::num::NonZeroU64;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use slab::Slab;
use uct_api::{Error, LinkId, Loan};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::exposure::{Exposer, Exposure};
use crate::Device;
use crate::carrier::Pinned;
use crate::pool::Pages;
use crate::verbs::{Access, RemoteKey, RemotePlace, Verbs};

const INDEX_BITS: u32 = 12;
/// How many loans a worker can have. Further long messages are sent by copying.
const LOANS: usize = 1 << INDEX_BITS;
const MAX_COUNTER: u64 = (1 << (32 - INDEX_BITS)) - 1;
/// The size of a table.
const TABLE: usize = LOANS * size_of::<u64>();

/// Where a worker's words are: the claims, and right behind them the validity words.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Tables {
    address: U64,
    claims_key: U32,
    validity_key: U32,
}

impl Tables {
    pub(super) fn claim(self, loan: Loan) -> RemotePlace {
        self.place(index_of(loan), self.claims_key)
    }

    pub(super) fn validity(self, loan: Loan) -> RemotePlace {
        self.place(LOANS + index_of(loan), self.validity_key)
    }

    fn place(self, word: usize, key: U32) -> RemotePlace {
        let address = self.address.get().wrapping_add((word * size_of::<u64>()) as u64);
        RemotePlace { address, key: RemoteKey(key.get()) }
    }
}

/// Where a loan's bytes from `offset` on are.
pub(super) fn data(loan: Loan, offset: usize) -> RemotePlace {
    let key = RemoteKey((loan.key.get() >> 32) as u32);
    RemotePlace { address: loan.address.wrapping_add(offset as u64), key }
}

/// What a loan's validity word holds while it stands.
pub(super) fn serial(loan: Loan) -> u64 {
    loan.key.get() & u64::from(u32::MAX)
}

fn index_of(loan: Loan) -> usize {
    loan.key.get() as usize % LOANS
}

struct Lent<V: Verbs> {
    link: LinkId,
    loan: Loan,
    /// There is none after a revocation. The words stay the loan's, since a claim may still come.
    exposure: Option<Exposure<V>>,
}

pub(super) struct Loans<V: Verbs> {
    lent: Slab<Lent<V>>,
    exposer: Exposer<V>,
    // In this order, so that the regions go before their memory.
    claims: Pinned<V>,
    validity: Pinned<V>,
    words: Pages,
    counter: u64,
}

impl<V: Verbs> Loans<V> {
    pub(super) fn new(device: &Device<V>) -> Result<Self, Error> {
        let words = Pages::zeroed(2 * TABLE)?;
        // Local write, because the kernel may otherwise pin a page that our first store replaces.
        // SAFETY: each half holds only zeros, is used only as atomics, and outlives its region.
        let register = |offset, right| unsafe {
            let half = NonNull::slice_from_raw_parts(words.start().add(offset), TABLE);
            device.pin_exactly(half, right | Access::LOCAL_WRITE)
        };
        let claims = register(0, Access::REMOTE_WRITE)?;
        let validity = register(TABLE, Access::REMOTE_READ)?;
        Ok(Self { lent: Slab::new(), exposer: Exposer::new(), claims, validity, words, counter: 0 })
    }

    pub(super) fn tables(&self) -> Tables {
        Tables {
            address: (self.words.start().as_ptr().expose_provenance() as u64).into(),
            claims_key: self.claims.keys().remote.0.into(),
            validity_key: self.validity.keys().remote.0.into(),
        }
    }

    /// # Safety
    /// As [`Transport::lend`](uct_api::Transport::lend).
    pub(super) unsafe fn lend(
        &mut self,
        device: &Device<V>,
        link: LinkId,
        source: NonNull<[u8]>,
    ) -> Option<Loan> {
        if self.lent.len() == LOANS {
            return None;
        }
        // SAFETY: the caller keeps the memory until the loan has ended, which closes the exposure.
        let exposure = unsafe { self.exposer.open(device, source) }.ok()?;
        self.counter = self.counter % MAX_COUNTER + 1;
        let index = self.lent.vacant_key() as u64;
        let key = u64::from(exposure.key.0) << 32 | self.counter << INDEX_BITS | index;
        let address = source.as_ptr().expose_provenance() as u64;
        let loan = Loan::new(address, NonZeroU64::new(key)?, true);
        self.lent.insert(Lent { link, loan, exposure: Some(exposure) });
        self.validity_word(loan).store(serial(loan).to_le(), Ordering::Release);
        Some(loan)
    }

    /// Makes new pulls fail. Kills the rkey too, and returns true, unless a reader has claimed the loan.
    pub(super) fn try_revoke(&mut self, device: &Device<V>, loan: Loan) -> bool {
        if self.find(loan).is_none_or(|lent| lent.exposure.is_none()) {
            return true;
        }
        self.invalidate(loan);
        if u64::from_le(self.claim_word(loan).load(Ordering::Relaxed)) == loan.key.get() {
            return false;
        }
        self.revoke(device, loan);
        true
    }

    /// Kills the rkey, whoever is reading.
    pub(super) fn revoke(&mut self, device: &Device<V>, loan: Loan) {
        if let Some(exposure) = self.find(loan).and_then(|lent| lent.exposure.take()) {
            self.invalidate(loan);
            self.exposer.close(device, exposure);
        }
    }

    /// Revokes and forgets a loan. Says whether it was known.
    pub(super) fn settle(&mut self, device: &Device<V>, loan: Loan) -> bool {
        self.revoke(device, loan);
        self.find(loan).is_some() && self.lent.try_remove(index_of(loan)).is_some()
    }

    pub(super) fn settle_all(&mut self, device: &Device<V>, link: LinkId) {
        let ours = self.lent.iter().filter(|(_, lent)| lent.link == link);
        for loan in ours.map(|(_, lent)| lent.loan).collect::<Vec<_>>() {
            self.settle(device, loan);
        }
    }

    fn find(&mut self, loan: Loan) -> Option<&mut Lent<V>> {
        self.lent.get_mut(index_of(loan)).filter(|lent| lent.loan.key == loan.key)
    }

    fn invalidate(&self, loan: Loan) {
        self.validity_word(loan).store(0, Ordering::Relaxed);
        // The device must see this before we look at the claim, and before the buffer is changed.
        fence(Ordering::SeqCst);
    }

    fn claim_word(&self, loan: Loan) -> &AtomicU64 {
        // SAFETY: the index is below `LOANS`. The words are aligned, initialised and used as atomics.
        unsafe { self.words.start().cast::<AtomicU64>().add(index_of(loan)).as_ref() }
    }

    fn validity_word(&self, loan: Loan) -> &AtomicU64 {
        // SAFETY: as in `claim_word`, for the second table.
        unsafe { self.words.start().cast::<AtomicU64>().add(LOANS + index_of(loan)).as_ref() }
    }
}
