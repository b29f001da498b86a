//! Send credit: a connection sends only what the peer's kernel can hold while the peer is stopped.
//!
//! Bytes that wait in our kernel behind a zero receive window (rwnd) are not safe. Once we have
//! closed the socket, any byte from the peer resets it, and the kernel gives it up after some
//! minutes anyway. A socket filter could hide the peer's bytes, but new kernels allow one only to
//! root. Bytes that the peer's kernel has acknowledged stay readable whatever follows.
//!
//! Credit has two sources. One is the peer's rwnd, which is enough while the peer keeps up. But
//! that starts small, and its opening wakes nobody. So when credit runs low we send an ack request.
//! The ack wakes us, and grants [`PEER_BUFFER`] bytes beyond the request.

use crate::limits::PEER_BUFFER;

/// Room that is kept for control frames, which never wait.
const SLACK: u64 = 4 << 10;

/// Offsets count a connection's output from its start.
#[derive(Debug)]
pub(super) struct Credit {
    /// The offset up to which the peer's kernel has room.
    edge: u64,
    /// The room that the peer has when it has read everything, as far as we know.
    size: u64,
    /// The offset of the outstanding ack request.
    ack_request: Option<u64>,
}

impl Default for Credit {
    fn default() -> Self {
        Self { edge: PEER_BUFFER as u64, size: PEER_BUFFER as u64, ack_request: None }
    }
}

impl Credit {
    /// How many bytes may follow the offset `end`.
    pub(super) fn room(&self, end: u64) -> usize {
        self.edge.saturating_sub(end + SLACK).try_into().unwrap_or(usize::MAX)
    }

    /// The offset beyond which the rwnd should be read again. That is early enough for an ack to
    /// come while the peer still has something to read.
    pub(super) fn check_at(&self) -> u64 {
        self.edge.saturating_sub(if self.ack_request.is_some() { SLACK } else { self.size / 2 })
    }

    /// Records that the peer's rwnd reaches `edge`. Returns true if an ack request must be sent at
    /// `end`, because the credit is low or is less than `len`.
    pub(super) fn update(&mut self, edge: u64, end: u64, len: usize) -> bool {
        self.edge = self.edge.max(edge);
        let room = self.edge.saturating_sub(end);
        self.size = self.size.max(room);
        // The step from here to `check_at` keeps two checks a quarter of the size apart.
        let is_low = room < self.size / 4 * 3 || self.room(end) < len;
        let must_request = is_low && self.ack_request.is_none();
        if must_request {
            self.ack_request = Some(end);
        }
        must_request
    }

    /// The peer has read everything before `offset`.
    pub(super) fn on_ack(&mut self, offset: u64) {
        self.edge = self.edge.max(offset + PEER_BUFFER as u64);
        if self.ack_request.take_if(|ack_request| *ack_request <= offset).is_some() {
            self.size = self.edge - offset;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many checks and ack requests 64 MiB take, if the peer reads at once and has this rwnd.
    fn costs(rwnd: u64) -> (usize, usize) {
        let (mut credit, mut checks, mut requests) = (Credit::default(), 0, 0);
        for end in (0..64 << 20).step_by(1024) {
            if end + 1024 > credit.check_at() {
                checks += 1;
                if credit.update(end + rwnd, end, 1024) {
                    requests += 1;
                    credit.on_ack(end);
                }
            }
            assert!(credit.room(end) >= 1024);
        }
        (checks, requests)
    }

    #[test]
    fn a_peer_that_keeps_up_costs_few_checks_and_with_a_wide_rwnd_no_ack_request() {
        assert_eq!(costs(4 << 20), (32, 0));
        for rwnd in [0, 64 << 10, 300 << 10, 390 << 10] {
            let (checks, requests) = costs(rwnd);
            assert!(checks <= 512 && requests <= 256, "{rwnd}: {checks}, {requests}");
        }
    }

    #[test]
    fn one_ack_request_is_out_at_a_time_and_an_older_reply_does_not_end_it() {
        let (mut credit, end) = (Credit::default(), PEER_BUFFER as u64);
        assert!(credit.update(0, end, 1));
        credit.on_ack(10);
        assert!(!credit.update(0, end, 1));
        assert_eq!(credit.room(end), 0);
        credit.on_ack(end);
        assert_eq!(credit.room(end), PEER_BUFFER - SLACK as usize);
    }
}
