//! Debian's MPI libraries: their packages, compilers, and launchers' arguments.

use std::fmt;
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;

/// There may be more ranks than CPUs.
pub(super) const OVERSUBSCRIBE: [&str; 3] = ["--oversubscribe", "--bind-to", "none"];
/// The interface that joins two hosts.
pub(super) const LINK: &str = "eth0";
/// The ranks of a job on two hosts. Each has neighbours on its own host and on the other.
pub(super) const SPREAD_RANKS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mpi {
    Open,
    /// Open MPI's.
    OpenShmem,
    Mpich,
}

impl fmt::Display for Mpi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Open => "openmpi",
            Self::OpenShmem => "openshmem",
            Self::Mpich => "mpich",
        })
    }
}

impl Mpi {
    pub(super) fn packages(self) -> &'static [&'static str] {
        match self {
            Self::Open | Self::OpenShmem => &["openmpi-bin", "libopenmpi-dev", "netpipe-openmpi"],
            Self::Mpich => &["mpich", "libmpich-dev", "netpipe-mpich2"],
        }
    }

    pub(super) fn compiler(self) -> &'static str {
        match self {
            Self::Open => "mpicc.openmpi",
            Self::OpenShmem => "oshcc",
            Self::Mpich => "mpicc.mpich",
        }
    }

    pub(super) fn netpipe(self) -> &'static str {
        if self == Self::Mpich { "NPmpich2" } else { "NPopenmpi" }
    }

    /// Adds the launcher of a job on this host, up to the program's name.
    pub(super) fn launch(self, command: &mut Command, ranks: usize) {
        self.launch_on(command, "lo", ranks);
        if self == Self::Mpich {
            command.args(["-launcher", "fork"]);
        }
    }

    /// The same for a job that starts on the first of `hosts`, and runs `agent HOST COMMAND...`
    /// to reach the other.
    pub(super) fn launch_across(self, command: &mut Command, hosts: [Ipv4Addr; 2], agent: &Path) {
        self.launch_on(command, LINK, SPREAD_RANKS);
        let slots = hosts.map(|host| format!("{host}:{}", SPREAD_RANKS / 2)).join(",");
        if self == Self::Mpich {
            command.args(["-hosts", &slots, "-launcher", "rsh", "-launcher-exec"]);
        } else {
            // Attached, the other host's daemon stays our descendant and its errors are seen.
            command.args(["--host", &slots, "--leave-session-attached", "--mca", "plm_rsh_agent"]);
        }
        command.arg(agent);
    }

    fn launch_on(self, command: &mut Command, interface: &str, ranks: usize) {
        if self == Self::Mpich {
            command.args(["mpiexec.mpich", "-iface", interface]);
        } else {
            command.arg(if self == Self::Open { "mpirun.openmpi" } else { "oshrun" });
            command.args(OVERSUBSCRIBE).args(["--mca", "oob_tcp_if_include", interface]);
        }
        command.args(["-n", &ranks.to_string()]);
    }
}
