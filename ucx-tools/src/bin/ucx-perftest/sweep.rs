//! `--local` without `-t`: latency and bandwidth at many sizes.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::args::Args;
use crate::layout::Sizes;
use crate::meter::Reading;
use crate::plan::{Memory, Plan, Test};
use crate::report::{CSV_HEADER, Figures, columns, print};
use crate::session::Session;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const SIZES: [usize; 11] =
    [8, 64, 512, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB, 64 * MIB];
/// The seconds to spend on each test at each size.
const RUN_TIME: f64 = 0.35;
/// With `--check` each outstanding operation has a buffer, so the default window shrinks to this.
const CHECKED_BYTES: usize = 128 * MIB;

type Measurement = (Plan, Reading);

pub(crate) fn run(session: &Session<'_>, args: &Args, cpus: [usize; 2]) -> Result<()> {
    let sizes = args.sizes.map_or_else(|| SIZES.map(Sizes::one).to_vec(), |sizes| vec![sizes]);
    let bar = ProgressBar::new(2 * sizes.len() as u64)
        .with_style(ProgressStyle::with_template("{bar:40} {pos}/{len} {msg}")?)
        .with_finish(ProgressFinish::AndClear);
    let mut rows = Vec::new();
    for size in sizes {
        let step = |test: Test| {
            bar.set_message(format!("{} {}", test.name, size_label(size.total())));
            measure(session, args, test, size).inspect(|_| bar.inc(1))
        };
        rows.push([step(Test::TAG_LAT)?, step(Test::TAG_BW)?]);
    }
    drop(bar);
    if args.csv {
        print_csv(rows.as_flattened())?;
    } else {
        let [server, client] = cpus;
        let place = if server == client {
            format!("sharing CPU {server}")
        } else {
            format!("on CPUs {server} and {client}")
        };
        let memory = match args.memory() {
            Memory::Heap => "",
            Memory::Library => ", with the library's buffers",
            Memory::Checked => ", every byte checked",
        };
        print(&format!(
            "Tagged messages over {}, two processes {place}{memory}\n",
            session.transport()
        ))?;
        print_table(&rows)?;
    }
    session.close()
}

fn measure(session: &Session<'_>, args: &Args, test: Test, sizes: Sizes) -> Result<Measurement> {
    let mut plan = args.plan_for(test, sizes)?;
    if args.check && args.window == 0 {
        plan.window = (CHECKED_BYTES / plan.size.max(1)).clamp(1, plan.window);
    }
    let mut trial = session.prepare(plan)?;
    let iterations = if args.count.is_some() {
        trial.warm_up(args.warm_up.min(args.iterations().div_ceil(10)))?;
        args.iterations()
    } else {
        // The warm-up also shows how many iterations fit in the time.
        let pace = trial.warm_up(args.warm_up.max(1))?.unwrap_or(RUN_TIME);
        ((RUN_TIME / pace) as u64).max(2)
    };
    let reading = trial.run(iterations, &mut |_| Ok(()))?;
    Ok((plan, Reading { recent: reading.overall, ..reading }))
}

fn print_csv(measurements: &[Measurement]) -> Result<()> {
    print(&format!("test,size,{CSV_HEADER}"))?;
    measurements.iter().try_for_each(|(plan, reading)| {
        print(&format!("{},{},{}", plan.test.name, plan.size, columns(*plan, reading).join(",")))
    })
}

fn print_table(rows: &[[Measurement; 2]]) -> Result<()> {
    print("    size    latency (us)    bandwidth (MiB/s)    messages/s")?;
    for row in rows {
        let [latency, stream] = row.map(|(plan, reading)| Figures::new(plan, reading.overall));
        let size = size_label(row[0].0.size);
        print(&format!(
            "{size:>8} {:>15.3} {:>20.1} {:>13.0}",
            latency.micros, stream.mib_per_second, stream.per_second
        ))?;
    }
    print("\nLatency is half a round trip (tag_lat). The rest is a one-way stream (tag_bw).")
}

fn size_label(size: usize) -> String {
    match [(MIB, "MiB"), (KIB, "KiB")]
        .iter()
        .find(|(unit, _)| size > 0 && size.is_multiple_of(*unit))
    {
        Some((unit, name)) => format!("{} {name}", size / unit),
        None => format!("{size} B"),
    }
}
