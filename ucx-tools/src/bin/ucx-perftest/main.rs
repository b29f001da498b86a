//! `ucx-perftest`: latency and bandwidth tests, with the flags and output of UCX's `ucx_perftest`.
//!
//! The client leads. Over a [`control`] socket it tells the server which [`plan`] to prepare and how
//! many iterations to run; a [`session`] is that dialogue. What is timed is in [`loops`], which uses
//! only the library's public API, its default settings and heap memory.

#![deny(unsafe_code)]

mod args;
mod control;
mod crew;
mod host;
mod inbox;
mod layout;
mod link;
mod local;
mod loops;
mod meter;
mod one_sided;
mod payload;
mod plan;
mod report;
mod session;
mod sweep;
mod window;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use ucx_facade::Context;

use crate::args::Args;
use crate::control::Control;
use crate::plan::Plan;
use crate::report::Report;
use crate::session::Session;

fn main() -> ExitCode {
    let args = Args::parse();
    let Err(error) = run(&args) else { return ExitCode::SUCCESS };
    // A child has told its parent, which speaks for both.
    if !args.child {
        eprintln!("ucx-perftest: {error:#}");
    }
    ExitCode::FAILURE
}

fn run(args: &Args) -> Result<()> {
    args.refuse_what_is_missing()?;
    if args.child {
        return local::serve_parent(args);
    }
    if args.local {
        return local::run(args);
    }
    host::pin(&args.cpus)?;
    if args.loopback {
        let plan = args.plan()?;
        return Session::alone(&Context::new()?, |session| lead(session, plan, args));
    }
    let context = Context::new()?;
    match &args.host {
        Some(host) => {
            let plan = args.plan()?;
            let control = Control::connect(host, args.port)?;
            Session::with_peer(&context, &control, |session| lead(session, plan, args))
        }
        None => {
            let report = Report::new(args);
            let control = Control::accept(args.port, is_confined(&context), |address| {
                report.waiting(address)
            })?;
            Session::with_peer(&context, &control, |session| {
                session.serve(|plan, transport| report.describe(plan, transport))
            })
        }
    }
}

/// Whether the settings allow no device but loopback.
fn is_confined(context: &Context) -> bool {
    let setting = context.settings().iter().find(|setting| setting.name == "UCX_NET_DEVICES");
    let is_loopback = |name: &str| name.trim().is_empty() || name.trim().eq_ignore_ascii_case("lo");
    setting.is_some_and(|setting| setting.value.split(',').all(is_loopback))
}

/// Runs one test as the side that prints its results.
fn lead(session: &Session<'_>, plan: Plan, args: &Args) -> Result<()> {
    let report = Report::new(args);
    let mut trial = session.prepare(plan)?;
    report.describe(plan, session.transport())?;
    report.heading(plan)?;
    let iterations = args.iterations();
    trial.warm_up(args.warm_up.min(iterations.div_ceil(10)))?;
    let reading = trial.run(iterations, &mut |reading| report.interim(plan, reading))?;
    report.last(plan, &reading)?;
    session.close()
}
