//! How a sender notifies a receiver that is not polling its ring.
//!
//! Each worker has one doorbell, which all its peers map: a bit for each link, a summary word over
//! those, and a word that says whether the worker is asleep.

use uct_api::CacheLine;

use crate::atomic::{AtomicU32, AtomicU64, Ordering, fence};

const GROUPS: usize = if cfg!(ucx_loom) { 1 } else { 64 };
/// The number of bits. Links whose indices differ by a multiple of it share one.
pub(crate) const BELLS: usize = GROUPS * 64;

/// Any bit pattern is valid, and zero is the idle state.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Doorbell {
    summary: AtomicU64,
    /// Zero while the worker is awake, and otherwise a number that is new for each sleep.
    sleep_id: AtomicU32,
    groups: [AtomicU64; GROUPS],
}

impl Doorbell {
    #[cfg(all(test, ucx_loom))]
    pub(crate) fn new() -> Self {
        let groups = std::array::from_fn(|_| AtomicU64::new(0));
        Self { summary: AtomicU64::new(0), sleep_id: AtomicU32::new(0), groups }
    }

    /// Prepares for a [`ring`](Self::ring).
    pub(crate) fn prefetch(&self) {
        CacheLine::at(std::ptr::from_ref(self).cast()).prefetch();
    }

    /// Sets a link's bit. Returns the worker's sleep id if it must be woken as well.
    pub(crate) fn ring(&self, bell: usize) -> Option<u32> {
        let group = bell / 64 % GROUPS;
        // Both are acquired by the swaps in `drain`.
        self.groups[group].fetch_or(1 << (bell % 64), Ordering::Release);
        self.summary.fetch_or(1 << group, Ordering::Release);
        // Pairs with the fence in `fall_asleep`: it sees our bit, or we see its sleep id.
        fence(Ordering::SeqCst);
        Some(self.sleep_id.load(Ordering::Relaxed)).filter(|&sleep_id| sleep_id != 0)
    }

    #[inline]
    pub(crate) fn is_rung(&self) -> bool {
        self.summary.load(Ordering::Relaxed) != 0
    }

    /// Clears the bits that are set, and reports each.
    pub(crate) fn drain(&self, mut rung: impl FnMut(usize)) {
        for group in ones(self.summary.swap(0, Ordering::Acquire)).filter(|&group| group < GROUPS) {
            let bells = self.groups[group].swap(0, Ordering::Acquire);
            ones(bells).for_each(|bit| rung(group * 64 + bit));
        }
    }

    /// Announces a sleep. Returns false if a bit is set. `sleep_id` is not zero.
    pub(crate) fn fall_asleep(&self, sleep_id: u32) -> bool {
        self.sleep_id.store(sleep_id, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        !self.is_rung()
    }

    pub(crate) fn wake_up(&self) {
        self.sleep_id.store(0, Ordering::Relaxed);
    }
}

/// The positions of the set bits.
fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        position
    })
}
