//! `ucx-info`: what this host offers, and the settings in force.

#![forbid(unsafe_code)]

mod json;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::Parser;
use ucx_facade::{Absence, Context, Device, Note, PlannedLane, Presence, Settings};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Shows the transports, devices and settings of UCX in Rust.
///
/// Without -v, -d, -c or -f it shows what the first three do. The exit status is 1 if a setting is
/// wrong or misspelt.
#[derive(Debug, Parser)]
#[command(name = "ucx-info")]
struct Args {
    /// The version
    #[arg(short, long)]
    version: bool,

    /// Transports and devices, and why each missing one is missing
    #[arg(short, long)]
    devices: bool,

    /// The settings in force and where they come from, in the form of a ucx.conf
    #[arg(short, long)]
    config: bool,

    /// The same, with help for each
    #[arg(short, long)]
    full: bool,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// What there is to print. A part is missing if it was not asked for, or an error came first.
#[derive(Default)]
struct Report {
    version: bool,
    host: Option<Host>,
    settings: Option<Settings>,
    help: bool,
    notes: Vec<Note>,
    /// The error, and the notes that are mistakes.
    errors: Vec<String>,
}

struct Host {
    present: Vec<Presence>,
    absent: Vec<Absence>,
    devices: Vec<Device>,
    lanes: Vec<PlannedLane>,
}

impl Host {
    /// Some of what is wrong with a transport, such as a lack of lockable memory, shows only in a worker.
    fn survey(context: &Context) -> Result<Self> {
        let absent = context.worker().context("a worker cannot be made")?.absent_transports();
        let mut present = context.transports().to_vec();
        present.retain(|present| absent.iter().all(|absent| absent.transport != present.transport));
        let mut devices = context.devices();
        for device in &mut devices {
            let is_on = |transport: &&Presence| transport.devices.contains(&device.name);
            if device.unused.is_none() && !present.iter().any(|transport| is_on(&transport)) {
                let lost = context.transports().iter().find(is_on).map(|lost| lost.transport);
                device.unused = absent.iter().find(|a| Some(a.transport) == lost).map(|a| a.cause);
            }
        }
        Ok(Self { present, absent, devices, lanes: context.lanes()? })
    }
}

impl Report {
    fn new(args: &Args) -> Self {
        let all = !(args.version || args.devices || args.config || args.full);
        let mut report = Self { version: all || args.version, help: args.full, ..Self::default() };
        let error = report.look(all || args.devices, all || args.config || args.full).err();
        let (mistakes, remarks) = report.notes.drain(..).partition::<Vec<_>, _>(Note::is_mistake);
        report.notes = remarks;
        report.errors = mistakes.iter().map(Note::to_string).collect();
        report.errors.extend(error.map(|error| format!("{error:#}")));
        report
    }

    /// Only a context can check the names of transports and devices, so there always is one.
    fn look(&mut self, at_host: bool, at_settings: bool) -> Result<()> {
        let settings = Settings::read()?;
        self.notes = settings.notes().to_vec();
        self.settings = at_settings.then(|| settings.clone());
        // We print the mistakes ourselves.
        let builder = Context::builder().settings(settings).set("UCX_WARN_UNUSED_ENV_VARS", "n");
        let context = builder.build()?;
        self.notes = context.settings().notes().to_vec();
        self.host = at_host.then(|| Host::survey(&context)).transpose()?;
        Ok(())
    }
}

fn main() -> ExitCode {
    let args = Args::parse();
    let mut report = Report::new(&args);
    let output = if args.json { json::render(&report) } else { text::render(&report) };
    // A reader such as `head` may have seen enough.
    if let Err(error) = io::stdout().write_all(output.as_bytes())
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        report.errors.push(format!("the output cannot be written: {error}"));
    }
    report.errors.iter().for_each(|error| eprintln!("ucx-info: {error}"));
    if report.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
