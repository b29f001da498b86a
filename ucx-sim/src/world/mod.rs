//! The event loop: it moves the clock to whatever is due next, be it the fabric, a rank or a fault.

mod faults;
mod workloads;

use std::rc::Rc;
use std::time::{Duration, Instant};

use uct_ib_sim::Fabric;

use self::faults::Timeline;
use crate::agenda::Agenda;
use crate::failure::Verdict;
use crate::job::Job;
use crate::plan::{Cue, Plan};
use crate::rank::{Phase, Rank};
use crate::report::processor_time;
use crate::running::as_rank;
use crate::station::Station;
use crate::workload::Script;
use crate::{Failure, Oracle, Report, Scenario, regions};

/// For how many keepalive times the whole job may go without a completion. A rank computes for up to two,
/// and the faults of a run can come to light one after the other.
const MAX_KEEPALIVES: u32 = 6;
/// How many turns each endpoint may cause meanwhile. This catches a spin, which hardly moves the clock.
const TURNS: u64 = 50_000;

/// How long a rank goes on before it drops its worker. A drop waits for the last datagrams to leave, but on
/// a manual clock they cannot do so within the call.
const LAST_WORDS: Duration = Duration::from_micros(100);
/// Stands for a wait that only the launcher ends.
const FOR_EVER: Duration = Duration::from_secs(1 << 30);

/// The last sign of life.
#[derive(Clone, Copy)]
struct Pulse {
    completions: u64,
    time: Instant,
    turns: u64,
}

pub(crate) struct World {
    /// `None` once it has gone.
    ranks: Vec<Option<Rank>>,
    job: Job,
    stations: Vec<Station>,
    fabric: Fabric,
    plan: Plan,
    timeline: Timeline,
    /// Of the workload that runs now.
    script: Option<Rc<Script>>,
    agenda: Agenda,
    /// How many ranks are there, and how many of those are not through with the all-to-all, or their close.
    present: usize,
    exchanging: usize,
    open: usize,
    turns: u64,
    pulse: Pulse,
    heap: fn() -> usize,
    heap_at_start: usize,
    /// The system's clock and the processor time at the start.
    began: (Instant, Duration),
}

impl World {
    pub(crate) fn new(scenario: Scenario, heap: fn() -> usize) -> Verdict<Self> {
        let began = (Instant::now(), processor_time());
        let (heap_before, count) = (heap(), scenario.ranks);
        let mut job = Job::new(scenario);
        let plan = Plan::new(scenario, &mut job.rng);
        let fabric = Fabric::new(job.rng.u64(..), job.clock.clone());
        let (mut stations, mut ranks) = (Vec::new(), Vec::new());
        for me in 0..count {
            let (station, worker) = as_rank(me, || Station::open(&fabric, &plan, &mut job))
                .map_err(|error| Oracle::Blame.breach(format!("opening rank {me}: {error}")))?;
            stations.push(station);
            ranks.push(Some(Rank::new(me, worker, count, plan.window)));
        }
        fabric.set_faults(plan.network);
        if scenario.faults {
            job.report.faults.push(format!("keepalive {:?}, {}", plan.keepalive, plan.weather));
        }
        job.report.heap.per_rank = heap().saturating_sub(heap_before) / count;
        let mut world = Self {
            pulse: Pulse { completions: 0, time: job.start, turns: 0 },
            ranks,
            job,
            stations,
            fabric,
            plan,
            timeline: Timeline::default(),
            script: None,
            agenda: Agenda::new(count),
            present: count,
            exchanging: count,
            open: count,
            turns: 0,
            heap,
            heap_at_start: heap(),
            began,
        };
        (0..count).for_each(|rank| world.wake(rank));
        Ok(world)
    }

    pub(crate) fn run(mut self) -> Result<Report, Failure> {
        let verdict = self.run_all();
        let report = std::mem::take(&mut self.job.report);
        match verdict {
            Ok(()) => Ok(report),
            Err(breach) => {
                let mut failure = breach.of(self.job.scenario, report.faults);
                if let Some(limits) = self.plan.limits {
                    failure.what += &format!("\n  workloads: {:?}, {limits:?}", report.workloads);
                }
                Err(failure)
            }
        }
    }

