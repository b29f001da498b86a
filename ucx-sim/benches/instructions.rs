//! A stream of 8-byte tagged messages on the software device, for `cargo xtask instructions`, which counts
//! what [`sender_turn`] and [`receiver_turn`] execute. The arguments are a transport, the messages of a
//! turn, and the number of turns.

use std::error::Error;
use std::time::Duration;

use uct_ib::Device;
use uct_ib_sim::Fabric;
use ucx_facade::sim::Clock;
use ucx_facade::{Context, Endpoint, RecvRequest, Worker};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const TAG: u64 = 1;
/// Longer than the device takes to deliver and complete a turn's packets.
const FLIGHT: Duration = Duration::from_micros(100);

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [transport, burst, turns] = &arguments[..] else {
        println!("`cargo xtask instructions` runs this");
        return Ok(());
    };
    let (burst, turns): (usize, usize) = (burst.parse()?, turns.parse()?);

    // The device's clock stands still within a turn, so that no poll is spent on waiting.
    let clock = Clock::manual();
    let fabric = Fabric::new(1, clock.clone());
    let deliver = || {
        clock.advance(FLIGHT);
        fabric.run_due();
    };
    let (sender, receiver) = (worker(transport, &fabric)?, worker(transport, &fabric)?);
    let endpoint = sender.connect(receiver.address())?;
    let connected = endpoint.connected();
    while !connected.is_complete() {
        deliver();
        let _ = (sender.progress(), receiver.progress());
    }
    connected.wait()?;

    let mut posted: Vec<_> =
        (0..burst).map(|_| Some(receiver.recv(TAG, Vec::with_capacity(8)))).collect();
    for _ in 0..turns {
        sender_turn(&sender, &endpoint, burst)?;
        deliver();
        receiver_turn(&receiver, &mut posted)?;
        deliver();
    }
    Ok(())
}

fn worker(transport: &str, fabric: &Fabric) -> Result<Worker> {
    let device = Device::new(fabric.add_host())?;
    // The device stands still while a worker is dropped.
    let builder = Context::builder().transports(transport).linger(Duration::ZERO);
    let builder = match transport {
        "rc" => builder.component(uct_ib_rc::IbRc::new(device)),
        "ud" => builder.component(uct_ib_ud::IbUd::new(device)),
        _ => builder.component(uct_ib_dc::IbDc::new(device)),
    };
    Ok(builder.build()?.worker()?)
}

/// The sends, and the round of progress that takes their completions and the peer's answers.
#[inline(never)]
fn sender_turn(worker: &Worker, endpoint: &Endpoint, burst: usize) -> Result<()> {
    for _ in 0..burst {
        endpoint.try_send(TAG, &[1; 8])?;
    }
    worker.progress();
    Ok(())
}

/// Waits for each receive, and posts it again.
#[inline(never)]
fn receiver_turn(worker: &Worker, posted: &mut [Option<RecvRequest<Vec<u8>>>]) -> Result<()> {
    for place in posted {
        let (_, buffer) =
            place.take().ok_or("no receive")?.wait_timeout(Duration::from_secs(10))?;
        *place = Some(worker.recv(TAG, buffer));
    }
    Ok(())
}
