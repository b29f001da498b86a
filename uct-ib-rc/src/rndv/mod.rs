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