    fn run_all(&mut self) -> Verdict {
        self.exchange()?;
        self.run_workloads()?;
        self.tear_down()?;
        self.audit()
    }

    fn exchange(&mut self) -> Verdict {
        while self.exchanging > 0 {
            self.cue(Cue::Step(self.job.steps));
            self.step(None)?;
        }
        let end = self.job.clock.now() + self.plan.rest;
        while self.job.clock.now() < end {
            self.step(Some(end))?;
        }
        self.ranks.iter().flatten().try_for_each(|rank| rank.inspect(&mut self.job))?;
        let growth = (self.heap)().saturating_sub(self.heap_at_start);
        self.job.report.heap.per_endpoint = growth / self.job.report.endpoints.max(1) as usize;
        Ok(())
    }

    fn tear_down(&mut self) -> Verdict {
        let (used, start) = (processor_time(), self.job.clock.now());
        let requests = self.fabric.stats().requests;
        self.pulse.time = start;
        self.cue(Cue::Teardown);
        for index in 0..self.ranks.len() {
            if let Some(rank) = &mut self.ranks[index] {
                (rank.phase, rank.away_until) = (Phase::Released, None);
                self.wake(index);
            }
        }
        while self.open > 0 {
            self.step(None)?;
        }
        (0..self.ranks.len()).for_each(|rank| self.dismiss(rank));
        while self.present > 0 {
            self.step(None)?;
        }
        self.job.report.processor_teardown = processor_time() - used;
        self.job.report.teardown_requests = self.fabric.stats().requests - requests;
        self.job.report.virtual_teardown = self.job.clock.now() - start;
        Ok(())
    }

    /// Gives a rank a turn, once it has had time to react.
    fn wake(&mut self, rank: usize) {
        // Drawing a lag for each event, and keeping the shortest, would make busy ranks quick.
        let now = self.job.clock.now();
        if !self.agenda.is_due_by(rank, now + self.stations[rank].lag) {
            let time = now + self.lag(rank);
            self.agenda.wake(rank, time);
        }
    }

    /// Has a rank that has closed drop its worker soon, whatever its peers may still want of it.
    fn dismiss(&mut self, index: usize) {
        if let Some(rank @ Rank { phase: Phase::Closed, .. }) = &mut self.ranks[index] {
            rank.phase = Phase::Leaving(self.job.clock.now() + LAST_WORDS);
            self.wake(index);
        }
    }

    /// Never zero, so that a rank which spins cannot stop the clock.
    fn lag(&mut self, rank: usize) -> Duration {
        Duration::from_nanos(self.job.rng.u64(200..self.stations[rank].lag.as_nanos() as u64))
    }

    /// Moves the clock to the next event, or to `limit`, and handles what is due.
    fn step(&mut self, limit: Option<Instant>) -> Verdict {
        self.fabric
            .take_woken()
            .into_iter()
            .for_each(|host| self.wake(host.index() / self.job.scenario.ports));
        while let Some(rank) = self.job.blame.next_to_tell() {
            self.wake(rank);
        }
        let due = [self.fabric.next_due(), self.agenda.next_due(), self.timeline.next_due(), limit];
        let Some(next) = due.into_iter().flatten().min() else {
            return self.hang("nothing is left to happen");
        };
        self.job.clock.advance_to(next);
        self.fabric.run_due();
        self.inject_due()?;
        if let Some(rank) = self.agenda.pop_due(self.job.clock.now()) {
            as_rank(rank, || self.turn(rank))?;
        }
        self.check_pulse()
    }

    fn turn(&mut self, index: usize) -> Verdict {
        let Some(rank) = &mut self.ranks[index] else { return Ok(()) };
        if matches!(rank.phase, Phase::Leaving(exit) if exit <= self.job.clock.now()) {
            return self.remove(index);
        }
        self.turns += 1;
        self.job.record(index as u64);
        let (station, now) = (&self.stations[index], self.job.clock.now());
        let was_exchanging = matches!(rank.phase, Phase::Exchanging);
        let was_open = rank.is_open();
        let mut due = rank.turn(station, &mut self.job)?;
        station.lender.check()?;
        match rank.phase {
            Phase::Waiting if was_exchanging => {
                self.exchanging -= 1;
                // A launcher's barrier need not make progress.
                if self.job.rng.bool() {
                    (rank.away_until, due) = (Some(now + FOR_EVER), Some(now));
                }
            }
            Phase::Closed if was_open => {
                self.open -= 1;
                if !self.plan.exit_together {
                    self.dismiss(index);
                }
            }
            Phase::Leaving(exit) => due = Some(due.map_or(exit, |due| due.min(exit))),
            _ => {}
        }
        if let Some(due) = due {
            let time = due.max(now) + self.lag(index);
            self.agenda.wake(index, time);
        }
        Ok(())
    }

