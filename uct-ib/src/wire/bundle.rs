//! Several messages in one packet.
//!
//! A bundle is a series of records: a word, a 16-bit length, a kind, and that many bytes.

use uct_api::{Error, Header, LinkId, Payload, Sink, Slot};
use zerocopy::little_endian::{U16, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

/// The bytes of a record in front of its payload.
pub(crate) const RECORD: usize = size_of::<Record>();

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Record {
    word: U64,
    len: U16,
    kind: u8,
}

impl Record {
    #[inline(always)]
    fn new(header: Header, len: usize) -> Self {
        Self { kind: header.kind, word: header.word.into(), len: (len as u16).into() }
    }
}

/// What a transport carries besides a payload.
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
    let front = bundle.len()..bundle.len() + RECORD;
    bundle.resize(front.end, 0);
    let len = Slot::append(bundle, capacity, fill);
    bundle[front].copy_from_slice(Record::new(header, len).as_bytes());
}

/// Appends a message of up to 64 bytes if the bundle has room for it, and says whether it had. That
/// takes no call, so the caller saves no registers.
#[inline(always)]
pub(crate) fn append_tiny(
    bundle: &mut Vec<u8>,
    most: usize,
    header: Header,
    payload: &[u8],
) -> bool {
    let size = RECORD + payload.len();
    let room = bundle.capacity() - bundle.len();
    let fits = payload.len() <= 64 && size <= room && bundle.len() + size <= most;
    if fits {
        Slot::append(
            bundle,
            size,
            #[inline(always)]
            |slot| {
                slot.put(Record::new(header, payload.len()).as_bytes());
                slot.put(payload);
            },
        );
    }
    fits
}

fn unbundle(link: LinkId, mut rest: Payload<'_>, sink: &mut dyn Sink) -> Result<usize, Error> {
    const CUT_SHORT: Error = Error::protocol("a bundle of messages is cut short");
    let mut count = 0;
    while !rest.is_empty() {
        let record: Record = transmute!(rest.take::<RECORD>().ok_or(CUT_SHORT)?);
        let (header, len) = (Header::new(record.kind, record.word.get()), record.len.get().into());
        let payload = Some(rest.take_up_to(len)).filter(|payload| payload.len() == len);
        sink.message(link, header, payload.ok_or(CUT_SHORT)?);
        count += 1;
    }
    Ok(count)
}
