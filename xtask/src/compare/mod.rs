//! `cargo xtask compare`: this stack beside UCX.
//!
//! The speed of a machine drifts, and a hypervisor moves its CPUs. So figures are compared only within a *round*, in
//! which every contender has one turn. All figures are held as messages a second.

mod cases;
mod chart;
mod contender;
mod field;
mod perftest;
mod placement;
mod stats;
mod table;
mod tools;
mod turns;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use self::cases::{Case, Suite, Transport};
use self::field::Field;
use self::table::Row;
use crate::capi::Installation;
use crate::{cargo, ucx};

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Only this suite; may be repeated [default: all]
    #[arg(long)]
    suite: Vec<Suite>,

    /// Only the cases on this transport. Those on rc and ud run in QEMU guests, and only if named
    #[arg(long)]
    transport: Option<Transport>,

    /// Only the cases whose names contain this, such as "shm bw 1 MiB"; may be repeated
    #[arg(long, value_name = "SUBSTRING")]
    case: Vec<String>,

    /// How many rounds of each case to run. A slow case stops earlier [default: 32; for the tools, 5]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pairs: Option<u16>,

    /// Where UCX 1.22 is installed [default: $UCX_DIR, else installed from conda-forge]
    #[arg(long, value_name = "DIR")]
    ucx: Option<PathBuf>,

    /// Measure this build of our libucp, in place of the checkout's
    #[arg(long, value_name = "FILE")]
    libucp: Option<PathBuf>,

    /// Measure our libucp beside this other build of it, in place of UCX
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,

    /// Where to write the tables and the charts [default: target/compare]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let plan = options.plan()?;
    let cpus = std::thread::available_parallelism()?.get();
    ensure!(cpus >= 2, "the comparison needs two CPUs, and this process has one");
    let field = options.field()?;
    for (suite, cases) in plan {
        let mut rows = Vec::new();
        for cases in cases.chunk_by(Case::shares_job_with) {
            eprintln!("{suite:?}: {} cases from {} on", cases.len(), cases[0].name());
            rows.extend(measure(&field, suite, cases, options.pairs.map(usize::from))?);
        }
        publish(&field, suite, &rows)?;
    }
    Ok(())
}

fn measure(field: &Field, suite: Suite, cases: &[Case], rounds: Option<usize>) -> Result<Vec<Row>> {
    if suite != Suite::Tools {
        return turns::compare(field.entries(suite, &cases[0])?, cases, rounds.unwrap_or(32));
    }
    let ours = cargo::build_release("ucx-tools", "ucx-perftest")?;
    tools::compare([&ours, &field.ucx.join("bin/ucx_perftest")], cases, rounds.unwrap_or(5))
}

fn publish(field: &Field, suite: Suite, rows: &[Row]) -> Result<()> {
    let mut text = format!("## {suite:?}\n\n{}", table::render(rows));
    if suite == Suite::Sweep {
        text += &format!("\n{}", table::render_means(rows));
        for rows in rows.chunk_by(|a, b| a.case.transport == b.case.transport) {
            chart::draw(&field.out.join(rows[0].case.transport.name() + ".svg"), rows)?;
        }
    }
    println!("{text}");
    let file = field.out.join(format!("{suite:?}.md").to_lowercase());
    fs::write(&file, text).with_context(|| format!("cannot write {}", file.display()))
}

impl Options {
    fn field(&self) -> Result<Field> {
        let out = match &self.out {
            Some(out) => std::path::absolute(out)?,
            None => cargo::workspace()?.target_directory.join("compare"),
        };
        let other = |library: &PathBuf| Installation::new(&out.join("against"), Some(library));
        Ok(Field {
            ucx: self.ucx.as_ref().map_or_else(ucx::prefix, |prefix| ucx::checked(prefix))?,
            ours: Installation::new(&out.join("ours"), self.libucp.as_deref())?,
            against: self.against.as_ref().map(other).transpose()?,
            out,
        })
    }

    fn wants(&self, case: &Case) -> bool {
        self.transport.map_or(!case.transport.needs_guests(), |named| named == case.transport)
            && (self.case.is_empty() || self.case.iter().any(|part| case.name().contains(part)))
    }

    /// The suites that have cases to run, with those.
    fn plan(&self) -> Result<Vec<(Suite, Vec<Case>)>> {
        let suites = if self.suite.is_empty() { Suite::value_variants() } else { &self.suite };
        let mut plan: Vec<_> = suites.iter().map(|&suite| (suite, suite.cases())).collect();
        let names: Vec<String> = plan.iter().flat_map(|(_, cases)| cases).map(Case::name).collect();
        plan.retain_mut(|(_, cases)| {
            cases.retain(|case| self.wants(case));
            !cases.is_empty()
        });
        ensure!(
            !plan.is_empty(),
            "no case matches (rc and ud need --transport); the cases are:\n  {}",
            names.join("\n  ")
        );
        Ok(plan)
    }
}
