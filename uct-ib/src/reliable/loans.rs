//! Buffers that peers may read.
//!
//! Ending a loan cannot take its remote key away, because the cache keeps the region. So each loan has a
//! *validity word* here, which holds the loan's key while it stands. A peer reads that word after the
//! data, and believes the data only if the key is still there.
//!
//! A loan's key is its region's remote key, 20 bits of a serial number, and the 12-bit index of its word.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use uct_api::{Error, LinkId, Loan};

use crate::Device;
use crate::carrier::Pinned;
use crate::pool::Block;
use crate::verbs::{Access, RemoteKey, RemotePlace, Verbs};

/// How many loans a worker can have. Further long messages are sent by copying.
const LOANS: usize = 1 << 12;
const SERIALS: u64 = (1 << 20) - 1;

#[derive(Debug)]
struct Lent<V: Verbs> {
    link: LinkId,
    key: NonZeroU64,
    _pinned: Pinned<V>,
}

#[derive(Debug)]
pub(super) struct Loans<V: Verbs> {
    words: Block<V>,
    lent: slab::Slab<Lent<V>>,
    serial: u64,
}

/// Where a loan's bytes from `offset` on are, and its word in a peer's `table`.
pub(super) fn places(loan: Loan, offset: usize, table: RemotePlace) -> (RemotePlace, RemotePlace) {
    let key = RemoteKey((loan.key.get() >> 32) as u32);
    let data = RemotePlace { address: loan.address.wrapping_add(offset as u64), key };
    let word = table.address.wrapping_add((index_of(loan) * size_of::<u64>()) as u64);
    (data, RemotePlace { address: word, ..table })
}

fn index_of(loan: Loan) -> usize {
    loan.key.get() as usize % LOANS
}

impl<V: Verbs> Loans<V> {
    pub(super) fn new(device: &Device<V>) -> Result<Self, Error> {
        // Local write, because the kernel may otherwise pin a page that our first store replaces.
        let (len, access) = (LOANS * size_of::<u64>(), Access::REMOTE_READ | Access::LOCAL_WRITE);
        let words = Block::new(device, len, access)?;
        // SAFETY: the block is that long, and no peer knows it yet.
        unsafe { words.start().write_bytes(0, len) };
        Ok(Self { words, lent: slab::Slab::new(), serial: 0 })
    }

    pub(super) fn table(&self) -> RemotePlace {
        let address = self.words.start().as_ptr().expose_provenance() as u64;
        RemotePlace { address, key: self.words.keys().remote }
    }

    pub(super) fn is_full(&self) -> bool {
        self.lent.len() == LOANS
    }

    /// There must be room.
    pub(super) fn lend(&mut self, link: LinkId, address: u64, pinned: Pinned<V>) -> Option<Loan> {
        self.serial = self.serial % SERIALS + 1;
        let index = self.lent.vacant_key();
        let bits = u64::from(pinned.keys().remote.0) << 32 | self.serial << 12 | index as u64;
        let key = NonZeroU64::new(bits)?;
        self.lent.insert(Lent { link, key, _pinned: pinned });
        self.word(index).store(bits.to_le(), Ordering::Release);
        Some(Loan::new(address, key, true))
    }

    /// Makes pulls fail, and keeps the region. Says whether the loan is known.
    pub(super) fn revoke(&mut self, loan: Loan) -> bool {
        let known = self.lent.get(index_of(loan)).is_some_and(|lent| lent.key == loan.key);
        if known {
            self.word(index_of(loan)).store(0, Ordering::Relaxed);
            // The device must see this before any store of the buffer's next user.
            fence(Ordering::SeqCst);
        }
        known
    }

    /// Says whether the loan was known.
    pub(super) fn settle(&mut self, loan: Loan) -> bool {
        self.revoke(loan) && self.lent.try_remove(index_of(loan)).is_some()
    }

    pub(super) fn settle_all(&mut self, link: LinkId) {
        let ours = self.lent.iter().filter(|(_, lent)| lent.link == link);
        for key in ours.map(|(_, lent)| lent.key).collect::<Vec<_>>() {
            self.settle(Loan::new(0, key, true));
        }
    }

    fn word(&self, index: usize) -> &AtomicU64 {
        // SAFETY: the block has that many aligned and initialised words, used only as atomics.
        unsafe { self.words.start().cast::<AtomicU64>().add(index % LOANS).as_ref() }
    }
}
