//! What the integration tests share.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_macros, unused_imports, unreachable_pub)]

mod device;
mod process;
pub mod rdma;
pub mod traffic;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub use device::{Device, Pins};
pub use process::{Parent, Peer};
use ucx_facade::sim::{Clock, Helper};
use ucx_facade::{Builder, Context, Worker};

/// How long a test waits for what should come at once. It turns a hang into a failure.
pub const TIMEOUT: Duration = Duration::from_secs(30);

/// Makes the module `$name`, with a test for each transport that calls `$name(transport)`.
///
/// `cards` stands for RC, UD and DC on a real device, and `rdma` for those and all three on the software one.
macro_rules! on_transports {
    ($transports:tt: $($name:ident),+ $(,)?) => {
        $($crate::common::on_transports!(@one $name $transports);)+
    };
    (@one $name:ident [$($test:ident),+]) => {
        mod $name {
            $($crate::common::on_transports!(@test $name $test);)+
        }
    };
    (@test $name:ident rdma) => {
        $crate::common::on_transports!(@test $name rc);
        $crate::common::on_transports!(@test $name ud);
        $crate::common::on_transports!(@test $name dc);
        $crate::common::on_transports!(@test $name cards);
    };
    (@test $name:ident cards) => {
        $crate::common::on_transports!(@test $name card_rc);
        $crate::common::on_transports!(@test $name card_ud);
        $crate::common::on_transports!(@test $name card_dc ignore = "needs an mlx5 card");
    };
    (@test $name:ident card_rc) => {
        $crate::common::on_transports!(@test $name card_rc ignore = "needs an RDMA device");
    };
    (@test $name:ident card_ud) => {
        $crate::common::on_transports!(@test $name card_ud ignore = "needs an RDMA device");
    };
    (@test $name:ident $test:ident $($attribute:meta)?) => {
        #[test]
        $(#[$attribute])?
        fn $test() {
            super::$name(stringify!($test));
        }
    };
}
pub(crate) use on_transports;

/// Settings for one transport, kept to this host whatever the environment says.
pub fn builder(transport: &str) -> Builder {
    if rdma::is_rdma(transport) {
        return rdma::settings(transport, false).0;
    }
    let transport = if transport == "loopback" { "self" } else { transport };
    let builder = Context::builder().transports(transport).net_devices("lo");
    if transport == "device" {
        builder.component(Device::new(&Default::default()))
    } else {
        builder
    }
}

/// A number that no other test, in this process or another, has.
pub fn unique() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    u64::from(std::process::id()) << 32 | COUNT.fetch_add(1, Ordering::Relaxed)
}

/// The same settings with no helper thread, so that a worker moves only when it is called.
pub fn stepped(settings: Builder) -> Builder {
    let helper = Arc::new(Helper::manual(Clock::system()));
    // The seed decides the workers' ids, which must be unique on the host.
    settings.simulated(Clock::system(), helper, unique()).linger(Duration::ZERO)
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
        assert!(start.elapsed() < TIMEOUT, "gave up waiting");
        if workers.iter().map(|worker| worker.progress()).sum::<usize>() == 0 {
            std::thread::yield_now();
        }
    }
}
