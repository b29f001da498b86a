//! Long messages: the sender exposes its buffer under an rkey, and the receiver reads it.
//!
//! A read with a dead rkey puts both QPs of an RC link in the error state. So the two ends agree before an
//! rkey is killed. Each rkey has two words at its sender. Its *validity word* holds its serial number while
//! it is valid, and the receiver writes the rkey to its *claim word*.
//!
//! ```text
//! receiver: write the claim, read the validity word, and only if that is right read the data
//! sender:   clear the validity word, read the claim, and only if there is none kill the rkey
//! ```
//!
//! Whatever the timing, at least one of them sees the other's write. Peers can only read the one table
//! and only write the other, so neither tells them an rkey.
//!
//! A receiver may be stopped between its claim and its read, and the sender cannot wait for ever. So a
//! sender that finds a claim writes a *notice* to the receiver, which looks there just before each read of
//! data. Once the reads under way have had time to end, the rkey can be killed after all. Only a receiver
//! that was stopped between that look and its post still meets the dead rkey.

mod exposure;
mod gets;
mod rkeys;

pub(crate) use gets::{Gets, give_notice};
pub(crate) use rkeys::{Rkeys, Tables};
use uct_ib::Device;
use uct_ib::verbs::Verbs;

/// About how many bytes a second get through the copies at both ends of eager packets.
const COPY_BANDWIDTH: f64 = 4e9;
/// About what a rendezvous adds: a bind, the claim, and the ATS.
const OVERHEAD_SECONDS: f64 = 5e-6;

/// The length from which the wire makes up for that: 32 KiB at 100 Gb/s. It never does if each message must be
/// registered anew.
pub(crate) fn pays_from<V: Verbs>(device: &Device<V>) -> Option<usize> {
    let port = device.verbs().port();
    let saved_per_byte = COPY_BANDWIDTH.recip() - (port.bandwidth as f64).recip();
    let pays = saved_per_byte > 0.0 && port.max_window > 0 && device.why_uncached().is_none();
    pays.then(|| ((OVERHEAD_SECONDS / saved_per_byte) as u32 as usize).next_multiple_of(8 << 10))
}
