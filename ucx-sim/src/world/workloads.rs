//! Running the workloads, one after the other.

use std::rc::Rc;

use super::World;
use crate::Workload;
use crate::failure::Verdict;
use crate::plan::Cue;
use crate::running::as_rank;
use crate::workload::Script;

impl World {
    pub(super) fn run_workloads(&mut self) -> Verdict {
        for (position, workload) in self.plan.workloads.clone().into_iter().enumerate() {
            self.begin_workload(workload)?;
            self.cue(Cue::Workload(position));
            self.finish_workload()?;
        }
        Ok(())
    }

    fn begin_workload(&mut self, workload: Workload) -> Verdict {
        let limits = self.plan.limits.expect("a job with workloads has limits");
        let hosts = self.stations.iter().map(|station| station.host().ip()).collect();
        let Some(script) = Script::draw(workload, limits, hosts, &mut self.job) else {
            return Ok(());
        };
        let (script, now) = (Rc::new(script), self.job.clock.now());
        self.job.report.workloads.push(workload);
        self.pulse.time = now;
        for (index, station) in self.stations.iter().enumerate() {
            if let Some(rank) = self.ranks[index].as_mut().filter(|_| script.involves(index)) {
                as_rank(index, || rank.join(&script, station, &mut self.job))?;
            }
        }
        self.script = Some(script);
        // The inspection has used the workers of the others too.
        (0..self.ranks.len()).for_each(|rank| self.wake(rank));
        Ok(())
    }

    fn finish_workload(&mut self) -> Verdict {
        let Some(script) = self.script.clone() else { return Ok(()) };
        while !script.is_over() || self.has_leaver() {
            self.step(None)?;
            let parts = self.ranks.iter().flatten().filter_map(|rank| rank.part.as_ref());
            if let Some(departure) = parts.filter_map(|part| part.departure()).next() {
                self.inject(departure)?;
            }
        }
        self.script = None;
        for rank in self.ranks.iter_mut().flatten() {
            rank.end_part();
        }
        self.ranks.iter().flatten().try_for_each(|rank| rank.inspect(&mut self.job))
    }

    /// Whether a rank has yet to leave.
    fn has_leaver(&self) -> bool {
        let leaver = self.script.as_ref().and_then(|script| script.leaver());
        leaver.is_some_and(|rank| self.ranks[rank].is_some())
    }

    /// Tells the ranks of a workload that a fault has come, since they may be waiting for its victim.
    pub(super) fn tell_workload(&mut self) {
        let Some(script) = self.script.clone() else { return };
        for rank in (0..self.ranks.len()).filter(|&rank| script.involves(rank)) {
            match self.ranks[rank] {
                Some(_) => self.wake(rank),
                None => script.excuse(rank),
            }
        }
    }
}

#[cfg(test)]
mod tests;
