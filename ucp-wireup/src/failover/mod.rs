//! The lanes of an endpoint that has several paths: fallback, failover, rails and the QP budget.
//!
//! The end that has the other's address *leads*: it opens lanes, and says what each is for. The other end follows,
//! but may move to any lane that works when its own does not. Neither sends before the peer has answered.
//!
//! An endpoint that waits for its peer is looked at once a *tick*. A lane in use that has brought nothing is probed,
//! and is *silent* if two ticks bring no answer. Silence alone never ends an endpoint, since its peer may only be
//! busy: it is left for a lane that does answer. An endpoint is lost only after a transport has failed its lane.

mod leader;
mod policy;

use uct_api::{Error, ErrorKind, LaneId, LaneUse, TransportId};

pub(crate) use self::leader::Leader;
pub use self::leader::PathState;
pub use self::policy::Policy;
pub(crate) use self::policy::{Site, qps};
use crate::Target;

/// A lane is silent once it has had so many probes in vain, or has been connecting for so many ticks.
const SILENT: u8 = 3;
/// For how many ticks a lane may take to replace one that has failed.
const GRACE: u32 = 8;
/// The most lanes that a peer may open for one endpoint.
const MAX_LANES: usize = 64;
/// The rank of a lane that the peer has opened.
const UNRANKED: u8 = u8::MAX;

const NO_ANSWER: Error = Error::new(ErrorKind::TimedOut, "the path does not answer");
const ENDED: Error = Error::new(ErrorKind::Reset, "the peer has ended the endpoint");

/// What happens to the lanes of a multipath endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathEvent {
    /// The peer has answered on this lane.
    Heard(LaneId),
    /// The peer uses this lane like this from now on.
    Chosen(LaneId, LaneUse),
    /// The lane is broken, or could not be opened.
    Failed(LaneId, Error),
    /// The transport is done with a lane that was closed, or has never had it.
    Drained(LaneId),
    /// The endpoint has begun to wait for its peer.
    Waiting,
    /// It moves much data.
    Busy,
    /// The peer has ended it.
    Bye,
    /// A tick has passed, for an endpoint that is [watched](crate::Wireup::take_watched).
    Tick {
        /// Whether it still waits for its peer.
        is_waiting: bool,
    },
}

/// What the worker must do to them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathCommand {
    /// Add a lane by connecting. Its path has this bandwidth. Success is an [`Opened`](crate::Input::Opened).
    Open(LaneId, TransportId, Target, u64),
    /// Add the lane that [came in](crate::Wireup::incoming), and answer on it.
    Join(LaneId, TransportId),
    /// Make the endpoint multipath, with the link of its connection request as lane 0.
    Adopt {
        /// Whether the peer waits for a first answer on it.
        answers: bool,
    },
    /// Send on the lane like this, and tell the peer so.
    Choose(LaneId, LaneUse),
    /// Send on the lane as the peer does.
    Follow(LaneId, LaneUse),
    /// Ask the peer for an answer on the lane.
    Probe(LaneId),
    /// Have its transport check that the peer is alive.
    Keepalive(LaneId),
    /// Abort the lane.
    Close(LaneId),
    /// Tell the peer that the endpoint ends.
    Bye,
    /// A path that the endpoint wanted is not used. It leaves by this transport and device.
    GaveUp(TransportId, Option<String>, Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Connecting,
    Up,
    Closing,
}

#[derive(Clone, Copy, Debug)]
struct Lane {
    id: LaneId,
    transport: TransportId,
    /// The index of its path at the leader.
    rank: u8,
    stage: Stage,
    usage: LaneUse,
    /// Whether the peer has answered since the last tick.
    was_heard: bool,
    /// How many probes have had no answer, or for how many ticks it has been connecting.
    silence: u8,
}

impl Lane {
    fn is_silent(&self) -> bool {
        self.silence >= SILENT
    }
}

/// The failure of the ordered lane, until another has answered.
#[derive(Clone, Copy, Debug)]
struct Loss {
    error: Error,
    ticks_left: u32,
}

