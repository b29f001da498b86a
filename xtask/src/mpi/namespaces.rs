//! A job on two hosts that are network namespaces, joined by a veth pair and to nothing else.

use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::Result;

use super::bench::Bench;
use super::cases::Transport;
use super::job::{self, Program};
use super::launcher::{LINK, Mpi, SPREAD_RANKS};
use crate::{netns, packages, process};

/// The library chooses: shared memory within a host, and TCP between the two.
const TRANSPORT: Transport = Transport { setting: "all", carriers: &["shm", "tcp"] };
/// In a range that is reserved for examples.
const ADDRESSES: [Ipv4Addr; 2] = [Ipv4Addr::new(198, 51, 100, 1), Ipv4Addr::new(198, 51, 100, 2)];

pub(super) fn run(bench: &Bench, mpi: Mpi, program: Program) -> Result<()> {
    let words = program.words(bench, mpi)?;
    let site = bench.site(TRANSPORT)?;
    let hosts = Hosts::new()?;
    let [first, second] = &hosts.names;
    // As over ssh, the other host starts with none of our variables, so the launcher must have
    // been told to forward them. MPI libraries tell hosts apart by name.
    let agent = site.write_agent(&format!(
        r#"shift
           exec ip netns exec {second} unshare --uts env -i PATH="$PATH" \
               sh -c "echo second >/proc/sys/kernel/hostname && $*""#
    ))?;
    let mut command = site.command("ip");
    command.args(["netns", "exec", first]).arg(bench.installed.ucx_run());
    mpi.launch_across(&mut command, ADDRESSES, &agent);
    command.args(words).env("UCX_NET_DEVICES", LINK);
    job::finish(&mut command, &site, program, SPREAD_RANKS, TRANSPORT)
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
        let [first, second] = &hosts.names;
        ip(&format!("netns add {first}"))?;
        ip(&format!("netns add {second}"))?;
        ip(&format!("-n {first} link add {LINK} type veth peer name {LINK} netns {second}"))?;
        for (name, address) in hosts.names.iter().zip(ADDRESSES) {
            // A link-local address would be unusable for its first seconds.
            ip(&format!("-n {name} link set {LINK} addrgenmode none"))?;
            ip(&format!("-n {name} address add {address}/24 dev {LINK}"))?;
            ip(&format!("-n {name} link set {LINK} up"))?;
            ip(&format!("-n {name} link set lo up"))?;
        }
        Ok(hosts)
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
