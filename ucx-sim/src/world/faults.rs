//! Injecting faults, and telling the blame what each accounts for.

use std::time::{Duration, Instant};

use uct_ib_sim::Call;

use super::World;
use crate::failure::Verdict;
use crate::plan::{Cue, Fault, Outage};

#[derive(Clone, Copy, Debug)]
enum Event {
    Inject(Fault),
    Mend(Outage, usize),
}

/// The faults whose cues have come. There are only a few.
#[derive(Debug, Default)]
pub(super) struct Timeline {
    /// The last is the first to come.
    events: Vec<(Instant, Event)>,
    /// An outage is here once for each fault that keeps it up.
    outages: Vec<(Outage, usize)>,
    /// The index of the ports that the latest fault has hit, and until when no others are. `None` is for ever.
    troubled: Option<(usize, Option<Instant>)>,
}

impl Timeline {
    fn add(&mut self, time: Instant, event: Event) {
        self.events.insert(self.events.partition_point(|other| other.0 > time), (time, event));
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.events.last().map(|next| next.0)
    }
}

impl World {
    /// Starts the delays of the faults that wait for this cue, or for an earlier one.
    pub(super) fn cue(&mut self, cue: Cue) {
        while let Some((_, delay, fault)) = self.plan.faults.pop_if(|next| next.0 <= cue) {
            self.timeline.add(self.job.clock.now() + delay, Event::Inject(fault));
        }
    }

    pub(super) fn inject_due(&mut self) -> Verdict {
        while let Some((_, event)) =
            self.timeline.events.pop_if(|next| next.0 <= self.job.clock.now())
        {
            match event {
                Event::Inject(fault) => self.inject(fault)?,
                Event::Mend(outage, port) => self.mend(outage, port),
            }
        }
        Ok(())
    }

    pub(super) fn inject(&mut self, fault: Fault) -> Verdict {
        let now = self.job.clock.now();
        let is_taken = match fault {
            Fault::PathOutage(_, port, length) => self.claim(port, length),
            Fault::FatalPort(_, port) => self.claim(port, None),
            _ => true,
        };
        if !is_taken {
            return Ok(());
        }
        self.job.report.faults.push(format!("{fault:?} at {:?}", now - self.job.start));
        let blame = &mut self.job.blame;
        match fault {
            Fault::Outage(outage, length) => {
                match (length, outage) {
                    (Some(length), _) => self.timeline.add(now + length, Event::Mend(outage, 0)),
                    (None, Outage::Cut(way)) => blame.cut(way),
                    (None, Outage::PortDown(rank)) => blame.lose(rank),
                }
                self.set_outage(outage, 0, true);
            }
            Fault::PathOutage(outage, port, length) => {
                if let Some(length) = length {
                    self.timeline.add(now + length, Event::Mend(outage, port));
                }
                self.set_outage(outage, port, true);
            }
            Fault::FatalPort(rank, port) => {
                self.stations[rank].cramped |= port == 0;
                self.stations[rank].devices[port].verbs().fail_fatally();
            }
            Fault::ErrorCompletion(rank, queue, status) => {
                blame.allow(rank, 1);
                self.stations[rank].host().fail_next_send(queue, status);
            }
            Fault::FailingCalls(rank, call, count) => {
                // The others can be tried again, or done without.
                if matches!(call, Call::CreateAh | Call::CreateQp | Call::Modify | Call::PostSend) {
                    blame.allow(rank, count);
                }
                self.stations[rank].cramped |= call == Call::Register;
                self.stations[rank].host().fail_next_calls(call, count);
            }
            Fault::LockLimit(rank, spare) => {
                let station = &mut self.stations[rank];
                let locked = station.devices[0].cache_stats().registered.bytes as usize;
                station.cramped = true;
                station.host().set_lock_limit(Some(locked + spare));
            }
            Fault::FatalDevice(rank) => {
                blame.lose(rank);
                self.stations[rank].host().fail_fatally();
            }
            Fault::Death(rank) => {
                self.stations[rank].kill();
                self.expel(rank)?;
            }
            Fault::DropWorker(rank) => self.expel(rank)?,
            Fault::ForceClose { rank, all } => {
                if let Some(program) = &mut self.ranks[rank] {
                    program.force_close_many(all, &mut self.job);
                    program.away_until = None;
                    self.wake(rank);
                }
            }
            Fault::Compute(rank, length) => {
                if let Some(program) = &mut self.ranks[rank] {
                    program.away_until = Some(now + length);
                    self.wake(rank);
                }
            }
        }
        self.tell_workload();
        Ok(())
    }

    /// Whether ports with this index may fail now, for so long. Others must have had time to come back.
    fn claim(&mut self, port: usize, length: Option<Duration>) -> bool {
        let now = self.job.clock.now();
        let mut until = length.map(|length| now + length + self.plan.keepalive);
        match self.timeline.troubled {
            Some((same, earlier)) if same == port => {
                until = until.zip(earlier).map(|(a, b)| a.max(b))
            }
            Some((_, earlier)) if earlier.is_none_or(|until| now < until) => return false,
            _ => {}
        }
        self.timeline.troubled = Some((port, until));
        true
    }

    fn expel(&mut self, rank: usize) -> Verdict {
        // A worker's drop moves the clock while its links drain, which would make short outages long.
        let mends = self.timeline.events.extract_if(.., |next| matches!(next.1, Event::Mend(..)));
        for (_, event) in mends.collect::<Vec<_>>() {
            if let Event::Mend(outage, port) = event {
                self.mend(outage, port);
            }
        }
        self.job.blame.lose(rank);
        self.remove(rank)
    }

    fn mend(&mut self, outage: Outage, port: usize) {
        let outages = &mut self.timeline.outages;
        let position = outages.iter().position(|other| *other == (outage, port));
        outages.remove(position.expect("it has begun"));
        if !outages.contains(&(outage, port)) {
            self.set_outage(outage, port, false);
        }
    }

    fn set_outage(&mut self, outage: Outage, port: usize, down: bool) {
        self.timeline.outages.extend(down.then_some((outage, port)));
        let host = |rank: usize| self.stations[rank].devices[port].verbs();
        match outage {
            Outage::Cut(way) => self.fabric.set_cut(host(way.from), host(way.to), down),
            Outage::PortDown(rank) => {
                host(rank).set_port_down(down);
                self.stations[rank].flapped |= self.job.scenario.ports == 1;
            }
        }
    }
}
