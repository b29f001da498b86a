//! Greetings and answers, which may take several letters.

use uct_api::MAX_GREETING;
use zerocopy::{FromBytes, IntoBytes};

use crate::Terms;
use crate::wire::{PART, Part};

/// The bodies of the letters that carry `text`, which is no longer than [`MAX_GREETING`].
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
        if len > MAX_GREETING || index >= part_count(len) {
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
mod tests {
    use super::*;

    #[test]
    fn parts_in_reverse_and_twice_make_the_text() {
        for len in [0, 1, PART, PART + 1, MAX_GREETING] {
            let sent: Vec<u8> = (0..len).map(|at| (at % 251) as u8).collect();
            let (bodies, mut text) = (parts([7; 40], &sent).collect::<Vec<_>>(), Text::default());
            for body in bodies[1..].iter().rev().flat_map(|body| [body, body]) {
                assert_eq!(text.add(body).unwrap(), None);
            }
            assert_eq!(text.add(&bodies[0]).unwrap(), Some([7; 40]));
            assert_eq!(text.bytes, sent);
        }
    }

    #[test]
    fn a_part_of_another_text_or_of_a_wrong_length_is_refused() {
        let first = |len: usize| parts([0; 40], &vec![0; len]).next().unwrap();
        let mut text = Text::default();
        assert!(text.add(&first(MAX_GREETING + 1)).is_err());
        assert!(text.add(&first(2 * PART)[..PART]).is_err());
        assert!(text.add(&first(2 * PART)).is_ok());
        assert!(text.add(&first(3 * PART)).is_err());
    }
}
