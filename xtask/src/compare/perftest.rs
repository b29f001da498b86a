//! One run of either tool, as a server and a client. Both tools get the same command lines.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::cases::Case;
use crate::process::{self, Process};

/// Runs both sides on this machine, each with `flags`, and returns the messages a second.
pub(super) fn run(
    program: &Path,
    flags: &[&str],
    case: &Case,
    settings: &[(&str, &str)],
) -> Result<f64> {
    let port = process::free_port()?;
    let side = |args: &[&str]| {
        let mut command = command(program, args, case, port);
        process::forget_variables(command.args(flags), &["UCX_"]);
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
    let mut command = Command::new(program);
    command.args(args).args(["-t", case.test, "-s", &case.size.to_string()]);
    command.args(["-n", &case.iterations.to_string(), "-w", &case.warm_up().to_string()]);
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
mod tests {
    use super::parse;

    const HEADER: &str =
        "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr";

    #[test]
    fn the_last_row_counts_whatever_surrounds_it() {
        let rows = "5,1,1,1,1,1,1,1\n1000,0.030,0.031,0.029,250.00,262.30,32768000,34379541";
        let output = format!("+---+\n| Test: a, b |\n{HEADER}\n{rows}\n[17.2] UCX WARN x, y\n");
        assert_eq!(parse(&output, 8).unwrap(), 34_379_541.0);
    }

    #[test]
    fn a_slow_rate_comes_from_the_bandwidth_of_a_padded_row() {
        let output = format!("{HEADER}\n  48,1,1,1,5792.00,5792.00,90,90\n");
        assert_eq!(parse(&output, 64 << 20).unwrap(), 90.5);
    }

    #[test]
    fn output_without_a_measurement_is_an_error() {
        let error = |output: &str| parse(output, 8).unwrap_err().to_string();
        assert!(error("UCX ERROR").contains("no CSV header"));
        assert!(error(HEADER).contains("no CSV row"));
        assert!(error(&format!("{HEADER}\n10,0.03")).contains("overall_mr"));
        assert!(
            error(&format!("{HEADER}\n10,0.03,0,0,inf,inf,inf,inf")).contains("no measurement")
        );
    }
}
