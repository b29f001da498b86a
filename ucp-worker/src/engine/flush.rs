//! Flushes.
//!
//! At its turn in the lane's queue, a flush waits for the earlier stream writes and for the announced
//! sends whose bytes are due. Only the receiver knows which long sends have matched, so if any are open the
//! flush asks it first. After that the transport, or a sync of accesses, confirms the arrival.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ucp_core::{Handle, Kind, Op, Port, Started, Work};
use uct_api::{Error, LinkId};

use super::Engine;
use super::ends::Role;
use super::router::{Chore, Router};
use crate::fork::FORKED;

/// After so long without an answer, the peer counts as stopped, and the sends as not matched.
const ANSWER_GRACE: Duration = Duration::from_millis(250);

/// A flush's tag says how far it has come.
const NEW: u64 = 0;
const HAS_ASKED: u64 = 1;

/// The flushes that have asked their peers: when each stops waiting, its link and its epoch. Oldest first.
#[derive(Debug, Default)]
pub(super) struct Questions(VecDeque<(Instant, LinkId, u64)>);

impl Questions {
    pub(super) fn due(&self) -> Option<Instant> {
        self.0.front().map(|question| question.0)
    }

    pub(super) fn add(&mut self, now: Instant, link: LinkId, epoch: u64) {
        self.0.push_back((now + ANSWER_GRACE, link, epoch));
    }
}

impl Router {
    pub(super) fn start_flush(&mut self, port: &mut Port, link: LinkId, mut op: Op) -> Started {
        let Some(lane) = self.core.lanes.live(link) else { return Started::NoRoom(op) };
        if op.tag() == NEW && self.transfers.has_sends(link) {
            if port.transport.send(link, Kind::Flush.header(op.sequence()), &[]).is_err() {
                return Started::NoRoom(op);
            }
            lane.note_question(op.sequence());
            self.chores.push_back(Chore::Asked(link, op.sequence()));
        }
        op.set_tag(HAS_ASKED);
        match lane.hold_flush(op) {
            Some(op) => self.rma.flush(&mut self.core, port, link, op),
            None => Started::Yes,
        }
    }

    pub(super) fn expire_questions(&mut self, now: Instant) {
        while let Some(&(_, link, epoch)) = self.questions.0.front().filter(|it| it.0 <= now) {
            self.questions.0.pop_front();
            self.core.lanes.note_answer(link, epoch);
        }
    }
}

impl Engine {
    pub(crate) fn flush(&mut self, link: LinkId) -> Handle {
        let lanes = &mut self.plane.router.core.lanes;
        if lanes.get(link).is_none_or(|lane| lane.is_sealed()) {
            let refusal = lanes.refusal(link);
            return self.finished(Err(refusal));
        }
        self.begin_flush(link)
    }

    /// The lane may be closing.
    fn begin_flush(&mut self, link: LinkId) -> Handle {
        let (handle, mut op) = self.start_bare(Work::Flush);
        op.set_tag(NEW);
        if let Some(lane) = self.plane.router.core.lanes.get(link) {
            op.set_sequence(lane.end_epoch());
        }
        self.start_or_enqueue(link, op);
        handle
    }

    /// Flushes every endpoint that is open or closing.
    pub(crate) fn flush_all(&mut self) -> Handle {
        self.flush_links(|role, has_sent| role != Role::Passive || has_sent)
    }

    /// The same, but not one that has nothing to deliver, and so would only wait for its peer.
    pub(crate) fn flush_used(&mut self) -> Handle {
        self.flush_links(|_, has_sent| has_sent)
    }

    fn flush_links(&mut self, is_wanted: impl Fn(Role, bool) -> bool) -> Handle {
        if self.is_inherited() {
            return self.finished(Err(FORKED));
        }
        let router = &mut self.plane.router;
        let links = router.ends.table.iter_mut().filter_map(|(link, end)| {
            let lane = router.core.lanes.live(link)?;
            let has_sent = lane.has_sent() || lane.has_queued();
            (is_wanted(end.role, has_sent) && (has_sent || !lane.is_sealed())).then_some(link)
        });
        let links: Vec<LinkId> = links.collect();
        let (handle, group) = self.found_group();
        for link in links {
            // An earlier flush may have given it the turn that ends its close.
            if self.plane.router.core.lanes.live(link).is_some() {
                let member = self.begin_flush(link);
                self.join(group, member);
            }
        }
        self.count_member(group, Ok(()));
        handle
    }

    /// Ends the flushes of a link that has ended with `error`. A graceful close that has succeeded covers
    /// them, and one by the peer that has lost nothing is no failure of the whole worker's flush.
    pub(super) fn end_flushes(&mut self, link: LinkId, flushes: Vec<Op>, error: Error) {
        let outcome = self.outcome(link).filter(|_| error.kind() != uct_api::ErrorKind::Cancelled);
        let was_closing = self.plane.router.ends.get(link).is_some_and(|end| end.was_closing());
        for op in flushes {
            let result = outcome.filter(|_| was_closing || op.is_member()).unwrap_or(Err(error));
            self.requests().finish(op, result);
        }
    }
}
