//! The programs that come with UCX: `ucx_perftest` as it was built, and the two UCP examples.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::bench::{Bench, Site};
use super::cases::Transport;
use super::usage::Expected;
use crate::process::{self, Process};

/// The UCP tests of `ucx_perftest`, in the order of its help.
pub(super) const TESTS: [&str; 15] = [
    "tag_lat",
    "tag_bw",
    "tag_sync_lat",
    "tag_sync_bw",
    "ucp_put_lat",
    "ucp_put_bw",
    "ucp_get",
    "ucp_add",
    "ucp_fadd",
    "ucp_swap",
    "ucp_cswap",
    "stream_bw",
    "stream_lat",
    "ucp_am_lat",
    "ucp_am_bw",
];
/// Tests with the options that take them through other calls.
pub(super) const VARIANTS: [&str; 9] = [
    "tag_bw -D iov,iov",
    "tag_bw -z",
    "tag_bw -e",
    "tag_lat -U",
    "tag_lat -C",
    "tag_lat -I -E sleep",
    "tag_lat -T 2 -M multi",
    "stream_bw -r recv_data",
    "ucp_am_bw -H 16 -y",
];
const ATOMICS: [&str; 4] = ["ucp_add", "ucp_fadd", "ucp_swap", "ucp_cswap"];
/// Busy polling, `ucp_worker_wait`, and the event descriptor.
pub(super) const HELLO_MODES: [&str; 3] = ["-b", "-w", "-f"];
pub(super) const CLIENT_APIS: [&str; 3] = ["stream", "tag", "am"];
/// The examples' messages: one that is sent at once, and one that waits for its receive.
const EXAMPLE_SIZES: [u64; 2] = [16, 300_000];
const LOOPBACK: &str = "127.0.0.1";

/// Runs a test with short messages and with long ones, or with both widths of an atomic.
pub(super) fn perftest(bench: &Bench, test: &str, transport: Transport) -> Result<()> {
    let program = bench.ucx()?.join("bin/ucx_perftest");
    if test == TESTS[0] {
        let help = Command::new(&program).arg("-h").output()?.stdout;
        let listed = ucp_tests(&String::from_utf8(help)?).join(" ");
        ensure!(listed == TESTS.join(" "), "ucx_perftest has other tests: {listed}");
    }
    let runs =
        if ATOMICS.contains(&test) { [(4, 200), (8, 200)] } else { [(8, 200), (1 << 20, 20)] };
    for (size, count) in runs {
        let (site, port) = (bench.site(transport)?, process::free_port()?);
        let arguments = format!("-t {test} -s {size} -n {count} -w 5 -p {port} -f -v");
        let side = |more: &[&str]| {
            Process::start(site.ucx_run().arg(&program).args(more).args(arguments.split(' ')))
        };
        let output = serve(port, side(&[])?, || side(&[LOOPBACK]))?;
        let has_row = output.lines().any(|line| line.trim().starts_with(char::is_numeric));
        ensure!(has_row, "{arguments} gave no result:\n{output}");
        prove(&site, Expected::new(2, size * count, transport))?;
    }
    Ok(())
}

pub(super) fn hello_world(bench: &Bench, mode: &str, transport: Transport) -> Result<()> {
    let program = example(bench, "ucp_hello_world")?;
    for size in EXAMPLE_SIZES {
        let (site, port) = (bench.site(transport)?, process::free_port()?);
        let arguments = format!("{mode} -s {size} -p {port}");
        let side = |more: &[&str]| {
            Process::start(site.ucx_run().arg(&program).args(more).args(arguments.split(' ')))
        };
        let output = serve(port, side(&[])?, || side(&["-n", LOOPBACK]))?;
        ensure!(output.contains(&test_string(size)), "the client printed:\n{output}");
        prove(&site, Expected::new(2, 2 * size, transport))?;
    }
    Ok(())
}

/// The server never ends, so it must serve a second client too.
pub(super) fn client_server(bench: &Bench, api: &str, transport: Transport) -> Result<()> {
    const ITERATIONS: u64 = 3;
    let program = example(bench, "ucp_client_server")?;
    for size in EXAMPLE_SIZES {
        let (site, port) = (bench.site(transport)?, process::free_port()?);
        let arguments = format!("-c {api} -s {size} -i {ITERATIONS} -p {port}");
        let side = |option: &str| {
            let mut command = site.ucx_run();
            Process::start(
                command.arg(&program).args([option, LOOPBACK]).args(arguments.split(' ')),
            )
        };
        let mut server = side("-l")?;
        server.wait_for_listener(port)?;
        for _ in 0..2 {
            let outcome = side("-a")?.finish();
            server.ensure_running()?;
            let output = outcome?;
            ensure!(output.contains("received FIN message"), "the client printed:\n{output}");
        }
        let bytes = 2 * (ITERATIONS + 1) * size;
        prove(&site, Expected { processes: 3, finished: 2, bytes, transport })?;
    }
    Ok(())
}

fn example(bench: &Bench, name: &str) -> Result<PathBuf> {
    bench.compile_for_ucp(&bench.ucx()?.join(format!("share/ucx/examples/{name}.c")))
}

/// Starts the client once the server listens, and returns what it printed when both have passed.
fn serve(port: u16, mut server: Process, client: impl Fn() -> Result<Process>) -> Result<String> {
    server.wait_for_listener(port)?;
    match client()?.finish() {
        Ok(output) => server.finish().map(|_| output),
        // The server may have failed first.
        Err(error) => server.ensure_running().context(format!("{error:#}")).and(Err(error)),
    }
}

fn prove(site: &Site, expected: Expected) -> Result<()> {
    expected.check(&[site.log()?])
}

/// What the examples send in `size` bytes: the alphabet over and over, and a NUL.
fn test_string(size: u64) -> String {
    ('A'..='Z').cycle().take(size as usize - 1).collect()
}

fn ucp_tests(help: &str) -> Vec<&str> {
    help.lines().filter_map(|line| Some(line.split_once(" - UCP ")?.0.trim())).collect()
}
