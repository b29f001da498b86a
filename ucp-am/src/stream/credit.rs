//! The credit that a reader gives each link.

use ucp_core::{Control, Core, Kind};
use uct_api::LinkId;

use super::{BASE_WINDOW, MAX_WINDOW};

/// What becomes of a link's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Intake {
    Kept,
    /// Nobody can read them. They are still credited, so that their writer can finish and close.
    Dropped,
    /// The writer has shut down.
    Ended,
}

/// The reader's account of one link's credit.
#[derive(Debug)]
pub(super) struct Window {
    pub(super) state: Intake,
    pub(super) credit: u64,
    pub(super) size: u64,
    /// Bytes that were read and not yet credited again.
    freed: u64,
}

impl Default for Window {
    fn default() -> Self {
        Self { state: Intake::Kept, credit: BASE_WINDOW, size: BASE_WINDOW, freed: 0 }
    }
}

impl Window {
    #[inline]
    pub(super) fn free(&mut self, core: &mut Core, link: LinkId, len: usize) {
        self.freed += len as u64;
        if self.freed >= self.size / 4 && self.state != Intake::Ended {
            self.grant(core, link);
        }
    }

    #[cold]
    fn grant(&mut self, core: &mut Core, link: LinkId) {
        let keeps_up = self.credit + self.freed == self.size;
        let wanted = if keeps_up { self.size.min(MAX_WINDOW - self.size) } else { 0 };
        let growth = core.lanes.borrow_window(wanted);
        let grant = std::mem::take(&mut self.freed) + growth;
        (self.credit, self.size) = (self.credit + grant, self.size + growth);
        core.lanes.reply(link, Control::new(Kind::StreamCredit, grant));
    }
}
