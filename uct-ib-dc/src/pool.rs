//! The DCIs, and carrying out what their [state machines](crate::dci) decide.
//!
//! An assigned DCI is *moved* into its link's state, so no two links can post to one.

use std::time::Duration;

use uct_api::{Error, LinkId};
use uct_ib::Mishap;
use uct_ib::ops::{Iface, Time};
use uct_ib::verbs::{Psn, QpSpec, Transition, Verbs};
use uct_ib_rc::protocol::{DEPTH, RcOps, retries};

use crate::dci::{Action, Event, State};
use crate::{Assignment, Link, Links};

/// A DCI on which its link posts nothing is taken back after one or two of these.
const PERIOD: Duration = Duration::from_micros(50);

#[derive(Debug)]
struct Dci<V: Verbs> {
    state: State,
    /// The QP, while it is free.
    qp: Option<V::Qp>,
    /// The link of the last assignment, and whether that was for a keepalive.
    link: Option<LinkId>,
    for_keepalive: bool,
}

#[derive(Debug)]
pub(crate) struct Pool<V: Verbs> {
    dcis: Vec<Dci<V>>,
    free: Vec<u8>,
    /// How many are not destroyed, and how many of those are assigned for keepalives.
    pub(crate) count: usize,
    pub(crate) keepalives: usize,
    /// Whether one has come back since this was cleared.
    pub(crate) has_moved: bool,
    /// When the next [`Event::Timer`] is due.
    pub(crate) timer: Time,
}

impl<V: Verbs> Pool<V> {
    pub(crate) fn new(iface: &Iface<V>) -> Result<Self, Error> {
        let (dcis, free) = Default::default();
        let mut pool =
            Self { dcis, free, count: 0, keepalives: 0, has_moved: false, timer: Time::NEVER };
        pool.grow(iface).map(|()| pool)
    }

    #[inline]
    pub(crate) fn free(&self) -> usize {
        self.free.len()
    }

    /// Makes one more DCI, in place of a destroyed one if there is any.
    #[cold]
    pub(crate) fn grow(&mut self, iface: &Iface<V>) -> Result<(), Error> {
        let mut qp = iface.verbs().create_qp(iface.cq(), QpSpec::Dci { sends: DEPTH })?;
        make_ready(iface, &mut qp)?;
        if self.count == self.dcis.len() {
            self.dcis.push(Dci {
                state: State::Destroyed,
                qp: None,
                link: None,
                for_keepalive: false,
            });
        }
        if let Some((index, dci)) =
            (0..).zip(&mut self.dcis).find(|(_, dci)| dci.state == State::Destroyed)
        {
            dci.state.handle(Event::Created);
            dci.qp = Some(qp);
            self.free.push(index);
            self.count += 1;
        }
        Ok(())
    }

    /// Gives a free DCI to a link that has none. Returns false if none is free.
    #[inline]
    pub(crate) fn assign(&mut self, link: &mut Link<V>, for_keepalive: bool) -> bool {
        let Some(index) = self.free.pop() else { return false };
        let dci = &mut self.dcis[usize::from(index)];
        dci.state.handle(Event::Assign);
        dci.link = Some(link.id());
        dci.for_keepalive = for_keepalive;
        self.keepalives += usize::from(for_keepalive);
        link.state.qp = dci.qp.take();
        link.state.extra.dci = Some(index);
        true
    }

    /// Some DCI may be left reserved, so the timer has to run.
    pub(crate) fn start_timer(&mut self) {
        if self.timer == Time::NEVER {
            self.timer = Time::START;
        }
    }

    #[inline(always)]
    fn step(&mut self, link: &Link<V>, event: Event) -> Option<Action> {
        self.dcis[usize::from(link.state.extra.dci?)].state.handle(event)
    }

    /// The link has had its chance to post, or a WR of its has completed.
    #[inline(always)]
    pub(crate) fn on_activity(&mut self, link: &mut Link<V>) {
        if !link.state.is_idle() {
            self.step(link, Event::Posted);
        } else if link.is_alive() && self.step(link, Event::Idle) == Some(Action::Reclaim) {
            self.take_back(link);
        }
    }

    /// A WR of the link has completed with an error.
    #[cold]
    pub(crate) fn on_send_error(&mut self, iface: &mut Iface<V>, link: &mut Link<V>, error: Error) {
        if self.step(link, Event::SendError) == Some(Action::Blame) {
            iface.fail(link, error);
        }
    }

    /// Takes an event of the end of a link, and does what follows from it.
    pub(crate) fn on_ending(
        &mut self,
        rc: &mut RcOps<V, Assignment>,
        iface: &mut Iface<V>,
        link: &mut Link<V>,
        event: Event,
    ) {
        match (self.step(link, event), &mut link.state.qp) {
            (Some(Action::Drain), Some(qp)) => {
                // If this fails, the WRs complete in their own time, or the drain times out.
                let _ = iface.verbs().modify(qp, Transition::Error);
                // After a failed post, the last WR in the ledger may have no completion of its own.
                if !link.state.is_idle() {
                    rc.post_marker(iface, link);
                }
            }
            (Some(Action::Reset), Some(qp)) => {
                let reset = iface
                    .verbs()
                    .modify(qp, Transition::Reset)
                    .and_then(|()| make_ready(iface, qp));
                match reset {
                    Ok(()) => iface.note(Mishap::Recovered),
                    Err(error) => {
                        ucs_log::warn!("a DCI could not be reset, so it is replaced: {error}")
                    }
                }
                self.on_ending(
                    rc,
                    iface,
                    link,
                    reset.map_or(Event::ResetFailed, |()| Event::ResetDone),
                );
            }
            (Some(Action::Reclaim | Action::Destroy), _) => self.take_back(link),
            _ => {}
        }
    }

    /// Ends an assignment. The QP is kept if the DCI is free now, and otherwise destroyed.
    #[inline]
    fn take_back(&mut self, link: &mut Link<V>) {
        let Some(index) = link.state.extra.dci.take() else { return };
        let (dci, qp) = (&mut self.dcis[usize::from(index)], link.state.qp.take());
        self.keepalives -= usize::from(dci.for_keepalive);
        if dci.state == State::Free {
            dci.qp = qp;
            self.free.push(index);
            self.has_moved = true;
        } else {
            self.count -= 1;
        }
    }

    /// Takes back the DCIs whose links have not used them.
    pub(crate) fn tick(&mut self, now: Time, links: &mut Links<V>) {
        if now < self.timer {
            return;
        }
        for index in 0..self.dcis.len() {
            let dci = &mut self.dcis[index];
            if dci.state.handle(Event::Timer) == Some(Action::Reclaim)
                && let Some(link) = dci.link.and_then(|id| links.get(id))
            {
                self.take_back(link);
            }
        }
        let is_needed = self.dcis.iter().any(|dci| dci.state == State::Expiring);
        self.timer = if is_needed { now + PERIOD } else { Time::NEVER };
    }
}

/// Takes a DCI from the reset state to RTS.
fn make_ready<V: Verbs>(iface: &Iface<V>, qp: &mut V::Qp) -> Result<(), Error> {
    let verbs = iface.verbs();
    verbs.modify(qp, Transition::Init)?;
    verbs.modify(qp, Transition::ReadyToReceive(None))?;
    verbs.modify(qp, Transition::ReadyToSend(Psn(0), Some(retries(iface, u8::MAX))))
}
