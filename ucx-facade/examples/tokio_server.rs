//! An echo server on tokio, with a task for each client: `cargo run --example tokio_server`.
//!
//! It starts its clients as processes, and kills some of them in mid-conversation. That ends their
//! tasks, and nobody else notices.

use std::env;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::time::Duration;

use tokio::task::{JoinSet, spawn_blocking};
use ucx_facade::{Context, Error, ErrorKind, Selector, SharedEndpoint, SharedWorker};

const ECHO: u64 = 1;
const MAX_MESSAGE: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
const CLIENTS: usize = 12;
const VICTIMS: usize = 4;

#[tokio::main]
async fn main() -> io::Result<()> {
    let worker = Context::builder().net_devices("lo").build()?.shared_worker()?;

    if let [server, rounds] = &env::args().skip(1).collect::<Vec<_>>()[..] {
        let server = server.parse().map_err(io::Error::other)?;
        return Ok(client(&worker, server, rounds.parse().map_err(io::Error::other)?).await?);
    }

    let listener = worker.listen(([127, 0, 0, 1], 0).into())?;
    let address = listener.address();
    let mut clients = spawn_blocking(move || run_clients(address));
    let mut tasks = JoinSet::new();
    loop {
        tokio::select! {
            request = listener.next() => match request?.accept() {
                Ok(client) => drop(tasks.spawn(serve(worker.clone(), client))),
                Err(error) => println!("a client left early: {error}"),
            },
            done = &mut clients => break done??,
        }
    }

    let lost: Vec<Error> = tasks.join_all().await.into_iter().filter_map(Result::err).collect();
    lost.iter().for_each(|error| println!("lost a client: {error}"));
    println!("served {} clients to their end", CLIENTS - lost.len());
    assert_eq!(lost.len(), VICTIMS);
    Ok(())
}

/// Echoes one client's messages until it leaves. Its death is an error of this task alone.
async fn serve(worker: SharedWorker, client: SharedEndpoint) -> Result<(), Error> {
    let result = echo(&worker, &client).await;
    client.force_close().await?;
    // Messages outlive their sender, so drop those that nobody will receive now.
    while worker.try_claim(Selector::ANY.sent_by(&client)).is_some() {}
    result
}

async fn echo(worker: &SharedWorker, client: &SharedEndpoint) -> Result<(), Error> {
    let mut buffer = Vec::with_capacity(MAX_MESSAGE);
    loop {
        buffer = match worker.recv_from(client, ECHO, buffer).await {
            Ok((_, message)) => client.send(ECHO, message).await?,
            Err(failed) if failed.error.kind() == ErrorKind::PeerClosed => return Ok(()),
            Err(failed) => return Err(failed.error),
        };
    }
}

/// Has messages of many sizes echoed, and prints a dot after the first.
async fn client(worker: &SharedWorker, server: SocketAddr, rounds: usize) -> Result<(), Error> {
    let server = worker.dial(server, &[], TIMEOUT)?;
    for round in 0..rounds {
        let sent = server.send(ECHO, vec![round as u8; MAX_MESSAGE >> (round % 20)]).await?;
        let (_, echo) = worker.recv_from(&server, ECHO, Vec::with_capacity(sent.len())).await?;
        assert!(echo == sent);
        if round == 0 {
            println!(".");
        }
    }
    server.close(TIMEOUT).await
}

/// Runs all clients at once. The victims would go on for long, and are killed once they have begun.
fn run_clients(server: SocketAddr) -> io::Result<()> {
    let start = |number| {
        let rounds = if number < VICTIMS { "1000000" } else { "40" };
        Command::new(env::current_exe()?)
            .args([&server.to_string(), rounds])
            .stdout(Stdio::piped())
            .spawn()
    };
    let clients = (0..CLIENTS).map(start).collect::<io::Result<Vec<_>>>()?;
    for (number, mut client) in clients.into_iter().enumerate() {
        if number < VICTIMS {
            client.stdout.as_mut().expect("it is piped").read_exact(&mut [0])?;
            client.kill()?;
        }
        assert_eq!(client.wait()?.success(), number >= VICTIMS);
    }
    Ok(())
}
