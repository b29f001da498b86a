//! The sender's side: its rkeys, and the tables of their words.
//!
//! The key of an [`Rkey`] is the device's rkey, and then a serial number: 20 bits of a counter and the
//! 12-bit index of its words.

use std::num::NonZeroU64;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use slab::Slab;
use uct_api::{Error, LinkId, Rkey};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::exposure::{Exposer, Exposure};
use uct_ib::Device;
use uct_ib::carrier::Pinned;
use uct_ib::verbs::{Access, RemoteKey, RemotePlace, Verbs};

const INDEX_BITS: u32 = 12;
/// How many loans a worker can have. Further long messages are sent by copying.
const LOANS: usize = 1 << INDEX_BITS;
const MAX_COUNTER: u64 = (1 << (32 - INDEX_BITS)) - 1;
/// All lenders share a reader's 2 to this power words for notices. One that is overwritten is lost.
const NOTICE_BITS: u32 = 9;
/// How many words peers can write.
const WRITABLE: usize = LOANS + (1 << NOTICE_BITS);
pub(super) const WORD: usize = size_of::<u64>();
/// The words of a page.
const PAGE: usize = 512;

/// Where a worker's words are: the claims, the notices and the validity words, in this order.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Tables {
    address: U64,
    write_key: U32,
    read_key: U32,
}

impl Tables {
    pub(crate) fn claim(self, loan: Rkey) -> RemotePlace {
        self.place(index_of(loan), self.write_key)
    }

    pub(crate) fn notice(self, loan: Rkey) -> RemotePlace {
        self.place(notice_of(loan), self.write_key)
    }

    pub(crate) fn validity(self, loan: Rkey) -> RemotePlace {
        self.place(WRITABLE + index_of(loan), self.read_key)
    }

    fn place(self, word: usize, key: U32) -> RemotePlace {
        let address = self.address.get().wrapping_add((word * WORD) as u64);
        RemotePlace { address, key: RemoteKey(key.get()) }
    }
}

/// Where a loan's bytes from `offset` on are.
pub(crate) fn data(loan: Rkey, offset: usize) -> RemotePlace {
    let key = RemoteKey((loan.key.get() >> 32) as u32);
    RemotePlace { address: loan.address.wrapping_add(offset as u64), key }
}

/// What a loan's validity word holds while it stands.
pub(crate) fn serial(loan: Rkey) -> u64 {
    loan.key.get() & u64::from(u32::MAX)
}

fn index_of(loan: Rkey) -> usize {
    loan.key.get() as usize % LOANS
}

/// Hashed, since the first loans of all lenders have the same indices.
fn notice_of(loan: Rkey) -> usize {
    LOANS + (loan.key.get().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - NOTICE_BITS)) as usize
}

#[derive(Debug)]
struct Lent<V: Verbs> {
    link: LinkId,
    loan: Rkey,
    /// There is none after a revocation. The words stay the loan's, since a claim may still come.
    exposure: Option<Exposure<V>>,
}

/// Page-aligned, so that the tables share no pinned page with other memory.
#[derive(Debug)]
#[repr(align(4096))]
struct Page([AtomicU64; PAGE]);

#[derive(Debug)]
pub(crate) struct Rkeys<V: Verbs> {
    lent: Slab<Lent<V>>,
    exposer: Exposer<V>,
    // In this order, so that the regions go before their memory.
    writable: Pinned<V>,
    readable: Pinned<V>,
    words: Vec<Page>,
    counter: u64,
}

impl<V: Verbs> Rkeys<V> {
    pub(crate) fn new(device: &Device<V>) -> Result<Self, Error> {
        let zeros = |_| Page([const { AtomicU64::new(0) }; PAGE]);
        let words: Vec<Page> = (0..(WRITABLE + LOANS) / PAGE).map(zeros).collect();
        let register = |table: &[Page], right| {
            let bytes =
                NonNull::slice_from_raw_parts(NonNull::from(table).cast(), size_of_val(table));
            // Local write, because the kernel may otherwise pin a page that our first store replaces.
            // SAFETY: the table holds only zeros, is made of atomics, and outlives its region.
            unsafe { device.pin_exactly(bytes, right | Access::LOCAL_WRITE) }
        };
        let writable = register(&words[..WRITABLE / PAGE], Access::REMOTE_WRITE)?;
        let readable = register(&words[WRITABLE / PAGE..], Access::REMOTE_READ)?;
        let (lent, exposer) = (Slab::new(), Exposer::new());
        Ok(Self { lent, exposer, writable, readable, words, counter: 0 })
    }

