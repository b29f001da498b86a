//! One rank's program: the all-to-all, a window of peers at a time, its parts in workloads, and the close.

use std::rc::Rc;
use std::time::{Duration, Instant};

use ucx_facade::{Deadline, Endpoint, Error, ErrorKind, Request, Selector, Worker};

use crate::blame::{Damage, Link, Way};
use crate::exchange::Exchange;
use crate::failure::Verdict;
use crate::job::Job;
use crate::station::Station;
use crate::workload::{Part, Script};
use crate::{Oracle, regions};

/// How many rounds a turn has at most. The clock stands still within one.
const ROUNDS: usize = 64;
/// How long a rank waits before it tries a refused `connect` again.
const RECONNECT: Duration = Duration::from_millis(2);

pub(crate) enum Phase {
    Exchanging,
    /// In the launcher's barrier.
    Waiting,
    /// Out of the barrier.
    Released,
    Closing(Request<()>),
    Closed,
    /// Until it drops its worker.
    Leaving(Instant),
}

pub(crate) struct Rank {
    me: usize,
    pub(crate) worker: Worker,
    pub(crate) phase: Phase,
    /// By peer.
    pub(crate) endpoints: Vec<Option<Endpoint>>,
    /// Those that workloads have dialled or accepted.
    dialled: Vec<(Link, Endpoint)>,
    pub(crate) part: Option<Box<Part>>,
    exchanges: Vec<Exchange>,
    forced: Vec<(usize, Request<()>)>,
    window: usize,
    /// How many peers it has turned to.
    step: usize,
    reconnect_at: Option<Instant>,
    /// Until then it computes, and only its helper runs.
    pub(crate) away_until: Option<Instant>,
}

