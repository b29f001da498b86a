//! The cap on a lane's announcements of tagged messages, each of which the receiver has to remember.
//!
//! The sender counts those that have no answer yet, and waits at its cap. The cap starts low and the
//! receiver raises it on request, so a link that announces little needs no message for this.

/// The highest cap that a sender may start with.
const FIRST: u32 = 1 << 10;
/// The most by which one request raises it.
const STEP: u32 = 1 << 16;

fn narrow(count: impl TryInto<u32>) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// The sender's side.
#[derive(Debug)]
pub(crate) struct Cap {
    pub(crate) open: u32,
    limit: u32,
    asked: bool,
}

impl Cap {
    /// Peers mostly share their settings, so it starts no higher than we would allow them.
    pub(crate) fn new(our_own_most: usize) -> Self {
        Self { open: 0, limit: narrow(our_own_most).clamp(1, FIRST), asked: false }
    }

    pub(crate) fn is_reached(&self) -> bool {
        self.open >= self.limit
    }

    /// The limit to name in a request for more, unless one is on its way.
    pub(crate) fn ask(&mut self) -> Option<u32> {
        (!std::mem::replace(&mut self.asked, true)).then_some(self.limit)
    }

    pub(crate) fn raise(&mut self, limit: u64) {
        self.limit = self.limit.max(narrow(limit));
        self.asked = false;
    }
}

/// The receiver's side.
#[derive(Debug)]
pub(crate) struct Quota {
    pub(crate) held: u32,
    granted: u32,
    /// The cap to give the sender once there is room, or 0.
    wanted: u32,
}

impl Default for Quota {
    fn default() -> Self {
        Self { held: 0, granted: FIRST, wanted: 0 }
    }
}

impl Quota {
    pub(crate) fn is_spent(&self) -> bool {
        self.held >= self.granted
    }

    /// The sender has reached `limit`. At `most` it gets no answer, and waits for a match.
    pub(crate) fn request(&mut self, limit: u64, most: usize) {
        let limit = narrow(limit).min(self.granted);
        let raised = limit.saturating_add(limit.min(STEP)).min(narrow(most));
        self.wanted = if raised > limit { raised } else { 0 };
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.wanted > 0
    }

    /// Returns the sender's new cap.
    pub(crate) fn grant(&mut self) -> u32 {
        self.granted = self.granted.max(self.wanted);
        std::mem::take(&mut self.wanted)
    }
}
