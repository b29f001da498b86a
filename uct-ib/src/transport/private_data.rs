//! The private data of a connection request or its answer, which may take several wireup datagrams.

#![forbid(unsafe_code)]

use uct_api::MAX_PRIVATE_DATA;
use zerocopy::{FromBytes, IntoBytes};

use crate::ops::QpParams;
use crate::wire::{PART, Part};

/// The bodies of the wireup datagrams that carry `data`, which is no longer than [`MAX_PRIVATE_DATA`].
pub(super) fn parts(qp_params: QpParams, data: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..part_count(data.len())).map(move |index| {
        let part = Part { qp_params, total_len: (data.len() as u16).into(), index: index as u8 };
        [part.as_bytes(), &data[index * PART..data.len().min((index + 1) * PART)]].concat()
    })
}

fn part_count(len: usize) -> usize {
    len.div_ceil(PART).max(1)
}

/// A body is not a part of the data that the others belong to.
#[derive(Debug)]
pub(super) struct Mismatch;

/// Private data whose parts come in any order, and any number of times.
#[derive(Debug, Default)]
pub(super) struct PrivateData {
    pub(super) bytes: Vec<u8>,
    /// A bit for each part that has come.
    parts: u32,
}

impl PrivateData {
    /// Takes a wireup datagram's body. Returns the sender's QP parameters once the data is whole.
    pub(super) fn add(&mut self, body: &[u8]) -> Result<Option<QpParams>, Mismatch> {
        let (part, bytes) = Part::read_from_prefix(body).map_err(|_| Mismatch)?;
        let (len, index) = (usize::from(part.total_len.get()), usize::from(part.index));
        if len > MAX_PRIVATE_DATA || index >= part_count(len) {
            return Err(Mismatch);
        }
        let range = index * PART..len.min((index + 1) * PART);
        if bytes.len() != range.len() || self.parts != 0 && len != self.bytes.len() {
            return Err(Mismatch);
        }
        self.bytes.resize(len, 0);
        self.bytes[range].copy_from_slice(bytes);
        self.parts |= 1 << index;
        Ok((self.parts.count_ones() as usize == part_count(len)).then_some(part.qp_params))
    }
}

#[cfg(test)]
mod tests;
