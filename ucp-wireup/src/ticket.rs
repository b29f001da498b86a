//! What the ticket of a lane tells the side that accepts it.
//!
//! | Bits | Field |
//! |---|---|
//! | 63 | the name is a client's, and no pair's number |
//! | 62 | the endpoint is multipath |
//! | 61 | the endpoint must exist already |
//! | 60 | the endpoint is patient |
//! | 59 | the lane may be declined for the QP budget |
//! | 48 to 58 | the lane's id |
//! | 0 to 47 | the name |

use uct_api::{LaneId, Ticket};
const NAME_BITS: u32 = 48;
const LANE_BITS: u32 = 11;

/// Whose lane it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Name {
    /// The number of the pair, as the accepting side knows it.
    Pair(u32),
    /// The random bits that a client has sent with its connection request.
    Client(u64),
}

impl Name {
    pub(crate) fn client(random: u64) -> Self {
        Self::Client(random & ((1 << NAME_BITS) - 1))
    }

    pub(crate) fn bits(self) -> u64 {
        match self {
            Self::Pair(number) => number.into(),
            Self::Client(bits) => bits,
        }
    }
}

/// A lane of a multipath endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Membership {
    pub(crate) lane: LaneId,
    pub(crate) must_exist: bool,
    pub(crate) is_optional: bool,
}

impl Membership {
    /// The id of the lane that is opened after `lane`.
    pub(crate) fn next(lane: LaneId) -> LaneId {
        LaneId((lane.0 + 1) % (1 << LANE_BITS))
    }
}

/// A [`Ticket`], by its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LaneTicket {
    pub(crate) name: Name,
    pub(crate) is_patient: bool,
    pub(crate) multipath: Option<Membership>,
}

impl LaneTicket {
    pub(crate) fn new(name: Name, is_patient: bool) -> Self {
        Self { name, is_patient, multipath: None }
    }

    pub(crate) fn pack(self) -> Ticket {
        let bit = |index: u32, is_set: bool| u64::from(is_set) << index;
        let name = match self.name {
            Name::Pair(number) => number.into(),
            Name::Client(bits) => bits | bit(63, true),
        };
        let multipath = self.multipath.map_or(0, |it| {
            bit(62, true)
                | bit(61, it.must_exist)
                | bit(59, it.is_optional)
                | u64::from(it.lane.0) << NAME_BITS
        });
        Ticket(name | multipath | bit(60, self.is_patient))
    }

    pub(crate) fn unpack(Ticket(bits): Ticket) -> Option<Self> {
        let bit = |index: u32| bits >> index & 1 == 1;
        let name = if bit(63) {
            Name::client(bits)
        } else {
            Name::Pair((bits & ((1 << NAME_BITS) - 1)).try_into().ok()?)
        };
        let lane = LaneId((bits >> NAME_BITS) as u16 % (1 << LANE_BITS));
        let multipath =
            bit(62).then(|| Membership { lane, must_exist: bit(61), is_optional: bit(59) });
        Some(Self { name, is_patient: bit(60), multipath }).filter(|ticket| ticket.pack().0 == bits)
    }
}
