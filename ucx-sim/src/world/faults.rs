//! Injecting faults, and telling the blame what each accounts for.

use std::time::Instant;

use uct_ib_sim::Call;

use super::World;
use crate::failure::Verdict;
use crate::plan::{Cue, Fault, Outage};

#[derive(Clone, Copy, Debug)]
enum Event {
    Inject(Fault),
    Mend(Outage),
}

/// The faults whose cues have come. There are only a few.
#[derive(Debug, Default)]
pub(super) struct Timeline {
    /// The last is the first to come.
    events: Vec<(Instant, Event)>,
    /// An outage is here once for each fault that keeps it up.
    outages: Vec<Outage>,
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
                Event::Mend(outage) => self.mend(outage),
            }
        }
        Ok(())
    }

    pub(super) fn inject(&mut self, fault: Fault) -> Verdict {
        let now = self.job.clock.now();
        self.job.report.faults.push(format!("{fault:?} at {:?}", now - self.job.start));
        let blame = &mut self.job.blame;
        match fault {
            Fault::Outage(outage, length) => {
                match (length, outage) {
                    (Some(length), _) => self.timeline.add(now + length, Event::Mend(outage)),
                    (None, Outage::Cut(way)) => blame.cut(way),
                    (None, Outage::PortDown(rank)) => blame.lose(rank),
                }
                self.timeline.outages.push(outage);
                self.set_outage(outage, true);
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
                let locked = station.device.cache_stats().registered.bytes as usize;
                station.cramped = true;
                station.host().set_lock_limit(Some(locked + spare));
            }
            Fault::FatalDevice(rank) => {
                blame.lose(rank);
                self.stations[rank].host().fail_fatally();
            }
            Fault::Death(rank) => {
                self.stations[rank].host().kill();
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

    fn expel(&mut self, rank: usize) -> Verdict {
        // A worker's drop moves the clock while its links drain, which would make short outages long.
        let mends = self.timeline.events.extract_if(.., |next| matches!(next.1, Event::Mend(_)));
        for (_, event) in mends.collect::<Vec<_>>() {
            if let Event::Mend(outage) = event {
                self.mend(outage);
            }
        }
        self.job.blame.lose(rank);
        self.remove(rank)
    }

    fn mend(&mut self, outage: Outage) {
        let outages = &mut self.timeline.outages;
        let position = outages.iter().position(|other| *other == outage);
        outages.remove(position.expect("it has begun"));
        if !outages.contains(&outage) {
            self.set_outage(outage, false);
        }
    }

    fn set_outage(&mut self, outage: Outage, down: bool) {
        match outage {
            Outage::Cut(way) => {
                self.fabric.set_cut(
                    self.stations[way.from].host(),
                    self.stations[way.to].host(),
                    down,
                );
            }
            Outage::PortDown(rank) => {
                self.stations[rank].flapped = true;
                self.stations[rank].host().set_port_down(down);
            }
        }
    }
}
