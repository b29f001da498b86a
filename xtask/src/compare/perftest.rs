//! One run of either tool, as a server and a client. Both tools get the same command lines.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::cases::Case;
use crate::process::{self, Process};

/// Runs both sides on this machine, and returns the messages a second.
pub(super) fn run(program: &Path, case: &Case, settings: &[(&str, &str)]) -> Result<f64> {
    let port = process::free_port()?;
    let side = |args: &[&str]| {
        let mut command = command(program, args, case, port);
        process::forget_variables(&mut command, &["UCX_"]);
        Process::start(command.env("UCX_NET_DEVICES", "lo").envs(settings.iter().copied()))
    };
    let mut server = side(&["-c", "0"])?;
    server.wait_for_listener(port)?;
    let output = side(&["127.0.0.1", "-c", "1"])?.finish()?;
    server.finish()?;
    rate(program, &output, case)
}

/// One side's command line. `args` are those that the other side does not share.
pub(super) fn command(program: &Path, args: &[&str], case: &Case, port: u16) -> Command {
    let warm_up = if case.transport.needs_guests() { case.iterations / 10 } else { 10_000 };
    let mut command = Command::new(program);
    command.args(args).args(["-t", case.kind, "-s", &case.size.to_string()]);
    command.args(["-n", &case.iterations.to_string(), "-w", &warm_up.to_string()]);
    command.args(["-p", &port.to_string(), "-v", "-f"]);
    command
}

/// The messages a second over the whole run, from what the client printed.
pub(super) fn rate(program: &Path, output: &str, case: &Case) -> Result<f64> {
    parse(output, case.size).with_context(|| format!("{} printed:\n{output}", program.display()))
}

/// Finds the overall message rate in the last row of the CSV, among whatever else was printed.
fn parse(output: &str, size: usize) -> Result<f64> {
    let mut lines =
        output.lines().map(str::trim).skip_while(|line| !line.starts_with("iterations,"));
    let header = lines.next().context("there is no CSV header")?;
    let row = lines.filter(|line| line.starts_with(|c: char| c.is_ascii_digit())).last();
    let row = row.context("there is no CSV row")?;
    let column = |name: &str| {
        let cell = header.split(',').zip(row.split(',')).find(|(title, _)| *title == name);
        let value = cell.and_then(|(_, value)| value.trim().parse::<f64>().ok());
        value.with_context(|| format!("there is no number for {name}"))
    };
    // Both say the same, rounded. The larger has more digits.
    let (messages, mib) = (column("overall_mr")?, column("overall_bw")?);
    let rate = if mib > messages { mib * f64::from(1 << 20) / size as f64 } else { messages };
    ensure!(rate.is_finite() && rate > 0.0, "a rate of {rate} is no measurement");
    Ok(rate)
}

#[cfg(test)]
mod tests;
