//! What the integration tests share.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_macros, unused_imports, unreachable_pub)]

mod device;
mod process;

use std::time::{Duration, Instant};

pub use device::{Device, Pins};
pub use process::{Parent, Peer};
use ucx_facade::{Builder, Context, Worker};

/// How long a test waits for what should come at once. It turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Makes the module `$name`, with a test for each transport that calls `$name(transport)`.
macro_rules! on_transports {
    ($transports:tt: $($name:ident),+ $(,)?) => {
        $($crate::common::on_transports!(@one $name $transports);)+
    };
    (@one $name:ident [$($test:ident),+]) => {
        mod $name {
            $(#[test]
            fn $test() {
                super::$name(stringify!($test));
            })+
        }
    };
}
pub(crate) use on_transports;

/// Settings for one transport, kept to this host whatever the environment says.
pub fn builder(transport: &str) -> Builder {
    let transport = if transport == "loopback" { "self" } else { transport };
    let builder = Context::builder().transports(transport).net_devices("lo");
    if transport == "device" {
        builder.component(Device::new(&Default::default()))
    } else {
        builder
    }
}

/// A worker in a context of its own.
pub fn worker(transport: &str) -> Worker {
    builder(transport).build().unwrap().worker().unwrap()
}

/// Bytes in which a shift, a swap or another message's bytes would show.
pub fn pattern(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// The seed of a random test: `SEED` from the environment, or a fixed one. It is printed.
pub fn seeded() -> fastrand::Rng {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    println!("SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

/// Makes progress on all of `workers` until `done`.
#[track_caller]
pub fn progress_until(workers: &[&Worker], mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting");
        if workers.iter().map(|worker| worker.progress()).sum::<usize>() == 0 {
            std::thread::yield_now();
        }
    }
}
