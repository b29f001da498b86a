//! How a sender whose ring is not being polled gets the receiver's attention.
//!
//! Each worker has one doorbell, which all its peers map: a bit for each link, a summary word over
//! those, and a word that says whether the worker is asleep.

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
    nap: AtomicU32,
    groups: [AtomicU64; GROUPS],
}

impl Doorbell {
    #[cfg(all(test, ucx_loom))]
    pub(crate) fn new() -> Self {
        let groups = std::array::from_fn(|_| AtomicU64::new(0));
        Self { summary: AtomicU64::new(0), nap: AtomicU32::new(0), groups }
    }

    /// Rings, and returns the worker's nap if it must be woken as well.
    pub(crate) fn ring(&self, bell: usize) -> Option<u32> {
        let group = bell / 64 % GROUPS;
        // Both are acquired by the swaps in `answer`.
        self.groups[group].fetch_or(1 << (bell % 64), Ordering::Release);
        self.summary.fetch_or(1 << group, Ordering::Release);
        // Pairs with the fence in `fall_asleep`: it sees our bit, or we see its nap.
        fence(Ordering::SeqCst);
        Some(self.nap.load(Ordering::Relaxed)).filter(|&nap| nap != 0)
    }

    #[inline]
    pub(crate) fn is_rung(&self) -> bool {
        self.summary.load(Ordering::Relaxed) != 0
    }

    /// Clears the bells that were rung, and reports each.
    pub(crate) fn answer(&self, mut rung: impl FnMut(usize)) {
        for group in ones(self.summary.swap(0, Ordering::Acquire)).filter(|&group| group < GROUPS) {
            let bells = self.groups[group].swap(0, Ordering::Acquire);
            ones(bells).for_each(|bit| rung(group * 64 + bit));
        }
    }

    /// Announces a sleep, and says whether it may begin. `nap` is not zero.
    pub(crate) fn fall_asleep(&self, nap: u32) -> bool {
        self.nap.store(nap, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        !self.is_rung()
    }

    pub(crate) fn wake_up(&self) {
        self.nap.store(0, Ordering::Relaxed);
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