impl Rank {
    pub(crate) fn new(me: usize, worker: Worker, ranks: usize, window: usize) -> Self {
        Self {
            me,
            worker,
            phase: Phase::Exchanging,
            endpoints: (0..ranks).map(|_| None).collect(),
            dialled: Vec::new(),
            part: None,
            exchanges: Vec::with_capacity(window),
            forced: Vec::new(),
            window,
            step: 0,
            reconnect_at: None,
            away_until: None,
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        !matches!(self.phase, Phase::Closed | Phase::Leaving(_))
    }

    fn way_to(&self, peer: usize) -> Way {
        Way { from: self.me, to: peer }
    }

    /// Runs the program or its helper. Says when to do so again, if no event comes first.
    pub(crate) fn turn(&mut self, station: &Station, job: &mut Job) -> Verdict<Option<Instant>> {
        let now = job.clock.now();
        self.away_until.take_if(|until| *until <= now);
        for _ in 0..ROUNDS {
            if let Some(until) = self.away_until {
                station.helper.run_due();
                let due = station.helper.next_due().or(self.worker.alarm());
                return Ok(Some(due.map_or(until, |due| due.min(until))));
            }
            self.check_budget()?;
            let events = self.worker.progress();
            self.advance(station, job)?;
            self.check_budget()?;
            if events == 0 && self.away_until.is_none() && self.worker.arm() {
                Oracle::Liveness.demand(!self.has_completed(), || {
                    format!("rank {} was let sleep though a request had just completed", self.me)
                })?;
                let own = self.part.as_ref().and_then(|part| part.alarm).or(self.reconnect_at);
                return Ok(self.worker.alarm().into_iter().chain(own).min());
            }
        }
        Ok(Some(now))
    }

    fn check_budget(&mut self) -> Verdict {
        match &mut self.part {
            Some(part) if self.away_until.is_none() => part.check_budget(&self.worker),
            _ => Ok(()),
        }
    }

    /// Takes its part in a workload.
    pub(crate) fn join(
        &mut self,
        script: &Rc<Script>,
        station: &Station,
        job: &mut Job,
    ) -> Verdict {
        self.part = Some(Box::new(Part::new(self.me, script, (&self.worker, station), job)?));
        self.away_until = None;
        Ok(())
    }

    pub(crate) fn end_part(&mut self) {
        if let Some(part) = self.part.take() {
            self.dialled.extend(part.into_endpoints());
        }
    }

    fn has_completed(&self) -> bool {
        self.exchanges.iter().any(Exchange::has_completed)
            || self.part.as_ref().is_some_and(|part| part.has_completed())
            || matches!(&self.phase, Phase::Closing(close) if close.is_complete())
    }

    fn advance(&mut self, station: &Station, job: &mut Job) -> Verdict {
        if matches!(self.phase, Phase::Exchanging) {
            self.exchange(station, job)?;
        }
        if let Some(part) = &mut self.part {
            self.away_until = part.advance((&self.worker, station), &self.endpoints, job)?;
        }
        self.check_forced()?;
        if matches!(self.phase, Phase::Released) {
            // This leaves the cache a backlog for the teardown.
            station.churn_regions(regions::QUOTA, job)?;
            self.phase = Phase::Closing(self.worker.close(Deadline::NEVER));
        }
        match std::mem::replace(&mut self.phase, Phase::Waiting) {
            Phase::Closing(close) if close.is_complete() => {
                self.phase = Phase::Closed;
                self.check_close(close.wait(), job)?;
            }
            phase => self.phase = phase,
        }
        Ok(())
    }

    fn exchange(&mut self, station: &Station, job: &mut Job) -> Verdict {
        self.reconnect_at.take_if(|time| *time <= job.clock.now());
        let mut position = 0;
        while position < self.exchanges.len() || self.begin_next(station, job)? {
            let way = self.exchanges[position].way;
            if job.blame.news(way) == Some(Damage::Unheard) {
                self.force_close(way.to, job);
            }
            let exchange = &mut self.exchanges[position];
            let endpoint = self.endpoints[way.to].as_ref().expect("an exchange has an endpoint");
            exchange.advance((&self.worker, endpoint), &station.lender, job)?;
            if exchange.is_over() {
                self.exchanges.remove(position);
            } else {
                position += 1;
            }
        }
        // Starting one operation can complete another.
        if self.has_completed() {
            return self.exchange(station, job);
        }
        if self.step == self.endpoints.len() && self.exchanges.is_empty() {
            self.phase = Phase::Waiting;
        }
        Ok(())
    }

    /// Begins another exchange, if there is one and the window has room for it.
    fn begin_next(&mut self, station: &Station, job: &mut Job) -> Verdict<bool> {
        let ranks = self.endpoints.len();
        while self.step < ranks && self.exchanges.len() < self.window && self.reconnect_at.is_none()
        {
            // At each step the peer's peer is this rank, so the lowest open step can always finish.
            let way = self.way_to((self.step + ranks - self.me) % ranks);
            match self.worker.connect(&job.members[way.to].address) {
                Ok(endpoint) => {
                    let endpoint = self.endpoints[way.to].insert(endpoint);
                    let ends = (&self.worker, &*endpoint);
                    self.exchanges.push(Exchange::begin(way, ends, &station.lender, job)?);
                    job.report.endpoints += 1;
                    self.finish_step(station, job)?;
                    return Ok(true);
                }
                Err(_) if job.blame.is_lost(self.me) => self.finish_step(station, job)?,
                Err(error) => {
                    // A port that is down takes no new links, so that another transport can.
                    let down = station.flapped && error.kind() == ErrorKind::Unreachable;
                    Oracle::Blame.demand(down || job.blame.charge(self.me), || {
                        format!("connecting rank {} to rank {}: {error}", way.from, way.to)
                    })?;
                    self.reconnect_at = Some(job.clock.now() + RECONNECT);
                }
            }
        }
        Ok(false)
    }

    fn finish_step(&mut self, station: &Station, job: &mut Job) -> Verdict {
        let ranks = self.endpoints.len();
        self.step += 1;
        job.steps += 1;
        // Half of the ranks compute once, mostly for long enough that their helpers take over.
        if job.rng.usize(..2 * ranks) == 0 {
            self.away_until = Some(job.clock.now() + Duration::from_micros(job.rng.u64(..5000)));
        }
        job.draw_locally(self.me)?;
        station.churn_regions(regions::QUOTA / 2 * self.step as u64 / ranks as u64, job)
    }

    /// Forces its endpoints shut: all that it has, or those in use.
    pub(crate) fn force_close_many(&mut self, all: bool, job: &mut Job) {
        for peer in 0..self.endpoints.len() {
            if all || self.exchanges.iter().any(|exchange| exchange.way.to == peer) {
                self.force_close(peer, job);
            }
        }
    }

    fn force_close(&mut self, peer: usize, job: &mut Job) {
        let way = self.way_to(peer);
        if let Some(endpoint) = self.endpoints[peer].as_ref().filter(|e| e.error().is_none()) {
            job.blame.mark(way, Damage::Broken);
            self.forced.push((peer, endpoint.force_close()));
        }
    }

    fn check_forced(&mut self) -> Verdict {
        for (peer, close) in self.forced.extract_if(.., |forced| forced.1.is_complete()) {
            let open = self.exchanges.iter().any(|e| e.way.to == peer && e.is_sending());
            Oracle::Completion.demand(close.wait().is_ok() && !open, || {
                format!("rank {}'s forced close to rank {peer} did not end everything", self.me)
            })?;
        }
        Ok(())
    }

    /// Checks a rank whose job is at rest.
    pub(crate) fn inspect(&self, job: &mut Job) -> Verdict {
        self.worker.progress();
        for (way, endpoint) in self.ways() {
            endpoint.error().map_or(Ok(()), |e| job.blame.judge(way, "an idle endpoint", e))?;
        }
        if self.worker.unexpected_bytes() == 0 && self.worker.try_probe(Selector::ANY).is_none() {
            return Ok(());
        }
        for (way, endpoint) in self.ways().filter(|(way, _)| job.blame.is_sound(way.back())) {
            if let Some(extra) = self.worker.try_probe(Selector::ANY.sent_by(endpoint)) {
                let what = format!("one message too many: {extra:?}, {:?}", way.back());
                return Err(Oracle::Completion.breach(what));
            }
        }
        Ok(())
    }

    fn ways(&self) -> impl Iterator<Item = (Way, &Endpoint)> {
        let endpoints = self.endpoints.iter().enumerate();
        endpoints.filter_map(|(peer, endpoint)| Some((self.way_to(peer), endpoint.as_ref()?)))
    }

    fn check_close(&mut self, outcome: Result<(), Error>, job: &mut Job) -> Verdict {
        let mut explained = outcome.is_ok();
        let connected = self.ways().map(|(way, endpoint)| (Link::Connected(way), endpoint));
        for (link, endpoint) in connected.chain(self.dialled.iter().map(|(link, e)| (*link, e))) {
            let end = endpoint.closed();
            Oracle::Completion.demand(end.is_complete(), || {
                format!("the link {link} outlives its worker's close")
            })?;
            let end = end.wait();
            job.count(link.way(), end.err().map(|error| error.kind()));
            explained |= end.is_err();
            end.or_else(|error| job.blame.judge_link(link, || format!("closing {link}"), error))?;
        }
        Oracle::Blame.demand(explained, || format!("rank {} closed as {outcome:?}", self.me))?;
        self.check_forced()?;
        let left = self.worker.open_requests();
        Oracle::Leak.demand(left == 0, || format!("rank {} has {left} requests left", self.me))
    }

    /// Drops the worker, either before all that is open or after it.
    pub(crate) fn leave(self, job: &mut Job) -> Verdict {
        let Self { me, worker, phase, endpoints, dialled, part, exchanges, forced, .. } = self;
        if job.rng.bool() {
            drop((exchanges, part, forced, phase, endpoints, dialled, worker));
            return Ok(());
        }
        drop(worker);
        for mut exchange in exchanges {
            let endpoint =
                endpoints[exchange.way.to].as_ref().expect("an exchange has an endpoint");
            exchange.harvest(endpoint, job)?;
            Oracle::Completion.demand(exchange.is_over(), || {
                format!("rank {me}'s worker is gone, and has left open {}", exchange.awaited())
            })?;
        }
        Ok(())
    }

    /// What it waits for, if that is not just the other ranks.
    pub(crate) fn awaited(&self) -> Option<String> {
        let mut awaited: Vec<_> = self.exchanges.iter().map(Exchange::awaited).collect();
        awaited
            .extend(self.forced.iter().map(|(peer, _)| format!("a forced close to rank {peer}")));
        awaited.extend(self.part.iter().flat_map(|part| part.awaited()));
        awaited.extend(self.reconnect_at.map(|_| "a connect that is refused".to_owned()));
        if let Phase::Closing(_) = self.phase {
            let open = self.ways().filter(|(_, endpoint)| !endpoint.closed().is_complete());
            let peers: Vec<_> = open.map(|(way, _)| way.to).collect();
            awaited.push(format!("its close, with its own endpoints to {peers:?} still open"));
        }
        (!awaited.is_empty()).then(|| format!("rank {} awaits {}", self.me, awaited.join("; ")))
    }
}