    pub(crate) fn tables(&self) -> Tables {
        Tables {
            address: (self.words.as_ptr().expose_provenance() as u64).into(),
            write_key: self.writable.keys().remote.0.into(),
            read_key: self.readable.keys().remote.0.into(),
        }
    }

    /// # Safety
    /// As [`Transport::expose`](uct_api::Transport::expose).
    pub(crate) unsafe fn expose(
        &mut self,
        device: &Device<V>,
        link: LinkId,
        source: NonNull<[u8]>,
    ) -> Option<Rkey> {
        if self.lent.len() == LOANS {
            return None;
        }
        // SAFETY: the caller keeps the memory until the loan has ended, which closes the exposure.
        let exposure = unsafe { self.exposer.open(device, source) }.ok()?;
        self.counter = self.counter % MAX_COUNTER + 1;
        let index = self.lent.vacant_key() as u64;
        let key = u64::from(exposure.key.0) << 32 | self.counter << INDEX_BITS | index;
        let address = source.as_ptr().expose_provenance() as u64;
        let loan = Rkey::new(address, NonZeroU64::new(key)?, true);
        self.lent.insert(Lent { link, loan, exposure: Some(exposure) });
        self.word(WRITABLE + index_of(loan)).store(serial(loan).to_le(), Ordering::Release);
        Some(loan)
    }

    /// Makes new pulls fail. Kills the rkey too, and returns true, unless a reader has claimed the loan.
    pub(crate) fn try_revoke(&mut self, device: &Device<V>, loan: Rkey) -> bool {
        if self.find(loan).is_none_or(|lent| lent.exposure.is_none()) {
            return true;
        }
        self.invalidate(loan);
        if self.names(index_of(loan), loan) {
            return false;
        }
        self.revoke(device, loan);
        true
    }

    /// Kills the rkey, whoever is reading.
    pub(crate) fn revoke(&mut self, device: &Device<V>, loan: Rkey) {
        if let Some(exposure) = self.find(loan).and_then(|lent| lent.exposure.take()) {
            self.invalidate(loan);
            self.exposer.close(device, exposure);
        }
    }

    /// Revokes and forgets a loan. Says whether it was known.
    pub(crate) fn release(&mut self, device: &Device<V>, loan: Rkey) -> bool {
        self.revoke(device, loan);
        self.find(loan).is_some() && self.lent.try_remove(index_of(loan)).is_some()
    }

    pub(crate) fn release_all(&mut self, device: &Device<V>, link: LinkId) {
        let ours = self.lent.iter().filter(|(_, lent)| lent.link == link);
        for loan in ours.map(|(_, lent)| lent.loan).collect::<Vec<_>>() {
            self.release(device, loan);
        }
    }

    /// Whether the lender of a peer's loan has given notice that it will kill the rkey.
    pub(crate) fn has_notice(&self, loan: Rkey) -> bool {
        self.names(notice_of(loan), loan)
    }

    fn find(&mut self, loan: Rkey) -> Option<&mut Lent<V>> {
        self.lent.get_mut(index_of(loan)).filter(|lent| lent.loan.key == loan.key)
    }

    fn invalidate(&self, loan: Rkey) {
        self.word(WRITABLE + index_of(loan)).store(0, Ordering::Relaxed);
        // The device must see this before we look at the claim, and before the buffer is changed.
        fence(Ordering::SeqCst);
    }

    /// Whether a peer has written the loan's key to this word.
    fn names(&self, index: usize, loan: Rkey) -> bool {
        u64::from_le(self.word(index).load(Ordering::Relaxed)) == loan.key.get()
    }

    fn word(&self, index: usize) -> &AtomicU64 {
        &self.words[index / PAGE].0[index % PAGE]
    }
}
