//! `cargo xtask vm`: real verbs with no card, on the kernel's Soft-RoCE driver in QEMU guests.
//!
//! A guest has no disk. Its root is the host's, read-only, so whatever is built or installed here
//! runs there from the same path. It caches those files, and so may not see one change. Its only
//! link is to the other guest, if there is one.

mod cluster;
mod guest;
mod image;
mod shell;
mod suite;

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

pub(crate) use self::cluster::{Cluster, Echo, Machine, address};
pub(crate) use self::shell::script;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// How many guests run the command
    #[arg(long, value_name = "1|2", default_value_t = 1, requires = "command")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=2))]
    hosts: u8,

    /// What tc-netem does to the packets that each of two guests sends, such as "loss 2%"
    #[arg(long, value_name = "SETTINGS", requires = "command")]
    netem: Option<String>,

    /// How long the command, or each row of the suite, may take
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    timeout: u32,

    /// Only the rows of the suite whose names contain this; may be repeated
    #[arg(long, value_name = "SUBSTRING", conflicts_with = "command")]
    only: Vec<String>,

    /// What each guest runs in place of the suite. It has the device rxe0, HOST (1 or 2), its
    /// address in ADDR, the other's in PEER, and a writable folder common to both in COMMON
    #[arg(last = true)]
    command: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let limit = Duration::from_secs(options.timeout.into());
    let Some((program, args)) = options.command.split_first() else {
        return suite::run(&options.only, limit);
    };
    let netem = options.netem.as_deref();
    ensure!(netem.is_none() || options.hosts == 2, "--netem needs the link of --hosts 2");
    let machine = if options.hosts == 2 { Machine::Two { netem } } else { Machine::One };
    let script = script(Command::new(program).args(args))?;
    Cluster::boot(machine)?.run(&script, limit, Echo::Live)?;
    Ok(())
}
