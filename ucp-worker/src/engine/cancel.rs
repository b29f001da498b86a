//! Getting a buffer back before its operation has run its course.

use ucp_core::{Handle, Place, Work};
use ucp_rndv::Aside;
use uct_api::{Error, ErrorKind, LinkId, WorkerId};

use super::{Engine, Plane};

/// The longest send that is copied aside to meet a deadline.
const MAX_ASIDE: usize = 64 << 20;

const CANCELLED: Error = Error::new(ErrorKind::Cancelled, "the request was withdrawn");
const UNDECIDED: Error =
    Error::new(ErrorKind::TimedOut, "the peer does not answer, and may yet receive the message");
const UNANSWERED: Error =
    Error::new(ErrorKind::TimedOut, "the peer does not answer, and may yet carry out the atomic");

/// Which outcome won when an operation was cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cancel {
    /// The operation has ended as [`Cancelled`](ErrorKind::Cancelled), and had no effect.
    Cancelled,
    /// The operation is over or has matched, and ends as it would have anyway.
    TooLate,
    /// The peer was asked to forget the send. The request will end either as cancelled or as
    /// delivered, and what it says is what happened.
    Pending,
}

impl Engine {
    pub(crate) fn cancel(&mut self, handle: &Handle) -> Cancel {
        let router = &mut self.plane.router;
        let Some(place) = router.core.requests.place(handle) else { return Cancel::TooLate };
        let withdrawn = match place {
            Place::Posted(_) | Place::Probing(_) => router.tags.withdraw(&mut router.core, place),
            Place::Queued(link) => {
                // What waited behind it for credit may need none.
                router.core.lanes.schedule(link);
                let op = router.core.lanes.get(link).and_then(|lane| {
                    match lane.find_queued(|op| op.is(handle) && op.sent() == 0) {
                        Some(position) => lane.take_queued(position),
                        None => lane.withdraw_flush(handle),
                    }
                });
                op.inspect(|op| match op.work() {
                    Work::Put | Work::Get | Work::Atomic => router.rma.forget(link, op),
                    Work::SendActive => router.actives.forget(link, op.tag()),
                    _ => {}
                })
            }
            Place::Sending(link, id) => {
                if router.transfers.retract(&mut router.core, link, id) {
                    self.serve_now();
                    return Cancel::Pending;
                }
                None
            }
            Place::Flushing(link, id) => {
                router.core.lanes.get(link).and_then(|l| l.flushes.remove(id))
            }
            Place::Ending(link) => router.ends.get(link).and_then(|end| end.remove_waiter(handle)),
            Place::Leading(group) => self.groups.remove(group),
            Place::Listening(listener) => router.listeners.withdraw(listener, handle),
            Place::Accessing(link, id) => {
                router.rma.withdraw(&mut router.core, link, id, Work::Get)
            }
            Place::Writing(link) => router.streams.withdraw_write(&mut router.core, link, handle),
            Place::Reading(peer) => router.streams.withdraw_read(&mut router.core, peer, handle),
            Place::Attending => router.actives.withdraw(handle),
            // Such as a receive whose bytes have begun to come.
            _ => None,
        };
        let Some(op) = withdrawn else { return Cancel::TooLate };
        self.requests().fail(op, CANCELLED);
        self.serve_now();
        Cancel::Cancelled
    }

    pub(crate) fn cancel_reads(&mut self, peer: WorkerId) {
        let router = &mut self.plane.router;
        router.streams.fail_reads(&mut router.core, peer, CANCELLED);
    }

    /// Cancels an operation that would otherwise wait for a message or a client that nobody wants.
    pub(crate) fn withdraw_unmatched(&mut self, handle: &Handle) {
        self.stop_awaiting(handle);
        let place = self.requests().place(handle);
        if let Some(
            Place::Posted(_)
            | Place::Probing(_)
            | Place::Listening(_)
            | Place::Ending(_)
            | Place::Reading(_)
            | Place::Attending,
        ) = place
        {
            self.cancel(handle);
        }
    }

    /// Ends a matched receive whose bytes are going to another buffer. The next receive gets them.
    fn stop_awaiting(&mut self, handle: &Handle) {
        let router = &mut self.plane.router;
        if let Some(place @ Place::Awaiting(_)) = router.core.requests.place(handle)
            && let Some(op) = router.tags.withdraw(&mut router.core, place)
        {
            router.core.requests.fail(op, CANCELLED);
        }
    }

    /// Completes an operation that could not be cancelled, by letting it go on without its buffer if it can.
    pub(crate) fn set_aside(&mut self, handle: &Handle, has_stalled: bool) {
        self.stop_awaiting(handle);
        let Plane { ports, router, .. } = &mut self.plane;
        let core = &mut router.core;
        match core.requests.place(handle) {
            Some(place @ (Place::Queued(link) | Place::Writing(link))) => {
                let op = match (place, core.lanes.get(link)) {
                    (Place::Queued(_), Some(lane)) => {
                        lane.find_queued(|op| op.is(handle)).and_then(|at| lane.queued_mut(at))
                    }
                    _ => router.streams.queued(link, handle),
                };
                if let Some(op) = op.filter(|op| op.capacity() <= MAX_ASIDE) {
                    let original = core.requests.set_aside(op);
                    core.requests.succeed(original);
                }
            }
            Some(Place::Accessing(link, id)) => {
                if let Some(op) = router.rma.withdraw(core, link, id, Work::Atomic) {
                    let error =
                        core.lanes.get(link).map_or(UNANSWERED, |l| UNANSWERED.with_peer(l.name()));
                    core.requests.fail(op, error);
                }
            }
            Some(Place::Sending(link, id)) => {
                let Some(lane) = core.lanes.live(link) else { return };
                let port = &mut ports[lane.transport.index()];
                let undecided = UNDECIDED.with_peer(lane.name());
                match router.transfers.set_aside(core, port, link, id, MAX_ASIDE, has_stalled) {
                    Aside::Matched(op) => core.requests.succeed(op),
                    Aside::Undecided(op) => core.requests.fail(op, undecided),
                    Aside::InUse => {}
                }
            }
            _ => {}
        }
    }

    /// The link that a started transfer waits for, and a count that grows as bytes move on it.
    pub(crate) fn movement(&mut self, handle: &Handle) -> Option<(LinkId, u64)> {
        let router = &mut self.plane.router;
        match router.core.requests.place(handle)? {
            Place::Assembling(link) => Some((link, router.tags.assembled(link) as u64)),
            Place::Sending(link, _) | Place::Receiving(link, _) => {
                Some((link, router.transfers.moved(link)))
            }
            Place::Queued(link) | Place::Accessing(link, _) => Some((link, router.rma.moved(link))),
            Place::Writing(link) => Some((link, router.streams.moved(link))),
            _ => None,
        }
    }

    /// Fails a link, because that is the only way left to get a buffer back.
    pub(crate) fn abandon(&mut self, link: LinkId) {
        let cause = "a transfer stalled past its deadline, so its endpoint was given up";
        self.plane.router.core.lanes.fail(link, Error::new(ErrorKind::TimedOut, cause));
        self.serve_now();
    }
}
