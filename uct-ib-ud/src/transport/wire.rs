//! The two kinds of datagram. All numbers are little-endian.

use uct_api::Header;
use uct_ib::ops::{Frame, LinkKey};
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::reliability::{Serial, Transmission};

pub(crate) const HEADER: usize = size_of::<PacketHeader>();

/// What follows the header. It is never zero, which is a wireup datagram's first byte.
pub(crate) mod content {
    pub(crate) const MESSAGE: u8 = 1;
    pub(crate) const BUNDLE: u8 = 2;
    /// The bits of an [`Ack`](crate::reliability::Ack), whose echo is in place of the stamp.
    pub(crate) const ACK: u8 = 3;
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct PacketHeader {
    pub(crate) content: u8,
    /// Whether an acknowledgement should come without delay.
    pub(crate) ack_request: u8,
    kind: u8,
    unused: u8,
    number: U32,
    pub(crate) stamp: U32,
    /// The sender of this datagram has all packets before this one.
    pub(crate) delivered: U32,
    pub(crate) key: U64,
    word: U64,
}

impl PacketHeader {
    #[inline]
    pub(crate) fn of_packet(
        key: LinkKey,
        frame: Frame,
        transmission: Transmission,
        delivered: Serial,
    ) -> Self {
        Self {
            content: if frame.bundled { content::BUNDLE } else { content::MESSAGE },
            ack_request: transmission.ack_request.into(),
            kind: frame.header.kind,
            unused: 0,
            number: transmission.number.0.into(),
            stamp: transmission.stamp.0.into(),
            delivered: delivered.0.into(),
            key: key.to_bits().into(),
            word: frame.header.word.into(),
        }
    }

    pub(crate) fn of_ack(key: LinkKey, delivered: Serial, echo: Serial, ack_request: bool) -> Self {
        let (key, delivered, stamp) = (key.to_bits().into(), delivered.0.into(), echo.0.into());
        Self {
            content: content::ACK,
            ack_request: ack_request.into(),
            stamp,
            delivered,
            key,
            ..Self::default()
        }
    }

    #[inline]
    pub(crate) fn frame(&self) -> Frame {
        let header = Header::new(self.kind, self.word.get());
        Frame { header, bundled: self.content == content::BUNDLE }
    }

    #[inline]
    pub(crate) fn transmission(&self) -> Transmission {
        let (number, stamp) = (Serial(self.number.get()), Serial(self.stamp.get()));
        Transmission { number, stamp, ack_request: self.ack_request != 0 }
    }
}

/// [`QpParams`](uct_ib::ops::QpParams), as this transport reads them.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct UdParams {
    pub(crate) mtu: U16,
    /// How many packets the peer may have in flight.
    pub(crate) window: U16,
    pub(crate) unused: [u8; 36],
}
