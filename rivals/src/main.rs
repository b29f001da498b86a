//! What a Rust program would use instead, in alternating turns: `cargo run --release`, in this folder.
//! An argument picks the cases whose names contain it.
//!
//! Each contender has a server process of its own, on loopback, and its library's default settings.

mod calls;
mod grpc;
mod pings;
mod server;
mod shuffle;

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use bytes::Bytes;

use crate::calls::Caller;
use crate::pings::Pinger;
use crate::server::{Server, processor_time};

const ROUNDS: usize = 15;
const TURN: Duration = Duration::from_millis(100);

const SHUFFLE: &str = "a shuffle of 400,000 rows";
const PINGS: &str = "8 B one way on one host";

fn report(case: &str, names: &[&str], mut microseconds: Vec<Vec<f64>>) {
    microseconds.iter_mut().for_each(|turns| turns.sort_by(f64::total_cmp));
    let medians = names
        .iter()
        .zip(microseconds)
        .map(|(name, turns)| format!("{name} {:.2}", turns[ROUNDS / 2]));
    println!("{case}, in µs: {}", medians.collect::<Vec<_>>().join(", "));
}

/// Gives the time of a call or, with pauses between them, the processor time of both sides.
async fn turn(
    (server, caller): &mut (Server, Caller),
    request: &Bytes,
    pause: Option<Duration>,
) -> Result<f64> {
    // The threads of the contender before may still be spinning.
    tokio::time::sleep(TURN / 4).await;
    let pid = server.pid();
    let used = || anyhow::Ok(processor_time(pid)? + processor_time(std::process::id())?);
    let (before, start, mut count) = (used()?, Instant::now(), 0);
    while start.elapsed() < TURN + 10 * pause.unwrap_or_default() {
        ensure!(caller.call(request.clone()).await? == request, "the answer is wrong");
        count += 1;
        if let Some(pause) = pause {
            tokio::time::sleep(pause).await;
        }
    }
    let time = if pause.is_some() { used()? - before } else { start.elapsed() };
    Ok(time.as_secs_f64() * 1e6 / f64::from(count))
}

async fn compare_calls(wanted: String) -> Result<()> {
    let mut contenders = Vec::new();
    for name in calls::NAMES {
        let (server, address) = Server::start(&["calls", name])?;
        contenders.push((server, Caller::connect(name, address.parse()?).await?));
    }
    let seldom = Some(Duration::from_millis(10));
    for (case, len, pause) in [
        ("a call of 64 B", 64, None),
        ("a call of 1 MiB", 1 << 20, None),
        ("processor time of a call every 10 ms", 64, seldom), ] { if !case.contains(&wanted) { continue; }
        let (request, mut times) = (Bytes::from(vec![7; len]), vec![Vec::new(); contenders.len()]);
        for _ in 0..ROUNDS {
            for (contender, times) in contenders.iter_mut().zip(&mut times) {
                times.push(turn(contender, &request, pause).await?);
            }
        }
        report(case, &calls::NAMES, times);
    }
    Ok(())
}

async fn compare_shuffles() -> Result<()> {
    let mut contenders = Vec::new();
    for name in calls::NAMES {
        let (server, address) = Server::start(&["shuffle", name])?;
        contenders.push((server, shuffle::Peer::connect(name, address.parse()?).await?));
    }
    let mut times = vec![Vec::new(); contenders.len()];
    let mut buffers = shuffle::Buffers::default(); for _ in 0..ROUNDS { for ((_, peer), times) in contenders.iter_mut().zip(&mut times) {
            // The server has made its rows for this one while others had their turns.
            peer.shuffle(0, &mut buffers).await?;
            let (start, mut count) = (Instant::now(), 0);
            while start.elapsed() < TURN {
                peer.shuffle(0, &mut buffers).await?;
                count += 1;
            }
            times.push(start.elapsed().as_secs_f64() * 1e6 / f64::from(count));
        }
    }
    report(SHUFFLE, &calls::NAMES, times);
    Ok(())
}

/// These servers spin, so each lives for one turn.
fn compare_pings() -> Result<()> {
    let mut times = vec![Vec::new(); pings::NAMES.len()];
    for _ in 0..ROUNDS {
        for (name, times) in pings::NAMES.into_iter().zip(&mut times) {
            let (_server, pinger) = Pinger::start(name)?;
            let count_for = |time| {
                let (start, mut count) = (Instant::now(), 0);
                while start.elapsed() < time {
                    (0..1000).try_for_each(|word| pinger.ping(word))?;
                    count += 1000;
                }
                anyhow::Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(2 * count))
            };
            times.push(count_for(TURN / 4).and_then(|_| count_for(TURN))?);
        }
    }
    report(PINGS, &pings::NAMES, times);
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let runtime = tokio::runtime::Runtime::new;
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] | [_] => {
            let wanted = arguments.first().cloned().unwrap_or_default();
            let calls = compare_calls(wanted.clone());
            runtime()?.block_on(async { tokio::spawn(calls).await })??;
            if SHUFFLE.contains(&wanted) { runtime()?.block_on(async { tokio::spawn(compare_shuffles()).await })??; }
            if PINGS.contains(&wanted) { compare_pings()?; }
            Ok(())
        }
        ["calls", name] => {
            runtime()?.block_on(async { tokio::spawn(calls::serve(name.to_owned())).await? })
        }
        ["shuffle", name] => {
            runtime()?.block_on(async { tokio::spawn(shuffle::serve(name.to_owned())).await? })
        }
        ["pings", name, client] => pings::serve(name, client),
        _ => bail!("it takes at most one argument: a part of a case's name"),
    }
}