/// One multipath endpoint's lanes.
#[derive(Debug)]
pub(crate) struct Paths {
    lanes: Vec<Lane>,
    leader: Option<Box<Leader>>,
    loss: Option<Box<Loss>>,
    /// Whether there has ever been an ordered lane.
    has_started: bool,
    /// Whether the lanes are probed at the next tick, even if nothing is awaited.
    needs_check: bool,
    /// Whether it is in the wireup's list for the next tick.
    pub(crate) is_watched: bool,
}

impl Paths {
    pub(crate) fn new(leader: Option<Leader>) -> Self {
        Self {
            lanes: Vec::new(),
            leader: leader.map(Box::new),
            loss: None,
            has_started: false,
            needs_check: false,
            is_watched: false,
        }
    }

    pub(crate) fn has_lanes(&self) -> bool {
        !self.lanes.is_empty()
    }

    fn ordered(&self) -> Option<Lane> {
        self.lanes.iter().find(|lane| lane.usage == LaneUse::Ordered).copied()
    }

    /// The transport of the ordered lane, or else of the best that is being tried.
    pub(crate) fn transport(&self) -> Option<TransportId> {
        self.ordered()
            .or_else(|| self.open_lanes().min_by_key(|lane| lane.rank).copied())
            .map(|lane| lane.transport)
    }

    fn open_lanes(&self) -> impl Iterator<Item = &Lane> + Clone {
        self.lanes.iter().filter(|lane| lane.stage != Stage::Closing)
    }

    fn find(&mut self, id: LaneId) -> Option<&mut Lane> {
        self.lanes.iter_mut().find(|lane| lane.id == id && lane.stage != Stage::Closing)
    }

    /// Whether there is anything to look at in the next tick.
    pub(crate) fn needs_tick(&self) -> bool {
        let is_unsettled = |lane: &Lane| lane.silence > 0 && lane.stage == Stage::Up;
        let searches = self.leader.is_some() && self.ordered().is_none();
        self.needs_check || self.loss.is_some() || searches || self.open_lanes().any(is_unsettled)
    }

    fn add(
        &mut self,
        (id, transport): (LaneId, TransportId),
        rank: u8,
        stage: Stage,
        site: &mut Site<'_>,
    ) {
        self.lanes.reserve_exact(1);
        self.lanes.push(Lane {
            id,
            transport,
            rank,
            stage,
            usage: LaneUse::Standby,
            was_heard: false,
            silence: 0,
        });
        site.count_lane(transport);
    }

    /// Takes a lane that the peer has opened, unless it has too many or repeats an id.
    pub(crate) fn accept(
        &mut self,
        id: LaneId,
        transport: TransportId,
        site: &mut Site<'_>,
    ) -> bool {
        let fits = self.leader.is_none()
            && self.lanes.len() < MAX_LANES
            && self.lanes.iter().all(|lane| lane.id != id);
        if fits {
            self.add((id, transport), UNRANKED, Stage::Up, site);
        }
        fits
    }

    /// Takes an event. An error is the end of the endpoint.
    pub(crate) fn handle(&mut self, event: PathEvent, site: &mut Site<'_>) -> Result<(), Error> {
        match event {
            PathEvent::Heard(id) => self.on_heard(id),
            PathEvent::Chosen(id, usage) => self.on_chosen(id, usage, site),
            PathEvent::Failed(id, error) => self.on_failed(id, error, site)?,
            PathEvent::Drained(id) => self.forget(id, site),
            PathEvent::Waiting | PathEvent::Busy => {
                self.needs_check = true;
                if let Some(leader) = &mut self.leader {
                    leader.note_traffic(event == PathEvent::Busy);
                }
            }
            PathEvent::Bye => return Err(ENDED),
            PathEvent::Tick { is_waiting } => self.on_tick(is_waiting, site)?,
        }
        self.settle(matches!(event, PathEvent::Tick { .. }), site)
    }

    pub(crate) fn forget(&mut self, id: LaneId, site: &mut Site<'_>) {
        for lane in self.lanes.extract_if(.., |lane| lane.id == id && lane.stage == Stage::Closing)
        {
            site.uncount_lane(lane.transport);
        }
    }

