//! Values that the program's own functions turn into bytes, and lists of buffers.

use uct_api::{Error, ErrorKind};

/// How many bytes one call of [`Pack::pack`] or [`Unpack::unpack`] handles at most.
pub(crate) const PIECE: usize = 64 << 10;

pub(crate) const PACKED_WRONGLY: Error = Error::new(
    ErrorKind::InvalidInput,
    "a pack function wrote nothing, or claimed more than its piece",
);

/// A value that can be turned into the bytes of a message.
pub trait Pack {
    /// How many bytes that makes.
    fn packed_len(&self) -> usize;

    /// Writes the bytes from `offset` on to the front of `piece`, and says how many: at least one.
    /// Each call starts where the last one ended.
    ///
    /// # Errors
    /// Any. It becomes that of the operation.
    fn pack(&mut self, offset: usize, piece: &mut [u8]) -> Result<usize, Error>;
}

/// A value that can take the bytes of a message.
pub trait Unpack {
    /// How many bytes it can take.
    fn capacity(&self) -> usize;

    /// Takes the bytes from `offset` on. Each call starts where the last one ended.
    ///
    /// # Errors
    /// Any. It becomes that of the operation.
    fn unpack(&mut self, offset: usize, piece: &[u8]) -> Result<(), Error>;
}

/// Replaces the contents of `bytes` with the packed `value`, which has `len` bytes.
///
/// # Errors
/// That of the value, or if it writes nothing or there is no memory.
pub fn pack(
    value: &mut (impl Pack + ?Sized),
    len: usize,
    bytes: &mut Vec<u8>,
) -> Result<(), Error> {
    bytes.clear();
    bytes
        .try_reserve_exact(len)
        .map_err(|_| Error::new(ErrorKind::Limit, "there is no memory to pack the message"))?;
    let mut offset = 0;
    while offset < len {
        bytes.resize(len.min(offset + PIECE), 0);
        offset += pack_piece(value, offset, &mut bytes[offset..])?;
    }
    Ok(())
}

/// Fills most of `piece` with the bytes from `offset` on, and says how many. A function that packs only whole elements
/// could do nothing with the last few bytes of room.
pub(crate) fn pack_piece(
    value: &mut (impl Pack + ?Sized),
    offset: usize,
    piece: &mut [u8],
) -> Result<usize, Error> {
    let mut done = 0;
    while done == 0 || piece.len() - done >= PIECE / 2 {
        let written = value.pack(offset + done, &mut piece[done..])?;
        if !(1..=piece.len() - done).contains(&written) {
            return Err(PACKED_WRONGLY);
        }
        done += written;
    }
    Ok(done)
}

/// Hands `value` the bytes of a message from `offset` on.
///
/// # Errors
/// That of the value.
pub fn unpack(
    value: &mut (impl Unpack + ?Sized),
    offset: usize,
    bytes: &[u8],
) -> Result<(), Error> {
    bytes
        .chunks(PIECE)
        .enumerate()
        .try_for_each(|(n, piece)| value.unpack(offset + n * PIECE, piece))
}

/// Several buffers that count as one: a message is gathered from them, or scattered over them, in
/// order. Any of them may be empty.
#[derive(Clone, Debug)]
pub struct Iov<B> {
    entries: Vec<B>,
    /// The entry that was used last, and the offset at which it starts.
    cursor: (usize, usize),
}

impl<B> Iov<B> {
    /// These buffers.
    pub fn new(entries: impl IntoIterator<Item = B>) -> Self {
        Self { entries: entries.into_iter().collect(), cursor: (0, 0) }
    }

    /// The buffers.
    pub fn into_entries(self) -> Vec<B> {
        self.entries
    }

    /// The buffers, to look at.
    pub fn entries(&self) -> &[B] {
        &self.entries
    }

    /// The buffers, to change.
    pub fn entries_mut(&mut self) -> &mut [B] {
        self.cursor = (0, 0);
        &mut self.entries
    }
}

impl<B: AsRef<[u8]>> Iov<B> {
    /// The entry that holds the byte at `offset`, and where in it.
    fn seek(&mut self, offset: usize) -> Result<(&mut B, usize), Error> {
        let (mut index, mut start) = if offset < self.cursor.1 { (0, 0) } else { self.cursor };
        while let Some(len) = self.entries.get(index).map(|entry| entry.as_ref().len()) {
            if offset - start < len {
                self.cursor = (index, start);
                return Ok((&mut self.entries[index], offset - start));
            }
            (index, start) = (index + 1, start + len);
        }
        Err(Error::new(ErrorKind::InvalidInput, "the offset lies beyond the last iov entry"))
    }
}

impl<B: AsRef<[u8]>> Pack for Iov<B> {
    fn packed_len(&self) -> usize {
        self.entries.iter().fold(0, |sum, entry| sum.saturating_add(entry.as_ref().len()))
    }

    fn pack(&mut self, offset: usize, piece: &mut [u8]) -> Result<usize, Error> {
        let (entry, within) = self.seek(offset)?;
        let rest = &entry.as_ref()[within..];
        let len = rest.len().min(piece.len());
        piece[..len].copy_from_slice(&rest[..len]);
        Ok(len)
    }
}

impl<B: AsRef<[u8]> + AsMut<[u8]>> Unpack for Iov<B> {
    fn capacity(&self) -> usize {
        self.packed_len()
    }

    fn unpack(&mut self, mut offset: usize, mut piece: &[u8]) -> Result<(), Error> {
        while !piece.is_empty() {
            let (entry, within) = self.seek(offset)?;
            let room = &mut entry.as_mut()[within..];
            let (now, later) = piece.split_at(room.len().min(piece.len()));
            room[..now.len()].copy_from_slice(now);
            (offset, piece) = (offset + now.len(), later);
        }
        Ok(())
    }
}
