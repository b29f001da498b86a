//! A job on two hosts that are network namespaces, joined by a veth pair and to nothing else.

use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::Result;

use super::bench::{Bench, Site};
use super::cases::Transport;
use super::job::{self, Program};
use super::launcher::{LINK, Mpi, SPREAD_RANKS};
use crate::{netns, packages, process};

/// The library chooses: shared memory within a host, and TCP between the two.
const TRANSPORT: Transport = Transport { setting: "all", carriers: &["shm", "tcp"] };
/// In a range that is reserved for examples.
const ADDRESSES: [Ipv4Addr; 2] = [Ipv4Addr::new(198, 51, 100, 1), Ipv4Addr::new(198, 51, 100, 2)];

pub(super) fn run(bench: &Bench, mpi: Mpi, program: Program) -> Result<()> {
    let (site, hosts) = (bench.site(TRANSPORT)?, Hosts::new()?);
    let mut command = launch(bench, (&site, &hosts), mpi, program)?;
    job::finish(command.env("UCX_NET_DEVICES", LINK), &site, program, SPREAD_RANKS, TRANSPORT)
}

/// The job has two links of its own, which are cut in turn. The launcher keeps the first link.
pub(super) fn run_with_cuts(bench: &Bench, mpi: Mpi) -> Result<()> {
    let (site, hosts) = (bench.site(TRANSPORT)?, Hosts::new()?);
    hosts.cable("rail0", [1, 2].map(|host| Ipv4Addr::new(192, 0, 2, host)))?;
    hosts.cable("rail1", [1, 2].map(|host| Ipv4Addr::new(203, 0, 113, host)))?;
    let mut command = launch(bench, (&site, &hosts), mpi, Program::Cuts)?;
    command.env("UCX_NET_DEVICES", "rail0,rail1").arg("ip link set rail0 down");
    command.args(
        [[0, 1], [1, 0]]
            .map(|[up, down]| format!("ip link set rail{up} up && ip link set rail{down} down")),
    );
    let output = process::Process::start(&mut command)?.finish_with_errors()?.concat();
    job::verify_cuts(&output, SPREAD_RANKS, &["tcp on rail0", "tcp on rail1"])
}

fn launch(
    bench: &Bench,
    (site, hosts): (&Site, &Hosts),
    mpi: Mpi,
    program: Program,
) -> Result<Command> {
    let words = program.words(bench, mpi)?;
    let [first, second] = &hosts.names;
    // As over ssh, the other host starts with none of our variables, so the launcher must have
    // been told to forward them. MPI libraries tell hosts apart by name.
    let agent = site.write_agent(&format!(
        r#"shift
           exec ip netns exec {second} unshare --uts --ipc env -i PATH="$PATH" \
               sh -c "echo second >/proc/sys/kernel/hostname && $*""#
    ))?;
    let mut command = site.command("ip");
    command.args(["netns", "exec", first]).arg(bench.installed.ucx_run());
    mpi.launch_across(&mut command, ADDRESSES, &agent);
    command.args(words);
    Ok(command)
}

struct Hosts {
    names: [String; 2],
}

impl Hosts {
    fn new() -> Result<Self> {
        netns::require_root()?;
        packages::require_debian(&["iproute2", "util-linux"])?;
        netns::remove_leftovers()?;
        let name = |number| format!("{}{}-{number}", netns::PREFIX, std::process::id());
        let hosts = Self { names: [name(1), name(2)] };
        for name in &hosts.names {
            ip(&format!("netns add {name}"))?;
            ip(&format!("-n {name} link set lo up"))?;
        }
        hosts.cable(LINK, ADDRESSES).map(|()| hosts)
    }

    fn cable(&self, link: &str, addresses: [Ipv4Addr; 2]) -> Result<()> {
        let [first, second] = &self.names;
        ip(&format!("-n {first} link add {link} type veth peer name {link} netns {second}"))?;
        for (name, address) in self.names.iter().zip(addresses) {
            // A link-local address would be unusable for its first seconds.
            ip(&format!("-n {name} link set {link} addrgenmode none"))?;
            ip(&format!("-n {name} address add {address}/24 dev {link}"))?;
            ip(&format!("-n {name} link set {link} up"))?;
        }
        Ok(())
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        for name in &self.names {
            // It may never have been made. One that stays is removed by the next run.
            let _ = ip(&format!("netns delete {name}"));
        }
    }
}

fn ip(arguments: &str) -> Result<()> {
    process::run(Command::new("ip").args(arguments.split(' '))).map(drop)
}