    fn on_heard(&mut self, id: LaneId) {
        let Some(lane) = self.find(id) else { return };
        lane.stage = Stage::Up;
        lane.was_heard = true;
        lane.silence = 0;
        let lane = *lane;
        self.loss = None;
        if let Some(leader) = &mut self.leader {
            leader.on_answer(lane.rank);
        }
    }

    /// The other end follows the leader, and says so if it leaves a lane for that.
    fn on_chosen(&mut self, id: LaneId, usage: LaneUse, site: &mut Site<'_>) {
        if let Some(leader) = &mut self.leader {
            leader.followed_on = Some(id);
            self.needs_check = true;
        } else if self.find(id).is_some() {
            let is_move = usage == LaneUse::Ordered
                && self.has_started
                && self.ordered().is_none_or(|ordered| ordered.id != id);
            self.set_use(id, usage);
            site.command(if is_move {
                PathCommand::Choose(id, usage)
            } else {
                PathCommand::Follow(id, usage)
            });
            // The leader may have closed others, over a path that cannot tell us.
            self.needs_check |= self.lanes.len() > 1;
        }
    }

    fn set_use(&mut self, id: LaneId, usage: LaneUse) {
        for lane in &mut self.lanes {
            if lane.id == id {
                lane.usage = usage;
            } else if usage == LaneUse::Ordered && lane.usage == usage {
                lane.usage = LaneUse::Standby;
            }
        }
        self.has_started |= usage == LaneUse::Ordered;
    }

    fn choose(&mut self, id: LaneId, usage: LaneUse, site: &mut Site<'_>) {
        self.set_use(id, usage);
        site.command(PathCommand::Choose(id, usage));
    }

    fn close(&mut self, id: LaneId, site: &mut Site<'_>) {
        if let Some(lane) = self.find(id) {
            lane.stage = Stage::Closing;
            lane.usage = LaneUse::Standby;
            site.command(PathCommand::Close(id));
        }
    }

    /// Closes a lane that does not work.
    fn give_up(&mut self, lane: Lane, error: Error, site: &mut Site<'_>) {
        let is_wanted = lane.usage != LaneUse::Standby
            || self.ordered().is_none_or(|ordered| lane.rank < ordered.rank);
        self.close(lane.id, site);
        if let Some(leader) = &mut self.leader {
            leader.on_failure(lane.rank, error, is_wanted, site);
        }
    }

    pub(crate) fn close_all(&mut self, site: &mut Site<'_>) {
        site.command(PathCommand::Bye);
        for id in self.open_lanes().map(|lane| lane.id).collect::<Vec<_>>() {
            self.close(id, site);
        }
    }

    fn on_failed(&mut self, id: LaneId, error: Error, site: &mut Site<'_>) -> Result<(), Error> {
        let Some(lane) = self.find(id).map(|lane| *lane) else { return Ok(()) };
        self.give_up(lane, error, site);
        self.needs_check |= lane.stage == Stage::Up;
        let is_last = self.open_lanes().all(|lane| lane.stage != Stage::Up);
        if error.kind() == ErrorKind::Protocol
            || is_last && site.has_heard_fin && error.kind() == ErrorKind::Reset
        {
            return Err(error);
        }
        if lane.stage == Stage::Connecting {
            let loss = self.loss.as_deref().map(|loss| loss.error);
            return match &self.leader {
                Some(leader) if is_last => leader.judge_refusal(lane.rank, error, loss, site),
                _ => Ok(()),
            };
        }
        if (lane.usage == LaneUse::Ordered || is_last) && self.loss.is_none() {
            // After its FIN, a peer that answers on no other path has ended.
            let (ticks_left, error) = (
                site.grace(error, self.leader.is_some()),
                if site.has_heard_fin { ENDED } else { error },
            );
            self.loss = Some(Box::new(Loss { error, ticks_left }));
            if let Some(leader) = &mut self.leader {
                leader.retry_all();
            }
            for lane in self.lanes.iter_mut().filter(|lane| lane.stage == Stage::Up) {
                probe(lane, site);
            }
        }
        Ok(())
    }

