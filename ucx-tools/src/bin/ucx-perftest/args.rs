//! The command line.

use anyhow::{Context, Result};
use anyhow::{bail, ensure};
use clap::Parser;
use clap::{Arg, ArgMatches, Command, FromArgMatches};

use crate::layout::{Datatypes, Layout, Sizes, length};
use crate::plan::Workers;
use crate::plan::{Memory, Plan, Test};

const EXAMPLES: &str = "\
Examples:
  ucx-perftest --local                     every size, between two processes on this host
  ucx-perftest --local -t tag_bw -s 64K    one test
  ucx-perftest -c 0                        a server
  ucx-perftest HOST -c 1 -t tag_lat        its client

UCX_TLS and UCX_NET_DEVICES choose the transports and the network interfaces.";

/// Measures the latency and bandwidth of UCX in Rust, as ucx_perftest does for UCX.
#[derive(Debug, Parser)]
#[command(name = "ucx-perftest", version, after_help = EXAMPLES, args_override_self = true)]
pub(crate) struct Args {
    /// The server to connect to. Without one, wait for a client and run the test that it asks for
    pub(crate) host: Option<String>,

    #[arg(short, help = format!("The test to run: {}", Test::names()))]
    pub(crate) test: Option<Test>,

    /// The message size in bytes, or with a suffix K, M or G; or those of its pieces, as 16,48 or 4K:256 [default: 8]
    #[arg(short, value_name = "SIZE")]
    pub(crate) sizes: Option<Sizes>,

    /// The sender's datatype and the receiver's: contig or iov
    #[arg(short = 'D', value_name = "LAYOUT[,LAYOUT]", default_value = "contig")]
    datatypes: Datatypes,

    /// The distance between the starts of an iov's pieces; with 0, they touch
    #[arg(short = 'i', value_parser = length, default_value = "0")]
    stride: usize,

    /// The memory type, which can only be host
    #[arg(short, value_name = "TYPE", value_parser = host_memory)]
    memory_type: Option<()>,

    /// How many threads run the test, each with a worker of its own
    #[arg(short = 'T', default_value_t = 1)]
    threads: usize,

    /// The thread mode of the workers
    #[arg(short = 'M', value_parser = ["single", "serialized", "multi"], default_value = "single")]
    mode: String,

    /// How to wait
    #[arg(short = 'E', value_parser = ["poll", "sleep"], default_value = "poll")]
    wait: String,

    #[command(flatten)]
    missing: Missing,

    /// How many iterations to run; 0 is without end [default: 1000000]
    #[arg(short = 'n', value_name = "ITERATIONS")]
    pub(crate) count: Option<u64>,

    /// The most warm-up iterations; warm-up also ends at a tenth of -n, and after 0.1 s
    #[arg(short, value_name = "ITERATIONS", default_value_t = 10_000)]
    pub(crate) warm_up: u64,

    /// Run on these CPUs, separated by commas. With --local: the server's, then the client's
    #[arg(short, value_delimiter = ',')]
    pub(crate) cpus: Vec<usize>,

    /// The TCP port on which the two sides agree on the test
    #[arg(short, default_value_t = 13337)]
    pub(crate) port: u16,

    /// The most outstanding operations; 0 is the default of the test, 1 or 32
    #[arg(short = 'O', value_name = "COUNT", default_value_t = 0)]
    pub(crate) window: usize,

    /// Print only the final figures
    #[arg(short)]
    pub(crate) final_only: bool,

    /// Print CSV
    #[arg(short = 'v')]
    pub(crate) csv: bool,

    /// Send to this same process
    #[arg(short, conflicts_with_all = ["host", "local"])]
    pub(crate) loopback: bool,

    /// Verify every byte of every message. The figures then include that work
    #[arg(long)]
    pub(crate) check: bool,

    /// Have the library allocate the buffers, as ucx_perftest does. By default they are on the heap
    #[arg(long, conflicts_with = "check")]
    pub(crate) library_buffers: bool,

    /// Start both sides on this host. Without -t, measure latency and bandwidth at many sizes
    #[arg(long, conflicts_with = "host")]
    pub(crate) local: bool,

    /// Be the server that --local starts, with the control socket as standard input
    #[arg(long, hide = true)]
    pub(crate) child: bool,
}

impl Args {
    /// The one test that the flags ask for.
    pub(crate) fn plan(&self) -> Result<Plan> {
        let missing = || format!("no test was named: give -t and one of {}", Test::names());
        let test = self.test.with_context(missing)?;
        self.plan_for(test, self.sizes.unwrap_or_else(|| Sizes::one(8)))
    }

    pub(crate) fn plan_for(&self, test: Test, sizes: Sizes) -> Result<Plan> {
        let workers = Workers {
            count: self.threads,
            are_shared: self.mode == "multi",
            sleep: self.wait == "sleep",
        };
        Plan::new(
            test,
            Layout::new(sizes, self.stride, self.datatypes)?,
            self.window,
            self.memory(),
            workers,
        )
    }

    pub(crate) fn refuse_what_is_missing(&self) -> Result<()> {
        self.missing.0.map_or(Ok(()), |flag| {
            bail!("UCX's flag -{flag} is not implemented here; --help lists those that are")
        })
    }

    pub(crate) fn memory(&self) -> Memory {
        match (self.check, self.library_buffers) {
            (true, _) => Memory::Checked,
            (false, true) => Memory::Library,
            (false, false) => Memory::Heap,
        }
    }

    pub(crate) fn iterations(&self) -> u64 {
        match self.count {
            None => 1_000_000,
            Some(0) => u64::MAX,
            Some(count) => count,
        }
    }
}

fn host_memory(text: &str) -> Result<()> {
    ensure!(text.split(',').all(|memory| memory == "host"), "only host memory is supported");
    Ok(())
}

/// The flags of `ucx_perftest` that this tool lacks, without a value and with one.
const MISSING_SWITCHES: &str = "oBNXqCUIeyz6";
const MISSING_OPTIONS: &str = "aLFYbRKdxWHArgG";

/// The first of those that was given.
#[derive(Debug)]
struct Missing(Option<char>);

impl clap::Args for Missing {
    fn augment_args(command: Command) -> Command {
        let flag = |letters: &'static str, index: usize| {
            Arg::new(&letters[index..=index])
                .short(char::from(letters.as_bytes()[index]))
                .hide(true)
        };
        let switches = (0..MISSING_SWITCHES.len())
            .map(|index| flag(MISSING_SWITCHES, index).action(clap::ArgAction::SetTrue));
        command
            .args(switches)
            .args((0..MISSING_OPTIONS.len()).map(|index| flag(MISSING_OPTIONS, index)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Missing {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(MISSING_SWITCHES.chars().chain(MISSING_OPTIONS.chars()).find(|flag| {
            matches.value_source(&flag.to_string()) == Some(clap::parser::ValueSource::CommandLine)
        })))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|missing| *self = missing)
    }
}

#[cfg(test)]
mod tests;
