//! Open MPI on two Soft-RoCE guests. On one, shared memory would leave RDMA nothing to carry.

use std::time::Duration;

use anyhow::Result;

use super::bench::Bench;
use super::cases::Transport;
use super::job::Program;
use super::launcher::{Mpi, SPREAD_RANKS};
use crate::vm::{self, Cluster, Echo, Machine};

const TIMEOUT: Duration = Duration::from_secs(400);
/// Each guest has its own, since appending to a common file is not atomic between them.
const LOG: &str = "/run/tmp/usage";
/// Marks the log's lines in a guest's output.
const MARK: &str = "usage: ";

/// Hands the command to the other guest, and like `rsh` lasts until that has ended.
const AGENT: &str = r#"shift
echo "$*" >"$COMMON/draft" && mv "$COMMON/draft" "$COMMON/launch"
until [ -e "$COMMON/ended" ]; do sleep 0.5; done"#;

/// Sends RoCE's packets, which are UDP, to a gateway that is not there.
const CUT_ROCE: &str =
    "ip route add default via 192.0.2.99 dev eth0 table 9 && ip rule add ipproto udp lookup 9";
const MEND_ROCE: &str = "ip rule del ipproto udp lookup 9 && ip route flush table 9";

pub(super) fn run(
    bench: &mut Bench,
    all: &[Program],
    program: Program,
    transport: Transport,
) -> Result<()> {
    let outputs = launch(bench, all, (program, &[]), (transport, "rxe0:1"))?;
    let log = |output: &String| {
        let lines = output.lines().filter_map(|line| line.strip_prefix(MARK));
        lines.flat_map(|line| [line, "\n"]).collect()
    };
    let logs: Vec<String> = outputs.iter().map(log).collect();
    program.verify(&outputs.concat(), &logs, SPREAD_RANKS, transport)
}

/// With the default transports, RC is cut, and comes back.
pub(super) fn run_with_cuts(bench: &mut Bench, all: &[Program]) -> Result<()> {
    crate::packages::require_debian(&["ethtool"])?;
    let everything = Transport { setting: "all", carriers: &[] };
    let outputs =
        launch(bench, all, (Program::Cuts, &[CUT_ROCE, MEND_ROCE]), (everything, "rxe0:1,eth0"))?;
    super::job::verify_cuts(&outputs.concat(), SPREAD_RANKS, &["rc on rxe0:1, and uses tcp"])
}

/// Returns each guest's output. `all` are the programs that this boot may be asked to run.
fn launch(
    bench: &mut Bench,
    all: &[Program],
    (program, arguments): (Program, &[&str]),
    (transport, devices): (Transport, &str),
) -> Result<Vec<String>> {
    // A guest may not see a file that appears after it has looked at the folder.
    for program in all {
        program.words(bench, Mpi::Open)?;
    }
    let site = bench.site(transport)?;
    let agent = site.write_agent(AGENT)?;
    let mut command = site.ucx_run();
    Mpi::Open.launch_across(&mut command, [vm::address(1), vm::address(2)], &agent);
    command.args(program.words(bench, Mpi::Open)?).args(arguments);
    // Soft-RoCE must claim a card's speed, or TCP is the better path.
    let speed = if arguments.is_empty() { "" } else { "ethtool -s eth0 speed 100000 duplex full" };
    let job = vm::script(command.env("UCX_NET_DEVICES", devices).env("UCX_USAGE_LOG", LOG))?;
    let script = format!(
        ": >{LOG}; {speed}
         if ((HOST == 1)); then
             {job}
             status=$?
             : >$COMMON/over
         else
             until [[ -e $COMMON/launch || -e $COMMON/over ]]; do sleep 0.2; done
             bash $COMMON/launch
             status=$?
             : >$COMMON/ended
         fi
         sed 's/^/{MARK}/' {LOG}
         exit $status"
    );

    bench.guests.take_if(|cluster| !cluster.is_running());
    let cluster = match &mut bench.guests {
        Some(cluster) => cluster,
        None => bench.guests.insert(Cluster::boot(Machine::Two { netem: None })?),
    };
    cluster.run(&script, TIMEOUT, Echo::OnFailure)
}
