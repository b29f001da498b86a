//! Whole runs of the two perftest tools. On this machine the placement changes within a run, so a single ratio
//! may be off by a factor of two. In guests, emulation costs far more than that.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::cases::{Case, Settings};
use super::perftest;
use super::stats::Round;
use super::table::Row;
use crate::vm::{self, Cluster, Echo, Machine};

const DEVICE: Settings = &[("UCX_NET_DEVICES", "rxe0:1")];
/// Nothing else listens in a guest.
const PORT: u16 = 13337;
const TIMEOUT: Duration = Duration::from_secs(120);

/// Runs `rounds` rounds of each case with our tool and UCX's. All have the same job.
pub(super) fn compare(tools: [&Path; 2], cases: &[Case], rounds: usize) -> Result<Vec<Row>> {
    let Case { transport, netem, .. } = cases[0];
    let selections = [transport.selection(), transport.ucx_selection()];
    let guests = transport.needs_guests().then(|| Cluster::boot(Machine::Two { netem }));
    let mut guests = guests.transpose()?;
    let mut rows: Vec<_> = cases.iter().map(|&case| Row::new(case, &["ours", "UCX"])).collect();
    for round in 0..rounds {
        for row in &mut rows {
            let mut rates = vec![0.0; 2];
            for at in [round % 2, 1 - round % 2] {
                let rate = match &mut guests {
                    Some(guests) => run_in_guests(guests, tools[at], &row.case, selections[at]),
                    None => perftest::run(tools[at], &row.case, selections[at]),
                };
                rates[at] = rate.with_context(|| row.case.name())?;
            }
            row.rounds.push(Round { placement: None, rates });
        }
    }
    Ok(rows)
}

/// Returns the messages a second. Host 1 is the server.
fn run_in_guests(
    cluster: &mut Cluster,
    program: &Path,
    case: &Case,
    selection: Settings,
) -> Result<f64> {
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
