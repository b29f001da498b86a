//! Putting the pieces that the lanes bring back in order, once each.

use std::collections::BTreeMap;

use uct_api::{Error, Header, Payload};

use super::wire::{MALFORMED, OVERHEAD, WINDOW};

/// The most that is held of pieces which have come early. An honest peer stays within the window.
const MAX_EARLY: u64 = 2 * WINDOW;

/// A message, or some bulk data.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece<B> {
    pub(super) header: Header,
    pub(super) is_bulk: bool,
    pub(super) bytes: B,
}

impl Piece<Payload<'_>> {
    pub(super) fn extent(&self) -> u64 {
        self.bytes.len() as u64 + if self.is_bulk { 0 } else { OVERHEAD }
    }

    /// Drops what lies before `position` of a piece that starts at `start`, and says whether anything is left.
    fn skip_to(&mut self, start: u64, position: u64) -> bool {
        let stale = position.saturating_sub(start);
        if self.is_bulk {
            self.bytes.take_up_to(stale.try_into().unwrap_or(usize::MAX));
        }
        if self.is_bulk { !self.bytes.is_empty() } else { stale == 0 }
    }
}

impl Piece<Box<[u8]>> {
    fn view(&self) -> Piece<Payload<'_>> {
        Piece { header: self.header, is_bulk: self.is_bulk, bytes: self.bytes[..].into() }
    }
}

#[derive(Debug, Default)]
pub(super) struct Reorder {
    /// The position up to which all has been delivered.
    pub(super) delivered: u64,
    /// By position. They do not overlap.
    early: BTreeMap<u64, Piece<Box<[u8]>>>,
    held: u64,
}

impl Reorder {
    pub(super) fn has_early(&self) -> bool {
        !self.early.is_empty()
    }

    /// Takes the piece at `start`, and delivers all that is due by that.
    #[inline]
    pub(super) fn accept(
        &mut self,
        start: u64,
        piece: Piece<Payload<'_>>,
        mut deliver: impl FnMut(Header, Payload<'_>),
    ) -> Result<(), Error> {
        if start > self.delivered {
            return self.hold(start, piece);
        }
        self.pass_on(start, piece, &mut deliver);
        self.release(deliver);
        Ok(())
    }

    #[inline]
    fn pass_on(
        &mut self,
        start: u64,
        mut piece: Piece<Payload<'_>>,
        deliver: &mut impl FnMut(Header, Payload<'_>),
    ) {
        if piece.skip_to(start, self.delivered) {
            self.delivered += piece.extent();
            deliver(piece.header, piece.bytes);
        }
    }

    /// Delivers the early pieces that have become due.
    #[inline]
    pub(super) fn release(&mut self, mut deliver: impl FnMut(Header, Payload<'_>)) {
        while let Some(first) =
            self.early.first_entry().filter(|first| *first.key() <= self.delivered)
        {
            let (start, piece) = first.remove_entry();
            self.held -= piece.bytes.len() as u64 + OVERHEAD;
            self.pass_on(start, piece.view(), &mut deliver);
        }
    }

    /// Keeps what is new of a piece. Bulk data that comes again may be cut in other places.
    fn hold(&mut self, mut start: u64, mut piece: Piece<Payload<'_>>) -> Result<(), Error> {
        loop {
            let before = self.early.range(..=start).next_back();
            let known = before.map_or(0, |(start, piece)| start + piece.view().extent());
            if !piece.skip_to(start, known) {
                return Ok(());
            }
            if known > start {
                start = known;
                continue;
            }
            let next = self.early.range(start..).next().filter(|_| piece.is_bulk);
            let bytes = piece
                .bytes
                .take_up_to(next.map_or(usize::MAX, |(next, _)| (next - start) as usize));
            self.held += bytes.len() as u64 + OVERHEAD;
            if self.held > MAX_EARLY {
                return Err(MALFORMED);
            }
            self.early.insert(
                start,
                Piece {
                    header: piece.header,
                    is_bulk: piece.is_bulk,
                    bytes: bytes.to_vec().into(),
                },
            );
            if piece.bytes.is_empty() {
                return Ok(());
            }
            start += bytes.len() as u64;
        }
    }
}
