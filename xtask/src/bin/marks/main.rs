//! What two pinned threads can do with no library between them, in messages a second.
//!
//! `cargo xtask compare` runs this. It is a binary of its own so that it can be built optimised.

#![deny(unsafe_code)]

mod pair;
#[expect(unsafe_code)]
mod pipeline;
mod ring;
mod tcp;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Mark {
    /// A short ring-latency that ignores interruptions: it shows whether the CPUs share a cache
    Probe,
    /// Ping-pong through two rings of cache lines; each direction counts as a message
    RingLatency,
    /// A stream through one ring of cache lines
    RingRate,
    /// A stream that is copied into a ring of 32 KiB chunks and out again
    TwoCopy,
    /// Ping-pong through two such rings; each direction counts as a message
    TwoCopyLatency,
    /// One thread's memcpy
    Memcpy,
    /// Ping-pong over loopback; each direction counts as a message
    TcpLatency,
    /// A stream over loopback
    TcpStream,
}

#[derive(Debug, Parser)]
struct Args {
    mark: Mark,
    /// The message size in bytes. The rings always carry 8
    #[arg(short, default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..))]
    size: u32,
    /// How many iterations to time
    #[arg(short = 'n', default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(1..))]
    iterations: u64,
}

fn main() -> Result<()> {
    let Args { mark, size, iterations } = Args::parse();
    let (size, batches) = (size as usize, [iterations.div_ceil(10), iterations]);
    let rate = match mark {
        Mark::Probe => {
            let mut rates = ring::ping_pong(&[2000; 21])?;
            rates.sort_by(f64::total_cmp);
            2.0 * rates[rates.len() / 2]
        }
        // The first batch is the warm-up.
        Mark::RingLatency => 2.0 * ring::ping_pong(&batches)?[1],
        Mark::RingRate => ring::stream(&batches)?[1],
        Mark::TwoCopy => pipeline::stream(size, &batches)?[1],
        Mark::TwoCopyLatency => 2.0 * pipeline::ping_pong(size, &batches)?[1],
        Mark::Memcpy => pipeline::copy_alone(size, batches)[1],
        Mark::TcpLatency => 2.0 * tcp::ping_pong(size, &batches)?[1],
        Mark::TcpStream => tcp::stream(size, &batches)?[1],
    };
    println!("{rate}");
    Ok(())
}
