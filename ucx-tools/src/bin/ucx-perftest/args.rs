//! The command line.

use anyhow::{Context, Result};
use clap::Parser;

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

    /// The message size in bytes, or with a suffix K, M or G [default: 8]
    #[arg(short, value_parser = size)]
    pub(crate) size: Option<usize>,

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
        Plan::new(test, self.size.unwrap_or(8), self.window, self.memory())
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

fn size(text: &str) -> Result<usize, String> {
    if text.contains([',', ':']) {
        return Err("scatter-gather lists are not supported; give one size".into());
    }
    let text = text.to_ascii_lowercase();
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let scale: usize = match unit {
        _ if digits.is_empty() => None,
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        _ => None,
    }
    .ok_or("expected a size such as 8, 64K, 1M or 2G")?;
    let bytes = digits.parse::<usize>().ok().and_then(|number| number.checked_mul(scale));
    bytes.ok_or_else(|| "that is more than any address space holds".into())
}

#[cfg(test)]
mod tests;
