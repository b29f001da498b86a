//! Only x86-64 has the copies that go through memory, so elsewhere every peer counts as near.

use std::sync::atomic::{AtomicU32, Ordering};

use super::Sample;

pub(crate) fn sample(word: &AtomicU32) -> (u32, Sample) {
    (word.load(Ordering::Relaxed), Sample::Near)
}

#[derive(Debug)]
pub(crate) enum Eviction {}

impl Eviction {
    pub(crate) fn detect() -> Option<Self> {
        None
    }

    pub(crate) unsafe fn evict(&self, _: *const u8, _: usize) {
        match *self {}
    }
}
