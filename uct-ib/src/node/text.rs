//! Greetings and answers, which may take several letters.

#![forbid(unsafe_code)]

use uct_api::MAX_PRIVATE_DATA;
use zerocopy::{FromBytes, IntoBytes};

use crate::carrier::Terms;
use crate::wire::{PART, Part};

/// The bodies of the letters that carry `text`, which is no longer than [`MAX_PRIVATE_DATA`].
pub(super) fn parts(terms: Terms, text: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..part_count(text.len())).map(move |index| {
        let part = Part { terms, text_len: (text.len() as u16).into(), index: index as u8 };
        [part.as_bytes(), &text[index * PART..text.len().min((index + 1) * PART)]].concat()
    })
}

fn part_count(len: usize) -> usize {
    len.div_ceil(PART).max(1)
}

/// A body is not a part of the text that the others belong to.
#[derive(Debug)]
pub(super) struct Misfit;

/// A text whose parts come in any order, and any number of times.
#[derive(Debug, Default)]
pub(super) struct Text {
    pub(super) bytes: Vec<u8>,
    /// A bit for each part that has come.
    parts: u32,
}

impl Text {
    /// Takes a letter's body. Returns the sender's terms if the text is whole.
    pub(super) fn add(&mut self, body: &[u8]) -> Result<Option<Terms>, Misfit> {
        let (part, bytes) = Part::read_from_prefix(body).map_err(|_| Misfit)?;
        let (len, index) = (usize::from(part.text_len.get()), usize::from(part.index));
        if len > MAX_PRIVATE_DATA || index >= part_count(len) {
            return Err(Misfit);
        }
        let range = index * PART..len.min((index + 1) * PART);
        if bytes.len() != range.len() || self.parts != 0 && len != self.bytes.len() {
            return Err(Misfit);
        }
        self.bytes.resize(len, 0);
        self.bytes[range].copy_from_slice(bytes);
        self.parts |= 1 << index;
        Ok((self.parts.count_ones() as usize == part_count(len)).then_some(part.terms))
    }
}

#[cfg(test)]
mod tests;
