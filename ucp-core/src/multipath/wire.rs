//! The messages between the two ends of a multipath endpoint. Words in a payload are little-endian.
//!
//! All that one end sends forms one sequence. A message takes up its length and [`OVERHEAD`], and bulk data its
//! length. Each lane carries pieces of that sequence, and starts at position zero.

use uct_api::{Error, LaneUse, Token};

use crate::ProtocolId;

const ID: ProtocolId = ProtocolId::MULTIPATH;

/// Word: the position up to which all has been delivered. Payload: the position that this lane has reached.
pub(super) const ACK: u8 = ID.kind(0);
/// Asks for an `ACK` on this lane.
pub(super) const PROBE: u8 = ID.kind(1);
/// Word: the position of the lane's next message.
pub(super) const SEEK: u8 = ID.kind(2);
/// Word: the position of the lane's next `DATA`. Payload: where that data ends, and the word and the kind with
/// which it is delivered.
pub(super) const BULK: u8 = ID.kind(3);
/// Payload: the next bytes of bulk data.
pub(super) const DATA: u8 = ID.kind(4);
/// Payload: the front of the lane's next message, which was made for a lane that takes longer ones.
pub(super) const PART: u8 = ID.kind(5);
/// Word: what the sender uses this lane for, as an index into [`USES`]. Payload: its bandwidth.
pub(super) const USE: u8 = ID.kind(6);
/// The sender has ended the endpoint. Word: the end of its sequence. Payload: as the word of an `ACK`.
pub(super) const BYE: u8 = ID.kind(7);
/// Part of the sequence. Word: an rkey's key. Payload: its lane, and then the lane, the address and the key of
/// each other rkey for the same buffer.
pub(super) const RKEYS: u8 = ID.kind(8);
/// Part of the sequence: those have ended. Word and payload: the start of an `RKEYS`.
pub(super) const RELEASED: u8 = ID.kind(9);

pub(super) const USES: [LaneUse; 3] = [LaneUse::Standby, LaneUse::Ordered, LaneUse::Rail];

/// About what it takes to keep a message, besides its bytes.
pub(super) const OVERHEAD: u64 = 64;
/// How far an end sends beyond what the other has acknowledged.
pub(super) const WINDOW: u64 = 16 << 20;
/// Most endpoints of a large job never send this much. Until then acks come early, and the sender keeps no spare room.
pub(super) const YOUNG: u64 = 256 << 10;
/// The longest message that is put together from parts.
pub(super) const MAX_MESSAGE: usize = 1 << 20;

pub(super) const MALFORMED: Error =
    Error::protocol("a message about the endpoint's lanes makes no sense");

/// What a token that we have given to a transport stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// A zero-copy send from the bulk data that starts here.
    Chunk(u64),
    /// The flush of the ordered lane that has this serial number.
    Flush(u64),
    /// The flush behind a probe.
    Probe,
    /// The part of a transfer that has this index.
    Part(usize),
}

/// Positions stay below 2⁶²: that takes a decade at 100 Gb/s.
impl From<Purpose> for Token {
    fn from(purpose: Purpose) -> Self {
        Self(match purpose {
            Purpose::Chunk(start) => start << 2,
            Purpose::Flush(serial) => serial << 2 | 1,
            Purpose::Probe => 2,
            Purpose::Part(index) => (index as u64) << 2 | 3,
        })
    }
}

impl From<Token> for Purpose {
    fn from(Token(bits): Token) -> Self {
        match bits & 3 {
            0 => Self::Chunk(bits >> 2),
            1 => Self::Flush(bits >> 2),
            2 => Self::Probe,
            _ => Self::Part((bits >> 2) as usize),
        }
    }
}
