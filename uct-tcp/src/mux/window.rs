//! How far a connection's output may go: no further than the peer's kernel takes it unaided.
//!
//! Bytes that wait in our kernel behind a closed window are not safe. Once we have closed the socket,
//! any byte from the peer resets it, and the kernel gives it up after some minutes anyway. A socket
//! filter could hide the peer's bytes, but new kernels allow one only to root. Bytes that the peer's
//! kernel has acknowledged stay readable whatever follows.
//!
//! Two things show that the peer has room. One is the window that it advertises, which is enough while
//! it keeps up. But that starts small, and its opening wakes nobody. So when room runs low we nudge the
//! peer. The reply wakes us, and shows room for [`PEER_BUFFER`] bytes behind the nudge.

use crate::limits::PEER_BUFFER;

/// Room that is kept for control frames, which never wait.
const SLACK: u64 = 4 << 10;

/// Offsets count a connection's output from its start.
#[derive(Debug)]
pub(super) struct Window {
    /// The offset up to which the peer's kernel has room.
    edge: u64,
    /// The room that the peer has when it has read everything, as far as we know.
    size: u64,
    /// The offset of the nudge whose reply we wait for.
    nudge: Option<u64>,
}

impl Default for Window {
    fn default() -> Self {
        Self { edge: PEER_BUFFER as u64, size: PEER_BUFFER as u64, nudge: None }
    }
}

impl Window {
    /// How many bytes may follow the offset `end`.
    pub(super) fn room(&self, end: u64) -> usize {
        self.edge.saturating_sub(end + SLACK).try_into().unwrap_or(usize::MAX)
    }

    /// The offset beyond which the kernel should be asked again. That is early enough for the reply
    /// to a nudge to come while the peer still has something to read.
    pub(super) fn check_at(&self) -> u64 {
        self.edge.saturating_sub(if self.nudge.is_some() { SLACK } else { self.size / 2 })
    }

    /// Takes the kernel's word that the peer has room up to `edge`. Returns true if a nudge must be
    /// sent at `end`, because the room is low or is less than `len`.
    pub(super) fn update(&mut self, edge: u64, end: u64, len: usize) -> bool {
        self.edge = self.edge.max(edge);
        let room = self.edge.saturating_sub(end);
        self.size = self.size.max(room);
        // The step from here to `check_at` keeps two checks a quarter of the size apart.
        let is_low = room < self.size / 4 * 3 || self.room(end) < len;
        let must_nudge = is_low && self.nudge.is_none();
        if must_nudge {
            self.nudge = Some(end);
        }
        must_nudge
    }

    /// The peer has read everything before `offset`.
    pub(super) fn on_nudged(&mut self, offset: u64) {
        self.edge = self.edge.max(offset + PEER_BUFFER as u64);
        if self.nudge.take_if(|nudge| *nudge <= offset).is_some() {
            self.size = self.edge - offset;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many checks and nudges 64 MiB take, if the peer reads at once and advertises `advertised`.
    fn costs(advertised: u64) -> (usize, usize) {
        let (mut window, mut checks, mut nudges) = (Window::default(), 0, 0);
        for end in (0..64 << 20).step_by(1024) {
            if end + 1024 > window.check_at() {
                checks += 1;
                if window.update(end + advertised, end, 1024) {
                    nudges += 1;
                    window.on_nudged(end);
                }
            }
            assert!(window.room(end) >= 1024);
        }
        (checks, nudges)
    }

    #[test]
    fn a_peer_that_keeps_up_costs_few_checks_and_with_a_wide_window_no_nudge() {
        assert_eq!(costs(4 << 20), (32, 0));
        for advertised in [0, 64 << 10, 300 << 10, 390 << 10] {
            let (checks, nudges) = costs(advertised);
            assert!(checks <= 512 && nudges <= 256, "{advertised}: {checks}, {nudges}");
        }
    }

    #[test]
    fn one_nudge_is_out_at_a_time_and_an_older_reply_does_not_end_it() {
        let (mut window, end) = (Window::default(), PEER_BUFFER as u64);
        assert!(window.update(0, end, 1));
        window.on_nudged(10);
        assert!(!window.update(0, end, 1));
        assert_eq!(window.room(end), 0);
        window.on_nudged(end);
        assert_eq!(window.room(end), PEER_BUFFER - SLACK as usize);
    }
}
