//! The RDMA cases, with the server in one Soft-RoCE guest and the client in another.
//!
//! Emulation costs far more than the placement of CPUs does, so there are no probes.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::cases::{Case, Settings};
use super::stats::Pair;
use super::{Programs, Report, alternate, perftest, table};
use crate::vm::{self, Cluster, Echo, Machine};

const DEVICE: Settings = &[("UCX_NET_DEVICES", "rxe0:1")];
/// Nothing else listens in a guest.
const PORT: u16 = 13337;
const TIMEOUT: Duration = Duration::from_secs(120);

pub(super) fn compare(programs: &Programs, cases: &[Case], pairs: u32) -> Report {
    let mut results: Vec<_> = cases.iter().map(|&case| (case, Vec::new())).collect();
    let outcome = results.chunk_by_mut(|a, b| a.0.netem == b.0.netem).try_for_each(|results| {
        let mut cluster = Cluster::boot(Machine::Two { netem: results[0].0.netem })?;
        let measure = |case: &Case, reversed| pair(&mut cluster, programs, case, reversed);
        alternate(results, pairs, measure, table::pair_progress)
    });
    (format!("Soft-RoCE between two QEMU guests.\n\n{}", table::render_pairs(&results)), outcome)
}

fn pair(cluster: &mut Cluster, programs: &Programs, case: &Case, reversed: bool) -> Result<Pair> {
    let contenders = [
        (&programs.ours, case.transport.selection()),
        (&programs.ucx, case.transport.ucx_selection()),
    ];
    Pair::measure(reversed, |index| run(cluster, contenders[index].0, case, contenders[index].1))
}

/// Returns the messages a second. Host 1 is the server.
fn run(cluster: &mut Cluster, program: &Path, case: &Case, selection: Settings) -> Result<f64> {
    let side = |args: &[&str]| {
        let mut command = perftest::command(program, args, case, PORT);
        vm::script(command.envs([DEVICE, selection].concat()))
    };
    let (server, client) = (side(&[])?, side(&[&vm::address(1).to_string()])?);
    // A server that ends early releases the client too, which then fails at once.
    let script = format!(
        "if ((HOST == 1)); then
             {server} &
             while [[ -e /proc/$! && -z $(ss -Hltn sport = {PORT}) ]]; do sleep 0.05; done
             : >$COMMON/listening
             wait $!
         else
             until [[ -e $COMMON/listening ]]; do sleep 0.05; done
             {client}
         fi"
    );
    let outputs = cluster.run(&script, TIMEOUT, Echo::OnFailure)?;
    perftest::rate(program, &outputs[1], case)
}