    fn remove(&mut self, index: usize) -> Verdict {
        let Some(rank) = self.ranks[index].take() else { return Ok(()) };
        self.present -= 1;
        self.open -= usize::from(rank.is_open());
        self.exchanging -= usize::from(matches!(rank.phase, Phase::Exchanging));
        rank.leave(&mut self.job)?;
        self.stations[index].lender.check()
    }

    fn check_pulse(&mut self) -> Verdict {
        let (report, time) = (&self.job.report, self.job.clock.now());
        let completions = report.successes + report.errors;
        if completions != self.pulse.completions {
            self.pulse = Pulse { completions, time, turns: self.turns };
        } else if time - self.pulse.time > self.plan.keepalive * MAX_KEEPALIVES {
            return self
                .hang(&format!("nothing has completed for {MAX_KEEPALIVES} keepalive times"));
        } else if self.turns - self.pulse.turns > TURNS * report.endpoints.max(1) {
            return self.hang("ranks spin, and nothing completes");
        }
        Ok(())
    }

    fn hang(&self, why: &str) -> Verdict {
        let since = self.pulse.time - self.job.start;
        let awaited = self.ranks.iter().flatten().filter_map(Rank::awaited);
        let awaited: String = awaited.map(|line| format!("\n  {line}")).collect();
        Err(Oracle::Liveness.breach(format!("{why}; the last was at {since:?}{awaited}")))
    }

    /// Checks what is left once all ranks have gone.
    fn audit(&mut self) -> Verdict {
        self.job.check_counters()?;
        self.job.members.clear();
        let mut fewest_regions = None;
        for (rank, station) in std::mem::take(&mut self.stations).into_iter().enumerate() {
            let left = station.lender.outstanding();
            let hosts: Vec<_> =
                station.devices.iter().map(|device| device.verbs().clone()).collect();
            Oracle::Leak.demand(left == 0, || format!("rank {rank} has lost {left} buffers"))?;
            for cache in station.devices.iter().map(|device| device.cache_stats()) {
                // Every buffer has been invalidated, so a region that is not waiting to go is held.
                Oracle::Leak.demand(cache.registered.regions == cache.deferred.regions, || {
                    format!("rank {rank}'s cache still has regions: {cache:?}")
                })?;
            }
            if station.can_register(&self.job) {
                let regions = station.devices[0].cache_stats().invalidations;
                assert!(regions >= regions::QUOTA, "rank {rank} has churned {regions} regions");
                fewest_regions = Some(regions.min(fewest_regions.unwrap_or(regions)));
            }
            drop(station);
            for stats in hosts.iter().map(|host| host.stats()) {
                let report = &mut self.job.report;
                Oracle::Leak
                    .demand(stats.live_objects() == 0, || format!("rank {rank}: {stats:?}"))?;
                report.peak_queue_pairs = report.peak_queue_pairs.max(stats.qps.peak);
                self.job.record(stats.requests);
            }
        }
        let violations = self.fabric.violations();
        Oracle::Device.demand(violations.is_empty(), || violations.join("; "))?;
        let report = &mut self.job.report;
        report.regions_per_rank = fewest_regions.unwrap_or(0);
        report.virtual_time = self.job.clock.now() - self.job.start;
        report.wall_time = self.began.0.elapsed();
        report.processor_time = processor_time() - self.began.1;
        Ok(())
    }
}

impl Drop for World {
    /// After a failure, workers would otherwise wait for peers that no longer run.
    fn drop(&mut self) {
        self.stations.iter().for_each(Station::kill);
    }
}

#[cfg(test)]
mod tests;
