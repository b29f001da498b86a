//! `--check`: every outstanding operation has its own buffer, and every message its own contents.

use anyhow::{Result, bail, ensure};

use super::{Payload, touched};
use crate::host;

#[derive(Debug)]
pub(crate) struct Checked {
    size: usize,
    spare: Vec<Vec<u8>>,
    /// Messages so far, those of the warm-up included.
    sent: u64,
    received: u64,
}

impl Checked {
    /// `count` is how many operations can be outstanding.
    pub(super) fn new(size: usize, count: usize) -> Result<Self> {
        host::ensure_memory(count, size)?;
        let spare = (0..count).map(|_| touched(size)).collect::<Result<_>>()?;
        Ok(Self { size, spare, sent: 0, received: 0 })
    }

    fn take(&mut self) -> Vec<u8> {
        self.spare.pop().expect("there is a buffer for each place in the windows")
    }
}

impl Payload for Checked {
    type Buffer = Vec<u8>;
    const CHECKS: bool = true;

    fn outgoing(&mut self) -> Vec<u8> {
        let mut buffer = self.take();
        fill(&mut buffer, self.sent);
        self.sent += 1;
        buffer
    }

    fn sent(&mut self, buffer: Vec<u8>) {
        self.spare.push(buffer);
    }

    fn incoming(&mut self) -> Vec<u8> {
        self.take()
    }

    fn received(&mut self, buffer: Vec<u8>) -> Result<()> {
        let (message, len, size) = (self.received, buffer.len(), self.size);
        ensure!(len == size, "check failed: message {message} has {len} bytes, not {size}");
        verify(&buffer, message)?;
        self.received += 1;
        self.spare.push(buffer);
        Ok(())
    }
}

/// Eight bytes of a message. They are scrambled so that data which is stale, or misplaced by any
/// distance, is wrong.
fn word(message: u64, index: usize) -> [u8; 8] {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = ((message + 1).wrapping_mul(ODD) ^ index as u64).wrapping_mul(ODD);
    (mixed ^ mixed >> 32).to_le_bytes()
}

fn fill(buffer: &mut [u8], message: u64) {
    let (words, tail) = buffer.as_chunks_mut();
    for (index, bytes) in words.iter_mut().enumerate() {
        *bytes = word(message, index);
    }
    tail.copy_from_slice(&word(message, words.len())[..tail.len()]);
}

fn verify(buffer: &[u8], message: u64) -> Result<()> {
    let words = buffer.as_chunks().0.iter().enumerate();
    let right = words.take_while(|(index, bytes)| **bytes == word(message, *index)).count();
    for (offset, &found) in buffer.iter().enumerate().skip(right * 8) {
        let due = word(message, offset / 8)[offset % 8];
        if found != due {
            bail!(
                "check failed: byte {offset} of message {message} is {found:#04x}, not {due:#04x}"
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
