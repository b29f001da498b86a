//! Retransmissions and delayed acknowledgements.
//!
//! Sending a packet only marks its link. The next tick, which has a clock, starts the timer.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use uct_api::{Error, ErrorKind, LinkId};
use uct_ib::ops::{Iface, Time};
use uct_ib::verbs::Verbs;

use super::state::Marks;
use super::{Link, Links, UdOps};
use crate::reliability::{ACK_DELAY, Timeouts, Timer};

/// With each such number of timeouts, the peer is pinged. A packet has no return address, so a peer
/// that has forgotten the link cannot say so.
const PING_EVERY: u8 = 4;
/// How many idle links' room for packets is kept for others.
const SPARE_STORAGE: usize = 64;

const SILENT: Error = Error::new(ErrorKind::TimedOut, "the peer acknowledges no datagrams");

#[derive(Debug, Default)]
pub(crate) struct Timers {
    touched: Vec<LinkId>,
    /// An entry counts only if its time is its link's `timer`.
    retransmissions: BinaryHeap<Reverse<(Time, LinkId)>>,
    acks: VecDeque<(Time, LinkId)>,
}

impl Timers {
    pub(crate) fn next_due(&self) -> Time {
        if !self.touched.is_empty() {
            return Time::START;
        }
        self.next_retransmission().min(self.acks.front().map_or(Time::NEVER, |next| next.0))
    }

    fn next_retransmission(&self) -> Time {
        self.retransmissions.peek().map_or(Time::NEVER, |next| next.0.0)
    }
}

impl<V: Verbs> UdOps<V> {
    /// The link is about to send, or has had an acknowledgement.
    #[inline]
    pub(crate) fn touch(&mut self, link: &mut Link<V>) {
        if link.state.marks.add(Marks::TOUCHED) {
            self.timers.touched.push(link.id());
            link.state.sender.reuse_storage(&mut self.spare_storage);
        }
    }

    #[inline]
    pub(crate) fn ack_later(&mut self, link: &mut Link<V>, now: Time) {
        if link.state.marks.add(Marks::DELAYING) {
            self.timers.acks.push_back((now + ACK_DELAY, link.id()));
        }
    }

    pub(crate) fn run_timers(&mut self, iface: &mut Iface<V>, links: &mut Links<V>) {
        while let Some(&(_, id)) = self.timers.acks.front().filter(|next| next.0 <= iface.now()) {
            self.timers.acks.pop_front();
            if let Some(link) = links.alive(id) {
                link.state.marks -= Marks::DELAYING;
                self.ack_now(link);
            }
        }
        while self.timers.next_retransmission() <= iface.now()
            && let Some(Reverse((due, id))) = self.timers.retransmissions.pop()
        {
            if let Some(link) = links.alive(id).filter(|link| link.state.timer == due) {
                link.state.timer = Time::NEVER;
                self.check_sender(iface, link);
            }
        }
        while let Some(id) = self.timers.touched.pop() {
            if let Some(link) = links.alive(id) {
                link.state.marks -= Marks::TOUCHED;
                self.check_sender(iface, link);
            }
        }
    }

    fn check_sender(&mut self, iface: &mut Iface<V>, link: &mut Link<V>) {
        let limits = Timeouts {
            longest_wait: iface.timeout().longest_wait(),
            give_up: iface.timeout().of_link(link).limit(),
        };
        let due = match link.state.sender.on_time(iface.now().as_nanos(), limits) {
            Timer::Idle => {
                let has_room = self.spare_storage.len() < SPARE_STORAGE;
                self.spare_storage.extend(link.state.sender.take_storage().filter(|_| has_room));
                return;
            }
            Timer::GiveUp => return iface.fail(link, SILENT),
            Timer::Wait(due) => due,
            Timer::Resend(timeouts, due) => {
                if timeouts.is_multiple_of(PING_EVERY) {
                    iface.schedule_ping(link.id());
                }
                self.advance(iface, link);
                due
            }
        };
        let due = Time::START + Duration::from_nanos(due);
        // An entry that is due too soon just finds that it has to wait.
        if due < link.state.timer {
            link.state.timer = due;
            self.timers.retransmissions.push(Reverse((due, link.id())));
        }
    }
}
