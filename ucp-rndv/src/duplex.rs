//! Whether long messages go both ways at once, which leaves no core idle for a second copy.

use uct_api::{EndpointId, EndpointMap};

use crate::Transfers;

/// For how many receives an overlap is remembered. In an exchange, the slower side matches its messages before it
/// has started its sends.
const MEMORY: u8 = 16;

/// It looks only at the endpoints of the latest send and the latest receive.
#[derive(Debug, Default)]
pub(crate) struct Duplex {
    sent_on: Option<EndpointId>,
    received_on: Option<EndpointId>,
    receives_left: u8,
}

impl Duplex {
    pub(crate) fn on_send(&mut self, all: &EndpointMap<Transfers>, ep: EndpointId) {
        self.sent_on = Some(ep);
        if self.received_on.and_then(|ep| all.get(ep)).is_some_and(|it| !it.receives.is_empty()) {
            self.receives_left = MEMORY;
        }
    }

    /// Says whether this worker counts as sending.
    pub(crate) fn on_receive(&mut self, all: &EndpointMap<Transfers>, ep: EndpointId) -> bool {
        self.received_on = Some(ep);
        let is_sending =
            self.sent_on.and_then(|ep| all.get(ep)).is_some_and(|it| !it.sends.is_empty());
        self.receives_left = if is_sending { MEMORY } else { self.receives_left.saturating_sub(1) };
        self.receives_left > 0
    }
}
