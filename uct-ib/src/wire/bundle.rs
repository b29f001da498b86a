//! Several messages in one packet.
//!
//! A bundle is a series of records: a kind, a word, a 16-bit length, and that many bytes.

use uct_api::{Error, Header, LinkId, Payload, Sink, Slot};

/// The bytes of a record in front of its payload.
pub(crate) const RECORD: usize = 11;

/// What a carrier carries besides a payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The header of a single message.
    pub header: Header,
    /// Whether the payload is a bundle of messages instead.
    pub bundled: bool,
}

impl Frame {
    pub(crate) const BUNDLE: Self = Self { header: Header::new(0, 0), bundled: true };

    /// The frame of one message.
    #[inline]
    pub const fn single(header: Header) -> Self {
        Self { header, bundled: false }
    }

    /// Hands the messages to the sink, and says how many there were.
    #[inline(always)]
    pub(crate) fn deliver(
        self,
        link: LinkId,
        payload: Payload<'_>,
        sink: &mut dyn Sink,
    ) -> Result<usize, Error> {
        if self.bundled {
            return unbundle(link, payload, sink);
        }
        sink.message(link, self.header, payload);
        Ok(1)
    }
}

/// Appends the message that `fill` writes, of up to `capacity` bytes, which is less than 64 KiB.
#[inline]
pub(crate) fn append_record(
    bundle: &mut Vec<u8>,
    header: Header,
    capacity: usize,
    fill: &mut dyn FnMut(&mut Slot<'_>),
) {
    let mut record = [header.kind; RECORD];
    record[1..9].copy_from_slice(&header.word.to_le_bytes());
    bundle.extend_from_slice(&record);
    let end = bundle.len();
    let len = Slot::append(bundle, capacity, fill) as u16;
    bundle[end - 2..end].copy_from_slice(&len.to_le_bytes());
}

fn unbundle(link: LinkId, mut rest: Payload<'_>, sink: &mut dyn Sink) -> Result<usize, Error> {
    const CUT_SHORT: Error = Error::protocol("a bundle of messages is cut short");
    let mut count = 0;
    while !rest.is_empty() {
        let [kind, word @ .., low, high] = rest.take::<RECORD>().ok_or(CUT_SHORT)?;
        let len = u16::from_le_bytes([low, high]).into();
        let payload = Some(rest.take_up_to(len)).filter(|payload| payload.len() == len);
        sink.message(link, Header::new(kind, u64::from_le_bytes(word)), payload.ok_or(CUT_SHORT)?);
        count += 1;
    }
    Ok(count)
}
