//! `--local`: this process is the client, and starts a copy of itself as the server.

use std::io::stdin;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use anyhow::{Context as _, Result, bail, ensure};
use rustix::process::{Signal, set_parent_process_death_signal};
use ucx_facade::Context;

use crate::args::Args;
use crate::control::Control;
use crate::session::Session;
use crate::{host, sweep};

pub(crate) fn run(args: &Args) -> Result<()> {
    let plan = args.test.map(|_| args.plan()).transpose()?;
    let cpus @ [server_cpu, client_cpu] = choose_cpus(&args.cpus)?;
    host::pin(&[client_cpu])?;
    let context = loopback_context()?;
    let (ours, theirs) = UnixStream::pair().context("cannot make the control socket")?;
    let mut server = Server::start(theirs, server_cpu)?;
    let control = Control::over_unix(ours, "server")?;
    Session::with_peer(&context, &control, |session| match plan {
        Some(plan) => crate::lead(session, plan, args),
        None => sweep::run(session, args, cpus),
    })?;
    let status = server.0.wait()?;
    ensure!(status.success(), "the server process ended with {status}");
    Ok(())
}

/// The child's side of [`run`].
pub(crate) fn serve_parent(args: &Args) -> Result<()> {
    // If the parent has died already, the control socket says so.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let control = Control::over_unix(stdin().as_fd().try_clone_to_owned()?.into(), "client")?;
    let context = host::pin(&args.cpus).and_then(|()| loopback_context());
    let context = context.map_err(|error| control.settle(error))?;
    Session::with_peer(&context, &control, |session| session.serve(|_, _| Ok(())))
}

fn loopback_context() -> Result<Context> {
    Ok(Context::builder().net_devices("lo").build()?)
}

/// The server's CPU and the client's.
fn choose_cpus(given: &[usize]) -> Result<[usize; 2]> {
    ensure!(given.len() <= 2, "with --local, -c takes two CPUs: the server's and the client's");
    let cpus = if given.is_empty() { host::allowed_cpus()? } else { given.to_vec() };
    match cpus[..] {
        [] => bail!("there is no CPU to run on"),
        [only] => Ok([only, only]),
        [first, second, ..] => Ok([first, second]),
    }
}

/// The server process, which is killed if it is still running when this is dropped.
struct Server(Child);

impl Server {
    fn start(control: UnixStream, cpu: usize) -> Result<Self> {
        let mut command =
            Command::new(std::env::current_exe().context("cannot find this program")?);
        command.args(["--child", "-c", &cpu.to_string()]).stdin(OwnedFd::from(control));
        command.spawn().map(Self).context("cannot start the server process")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // These fail only if it has gone already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
