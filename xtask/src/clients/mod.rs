//! `cargo xtask clients`: other people's programs, unmodified, on our libucp.
//!
//! An MPI library passes its tests without UCX if it prefers its own transports. So a case also
//! reads the library's usage log, which must show every process and all the bytes.

mod api;
mod bench;
mod cases;
mod differential;
mod guests;
mod job;
mod launcher;
mod mpi4py;
mod namespaces;
mod packaged;
mod python;
mod usage;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};

use self::bench::Bench;
use self::cases::Case;
pub(crate) use self::mpi4py::environment as open_mpi_5;

/// Enough of a failed case's output for the command, and a backtrace from each rank.
const SHOWN_LINES: usize = 80;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Only the cases whose names contain this, such as "mpich netpipe"; may be repeated
    #[arg(long, value_name = "SUBSTRING")]
    only: Vec<String>,

    /// Only the cases that CI runs, which need no Open MPI 5, Python packages or guests
    #[arg(long)]
    quick: bool,

    /// Test this build of libucp.so, and build nothing
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,

    /// Name the cases, and run none
    #[arg(long)]
    list: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let cases = select(options)?;
    if options.list {
        cases.iter().for_each(|case| println!("{}", case.name));
        return Ok(());
    }
    let mut bench = Bench::new(options.library.as_deref())?;
    let (start, mut failed) = (Instant::now(), Vec::new());
    for case in &cases {
        let start = Instant::now();
        let outcome = (case.run)(&mut bench);
        let verdict = if outcome.is_ok() { "ok" } else { "FAILED" };
        println!("{verdict:6} {:6.1} s  {}", start.elapsed().as_secs_f64(), case.name);
        if let Err(error) = outcome {
            eprintln!("{}", abridge(&format!("{error:#}")));
            failed.push(case.name.as_str());
        }
    }
    let (total, passed) = (cases.len(), cases.len() - failed.len());
    println!("\n{passed} of {total} cases passed, in {:.0?}", start.elapsed());
    ensure!(failed.is_empty(), "these failed:\n  {}", failed.join("\n  "));
    Ok(())
}

fn select(options: &Options) -> Result<Vec<Case>> {
    let mut cases = cases::all()?;
    cases.retain(|case| {
        (case.quick || !options.quick)
            && (options.only.is_empty() || options.only.iter().any(|part| case.name.contains(part)))
    });
    ensure!(!cases.is_empty(), "no case matches; --list names them");
    Ok(cases)
}

/// Indents the text, and leaves out the middle of a long one.
fn abridge(text: &str) -> String {
    let mut lines: Vec<&str> = text.lines().collect();
    if lines.len() > SHOWN_LINES {
        lines.splice(SHOWN_LINES / 2..lines.len() - SHOWN_LINES / 2, ["..."]);
    }
    format!("    {}", lines.join("\n    "))
}
