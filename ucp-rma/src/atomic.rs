//! The atomic operations.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use uct_api::DeviceAtomic;

/// What to do to a word of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Atomic<W> {
    /// Add, with wrap-around.
    Add(W),
    /// Bitwise and.
    And(W),
    /// Bitwise or.
    Or(W),
    /// Bitwise exclusive or.
    Xor(W),
    /// Store this.
    Swap(W),
    /// Store `new` if the word is `expected`.
    CompareSwap {
        /// What the word must be.
        expected: W,
        /// What it then becomes.
        new: W,
    },
}

/// `u32` or `u64`.
pub trait AtomicWord: Copy + Into<u64> + Send + 'static + sealed::Sealed {
    /// The low bits of `value`.
    fn truncate(value: u64) -> Self;
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for u32 {}
    impl Sealed for u64 {}
}

impl AtomicWord for u32 {
    #[inline]
    fn truncate(value: u64) -> Self {
        value as u32
    }
}

impl AtomicWord for u64 {
    #[inline]
    fn truncate(value: u64) -> Self {
        value
    }
}

/// An [`Atomic`] of either width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Update {
    atomic: Atomic<u64>,
    wide: bool,
}

impl<W: AtomicWord> From<Atomic<W>> for Update {
    #[inline(always)]
    fn from(atomic: Atomic<W>) -> Self {
        let atomic = match atomic {
            Atomic::Add(operand) => Atomic::Add(operand.into()),
            Atomic::And(operand) => Atomic::And(operand.into()),
            Atomic::Or(operand) => Atomic::Or(operand.into()),
            Atomic::Xor(operand) => Atomic::Xor(operand.into()),
            Atomic::Swap(operand) => Atomic::Swap(operand.into()),
            Atomic::CompareSwap { expected, new } => {
                Atomic::CompareSwap { expected: expected.into(), new: new.into() }
            }
        };
        Self { atomic, wide: size_of::<W>() == 8 }
    }
}

macro_rules! apply {
    ($name:ident, $cell:ty, $word:ty) => {
        /// Changes `word`, and returns its old value.
        #[inline(always)]
        pub(crate) fn $name(self, word: &$cell) -> $word {
            let fit = <$word>::truncate;
            match self.atomic {
                Atomic::Add(operand) => word.fetch_add(fit(operand), SeqCst),
                Atomic::And(operand) => word.fetch_and(fit(operand), SeqCst),
                Atomic::Or(operand) => word.fetch_or(fit(operand), SeqCst),
                Atomic::Xor(operand) => word.fetch_xor(fit(operand), SeqCst),
                Atomic::Swap(operand) => word.swap(fit(operand), SeqCst),
                Atomic::CompareSwap { expected, new } => word
                    .compare_exchange(fit(expected), fit(new), SeqCst, SeqCst)
                    .unwrap_or_else(|old| old),
            }
        }
    };
}

impl Update {
    apply!(apply_32, AtomicU32, u32);
    apply!(apply_64, AtomicU64, u64);

    /// The word's size in bytes.
    #[inline]
    pub(crate) fn size(self) -> usize {
        if self.wide { 8 } else { 4 }
    }

    pub(crate) fn for_device(self) -> Option<DeviceAtomic> {
        match self.atomic {
            Atomic::Add(operand) if self.wide => Some(DeviceAtomic::FetchAdd(operand)),
            Atomic::CompareSwap { expected, new } if self.wide => {
                Some(DeviceAtomic::CompareSwap { expected, new })
            }
            _ => None,
        }
    }

    /// The opcode, whose lowest bit is set for 64 bits, and the operands.
    pub(crate) fn to_wire(self) -> [u64; 3] {
        let (code, operand, expected) = match self.atomic {
            Atomic::Add(operand) => (0, operand, 0),
            Atomic::And(operand) => (1, operand, 0),
            Atomic::Or(operand) => (2, operand, 0),
            Atomic::Xor(operand) => (3, operand, 0),
            Atomic::Swap(operand) => (4, operand, 0),
            Atomic::CompareSwap { expected, new } => (5, new, expected),
        };
        [code << 1 | u64::from(self.wide), operand, expected]
    }

    pub(crate) fn from_wire([opcode, operand, expected]: [u64; 3]) -> Option<Self> {
        let atomic = match opcode >> 1 {
            0 => Atomic::Add(operand),
            1 => Atomic::And(operand),
            2 => Atomic::Or(operand),
            3 => Atomic::Xor(operand),
            4 => Atomic::Swap(operand),
            5 => Atomic::CompareSwap { expected, new: operand },
            _ => return None,
        };
        Some(Self { atomic, wide: opcode & 1 == 1 })
    }
}