    fn on_tick(&mut self, is_waiting: bool, site: &mut Site<'_>) -> Result<(), Error> {
        if let Some(loss) = &mut self.loss {
            loss.ticks_left = loss.ticks_left.checked_sub(1).ok_or(loss.error)?;
        }
        let is_checking = std::mem::replace(&mut self.needs_check, is_waiting)
            || self.open_lanes().any(|lane| lane.stage == Stage::Up && lane.silence > 0);
        // Silence on one lane means that its path is down only if the peer answers on another.
        if self.ordered().is_some_and(|ordered| ordered.was_heard) {
            let silent =
                self.open_lanes().filter(|lane| lane.stage == Stage::Up && lane.is_silent());
            for lane in silent.copied().collect::<Vec<_>>() {
                self.give_up(lane, NO_ANSWER, site);
            }
        }
        let is_in_doubt = self.leader.is_none()
            || self.ordered().is_none_or(|ordered| !ordered.was_heard && ordered.silence > 0);
        for lane in &mut self.lanes {
            match lane.stage {
                _ if std::mem::take(&mut lane.was_heard) => {}
                Stage::Connecting => lane.silence = lane.silence.saturating_add(1),
                Stage::Up
                    if is_checking
                        && (is_in_doubt || lane.silence > 0 || lane.usage != LaneUse::Standby) =>
                {
                    probe(lane, site)
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Asks for a keepalive on the lanes that need one. The leader also probes, since only it could mend a path
    /// that the other end is waiting on.
    pub(crate) fn keepalive(&mut self, site: &mut Site<'_>) {
        // A peer may die between accepting a link and its first answer.
        for lane in self.open_lanes() {
            if site.needs_keepalive(lane.transport) {
                site.command(PathCommand::Keepalive(lane.id));
            }
        }
        let ordered = self.ordered();
        if let Some(leader) = &mut self.leader {
            leader.review_idleness(ordered.map(|lane| lane.transport), site);
            self.needs_check = true;
            // An answer from before a rest shows nothing.
            self.lanes.iter_mut().for_each(|lane| lane.was_heard = false);
        }
    }

    /// Opens, chooses and closes lanes until they are as they should be.
    pub(crate) fn settle(&mut self, is_tick: bool, site: &mut Site<'_>) -> Result<(), Error> {
        self.search(is_tick, site)?;
        if let Some(better) = self.better_lane(site) {
            let silent = self.open_lanes().filter(|lane| {
                lane.is_silent()
                    && (lane.usage == LaneUse::Ordered
                        || !self.has_started && lane.rank < better.rank)
            });
            for lane in silent.copied().collect::<Vec<_>>() {
                match (&mut self.leader, lane.stage) {
                    // It goes on trying, and takes over if it answers.
                    (Some(leader), Stage::Connecting) => leader.note_cause(lane.rank, NO_ANSWER),
                    _ => self.give_up(lane, NO_ANSWER, site),
                }
            }
            if let Some(leader) = &mut self.leader {
                leader.followed_on.get_or_insert(better.id);
            }
            self.choose(better.id, LaneUse::Ordered, site);
        }
        self.improve(site);
        Ok(())
    }

    /// The lane that should replace the ordered one, if any.
    fn better_lane(&self, site: &Site<'_>) -> Option<Lane> {
        let ordered = self.ordered();
        let is_left = |lane: &Lane| {
            self.leader.as_ref().is_some_and(|leader| leader.yields(lane.transport, site))
        };
        let working = self.open_lanes().filter(|lane| {
            lane.stage == Stage::Up && lane.silence == 0 && lane.usage != LaneUse::Ordered
        });
        let best = *working.filter(|lane| !is_left(lane)).min_by_key(|lane| lane.rank)?;
        let takes_over = match ordered {
            Some(ordered) => ordered.is_silent() || best.rank < ordered.rank || is_left(&ordered),
            None if self.has_started => true,
            // A better lane gets its time to answer, so that a peer which was only slow does not start on the worse.
            None => {
                self.leader.is_some()
                    && self.open_lanes().all(|lane| lane.rank >= best.rank || lane.is_silent())
            }
        };
        takes_over.then_some(best)
    }
}

fn probe(lane: &mut Lane, site: &mut Site<'_>) {
    lane.silence = lane.silence.saturating_add(1);
    site.command(PathCommand::Probe(lane.id));
}
