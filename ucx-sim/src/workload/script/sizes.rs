//! The lengths of a flow's messages.

use std::ops::RangeInclusive;

use fastrand::Rng;

use crate::traffic::EAGER_LIMIT;

/// What the budget counts for each message beside its bytes.
const OVERHEAD: usize = 128;
/// More would only take time.
const MAX_TINY: usize = 500;

/// Eager messages that count for about `volume` bytes.
pub(super) fn eager(volume: usize, rng: &mut Rng) -> Vec<usize> {
    let tiny = rng.u8(..8) == 0;
    let (mut lens, mut sum) = (Vec::new(), 0);
    while sum < volume {
        let len = match rng.u8(..8) {
            _ if tiny && lens.len() < MAX_TINY => rng.usize(..=128),
            0 => rng.usize(..=128),
            1..4 => rng.usize(..=EAGER_LIMIT),
            _ => rng.usize(EAGER_LIMIT - 2048..=EAGER_LIMIT),
        };
        sum += len + OVERHEAD;
        lens.push(len);
    }
    lens
}

/// Writes of `volume` bytes or more, some of them longer than a link's credit.
pub(super) fn writes(volume: usize, rng: &mut Rng) -> Vec<usize> {
    if rng.bool() {
        return eager(volume, rng);
    }
    let first = rng.usize(..=volume);
    vec![first, rng.usize(..=64), volume - first]
}

/// A few messages of every protocol.
pub(super) fn mixed(count: RangeInclusive<usize>, rng: &mut Rng) -> Vec<usize> {
    let count = rng.usize(count);
    let len = |_| match rng.u8(..32) {
        0..2 => 0,
        2..12 => rng.usize(1..=256),
        12..18 => rng.usize(257..=EAGER_LIMIT),
        18 => EAGER_LIMIT,
        19 => EAGER_LIMIT + 1,
        20..31 => rng.usize(EAGER_LIMIT + 1..=16 << 10),
        // Long enough for UD to send it without a copy.
        31.. => rng.usize(64 << 10..=80 << 10),
    };
    (0..count).map(len).collect()
}

/// A length above 256 KiB, which is eager only if the threshold was raised.
pub(super) fn huge(rng: &mut Rng) -> usize {
    rng.usize((256 << 10) + 1..=320 << 10)
}

/// More than a link's first credit. Now and then it is also more than a receiver may hold for a link.
pub(super) fn flood_volume(rng: &mut Rng) -> usize {
    match rng.u8(..5) {
        0 => rng.usize(480 << 10..=560 << 10),
        _ => rng.usize(70 << 10..=160 << 10),
    }
}
