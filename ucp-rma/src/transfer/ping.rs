//! Sharing the copies of a list of short blocks with a target that polls.
//!
//! The kernel looks each range's pages up, and so is a third as fast as messages. But those need the target. So the
//! origin sends a ping, copies through the kernel meanwhile, and goes on with messages if the target's program answers. Only
//! a list with a notification does so, since its target has to take part anyway.

use ucp_core::{Control, Core, Id, Lane};
use uct_api::{EndpointId, Error};

use super::{Plan, Running, Way};
use crate::copier::Copier;
use crate::{Rma, kind};

/// With fewer ranges, the list would be over before the answer.
const FEWEST_RANGES: usize = 2 * RANGES_A_STEP;
/// The kernel is quick enough with ranges of this mean length.
const LONG_RANGE: usize = 32 << 10;
/// How many ranges are copied between two looks for the answer.
pub(super) const RANGES_A_STEP: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ping {
    Unsent,
    Sent,
    Answered,
}

impl Ping {
    /// Pings the target of a transfer of `len` bytes, if that would pay and the lane has room.
    pub(super) fn send(lane: &mut Lane<'_>, id: Id, plan: &Plan, len: usize) -> Self {
        let ranges = plan.places.count();
        let pays = plan.notification.is_some()
            && matches!(plan.remote.copier(), Some(Copier::Attached(_)))
            && ranges >= FEWEST_RANGES
            && len / ranges < LONG_RANGE;
        if pays && lane.send(kind::PING, id.to_wire(), &[]).is_ok() {
            Self::Sent
        } else {
            Self::Unsent
        }
    }
}

impl Rma {
    pub(crate) fn on_ping(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        id: u64,
    ) -> Result<(), Error> {
        if !self.is_with_helper {
            core.endpoints.reply(ep, Control::new(kind::PONG, id));
        }
        Ok(())
    }

    /// The transfer may be over, so a stale id is no error.
    pub(crate) fn on_pong(&mut self, core: &mut Core, ep: EndpointId, id: Id) -> Result<(), Error> {
        self.resume_transfer(core, ep, id, |transfer| {
            if let Running { way: way @ Way::Copy, ping: ping @ Ping::Sent, .. } = transfer {
                *way = Way::Messages;
                *ping = Ping::Answered;
            }
        });
        Ok(())
    }
}
