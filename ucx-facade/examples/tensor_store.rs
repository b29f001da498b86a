//! A store whose clients move lists of blocks by RMA, and survive its restart.
//!
//! `tensor_store FILE ADDRESS` serves a file. With no arguments it starts such a server, uses it, and kills it midway.

use std::fs::File;
use std::net::TcpListener;

use std::process::Command;
use std::time::Duration;
use std::{env, process};

use ucx_facade::{Context, RemoteWindow, Rights, Shared, SharedEndpoint, SharedWorker};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Link = (SharedEndpoint, RemoteWindow<Shared>);

const BLOCK: u64 = 64 << 10;
const GET_KEY: u16 = 1;
const PATIENCE: Duration = Duration::from_secs(20);

async fn serve(file: &str, address: &str) -> Result<()> {
    let context = Context::new()?;
    let window =
        context.map_file(&File::options().read(true).write(true).open(file)?, Rights::ReadWrite)?;
    let worker = context.shared_worker()?;
    let (mut calls, listener) = (worker.calls(GET_KEY), worker.listen(address.parse()?)?);
    loop {
        tokio::select! {
            Some(call) = calls.next() => drop(call.answer(window.key().to_vec())),
            request = listener.next() => if let Ok(client) = request?.accept() {
                tokio::spawn(async move { client.closed().await });
            },
        }
    }
}

/// A restarted server has a new key.
async fn open(worker: &SharedWorker, server: &str) -> Result<Link> {
    let endpoint = worker.dial_host(server).retrying().until(PATIENCE).await?;
    let window = endpoint.remote_window(&endpoint.call(GET_KEY, "", PATIENCE).await?)?;
    Ok((endpoint, window))
}

/// A tensor's blocks lie between those of the other seven.
fn blocks(tensor: u8) -> impl Iterator<Item = std::ops::Range<u64>> {
    (0..16)
        .map(move |index| (8 * index + u64::from(tensor)) * BLOCK)
        .map(|start| start..start + BLOCK)
}

fn contents(tensor: u8) -> Vec<u8> {
    (0..16 * BLOCK).map(|at| (at % 251) as u8 ^ tensor).collect()
}

async fn store((endpoint, window): &Link, tensor: u8) -> Result<()> {
    window.put_blocks(blocks(tensor), contents(tensor), None).timeout(PATIENCE).await?;
    Ok(endpoint.flush().timeout(PATIENCE).await?)
}

async fn use_store(server: &str, mut restart: impl FnMut() -> Result<()>) -> Result<()> {
    let worker = Context::new()?.shared_worker()?;
    let mut link = open(&worker, server).await?;
    for tensor in 0..8 {
        if tensor == 4 {
            restart()?;
        }
        while let Err(error) = store(&link, tensor).await {
            println!("dialling again: {error}");
            link = open(&worker, server).await?;
        }
    }
    for tensor in 0..8 {
        let get =
            link.1.get_blocks(blocks(tensor), Vec::<u8>::with_capacity(16 * BLOCK as usize), None);
        (get.timeout(PATIENCE).await? == contents(tensor))
            .then_some(())
            .ok_or("a tensor is damaged")?;
    }
    println!("all 8 tensors are intact");
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    if let [_, file, address] = &env::args().collect::<Vec<_>>()[..] {
        return serve(file, address).await;
    }
    let file = env::temp_dir().join(format!("tensors-{}", process::id()));
    File::create_new(&file)?.set_len(128 * BLOCK)?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let start = || Command::new(env::current_exe()?).arg(&file).arg(&address).spawn();
    let mut server = start()?;
    let restart = || Ok(server.kill().and(server.wait()).and(start()).map(|new| server = new)?);
    let result = use_store(&address, restart).await;
    server.kill().and(server.wait()).and(std::fs::remove_file(&file))?;
    result
}
