//! The table and the CSV of `ucx_perftest`.

use std::io::{Write, stdout};
use std::net::SocketAddr;

use anyhow::{Context, Result};

use crate::args::Args;
use crate::meter::Reading;
use crate::plan::{Pattern, Plan};

pub(crate) const CSV_HEADER: &str =
    "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr";
const GROUP_RULE: &str = "+--------------+--------------+------------------------------+\
    ---------------------+-----------------------+";
const COLUMN_RULE: &str = "+--------------+--------------+----------+---------+---------+\
    ----------+----------+-----------+-----------+";

/// Prints a line. Unlike `println!` it does not panic on a closed pipe.
pub(crate) fn print(line: &str) -> Result<()> {
    writeln!(stdout(), "{line}").context("cannot write to standard output")
}

/// The time that a message takes, in the three forms that are reported.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Figures {
    pub(crate) micros: f64,
    /// UCX calls these MB/s.
    pub(crate) mib_per_second: f64,
    pub(crate) per_second: f64,
}

impl Figures {
    /// From the time of a whole iteration. The rates are those of all threads together.
    pub(crate) fn new(plan: Plan, iteration: f64) -> Self {
        let per_second = plan.workers.count as f64 * plan.legs() / iteration;
        let mib_per_second = per_second * plan.size as f64 / f64::from(1 << 20);
        Self { micros: 1e6 * iteration / plan.legs(), mib_per_second, per_second }
    }
}

/// The columns of [`CSV_HEADER`].
pub(crate) fn columns(plan: Plan, reading: &Reading) -> [String; 8] {
    let [median, recent, overall] =
        [reading.median, reading.recent, reading.overall].map(|time| Figures::new(plan, time));
    [
        reading.iterations.to_string(),
        format!("{:.3}", median.micros),
        format!("{:.3}", recent.micros),
        format!("{:.3}", overall.micros),
        format!("{:.2}", recent.mib_per_second),
        format!("{:.2}", overall.mib_per_second),
        format!("{:.0}", recent.per_second),
        format!("{:.0}", overall.per_second),
    ]
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Report {
    csv: bool,
    final_only: bool,
}

impl Report {
    pub(crate) fn new(args: &Args) -> Self {
        Self { csv: args.csv, final_only: args.final_only }
    }

    pub(crate) fn waiting(self, address: SocketAddr) -> Result<()> {
        print(&format!("Waiting for connection on {address}"))
    }

    pub(crate) fn describe(self, plan: Plan, transport: &str) -> Result<()> {
        if self.csv {
            return Ok(());
        }
        let rule = format!("+{:-<106}+", "");
        print(&rule)?;
        for (name, value) in [
            ("Test:", plan.test.title),
            ("Transport:", transport),
            ("Message size:", &plan.size.to_string()),
            ("Data layout:", &plan.layout.datatypes.to_string()),
            ("Window size:", &plan.window.to_string()),
            ("Buffers:", plan.memory.name()),
            ("Data check:", if plan.checks() { "every byte" } else { "off" }),
        ] {
            print(&format!("| {name:<14}{value:<91}|"))?;
        }
        print(&rule)
    }

    pub(crate) fn heading(self, plan: Plan) -> Result<()> {
        if self.csv {
            return print(CSV_HEADER);
        }
        let time = match plan.test.pattern {
            Pattern::PingPong => "latency",
            Pattern::Stream => "overhead",
        };
        let first = if self.final_only { "     Test     " } else { "    Stage     " };
        print(&format!(
            "{GROUP_RULE}\n\
             |              |              |{time:>15} (usec)        \
             |   bandwidth (MB/s)  |  message rate (msg/s) |\n\
             {COLUMN_RULE}\n\
             |{first}| # iterations | 50.0%ile | average | overall \
             |  average |  overall |  average  |  overall  |\n\
             {COLUMN_RULE}"
        ))
    }

    pub(crate) fn interim(self, plan: Plan, reading: &Reading) -> Result<()> {
        if self.final_only { Ok(()) } else { self.row("[thread 0]", plan, reading) }
    }

    pub(crate) fn last(self, plan: Plan, reading: &Reading) -> Result<()> {
        if self.final_only {
            // With no earlier line, the time since the previous one is the whole run.
            self.row("", plan, &Reading { recent: reading.overall, ..*reading })
        } else {
            self.row("Final:", plan, reading)
        }
    }

    fn row(self, stage: &str, plan: Plan, reading: &Reading) -> Result<()> {
        let columns = columns(plan, reading);
        if self.csv {
            return print(&columns.join(","));
        }
        let cells = columns.iter().zip([17, 10, 9, 9, 11, 10, 11, 11]);
        let cells: String = cells.map(|(cell, width)| format!(" {cell:>width$}")).collect();
        print(&format!("{stage:<10}{cells}"))
    }
}
