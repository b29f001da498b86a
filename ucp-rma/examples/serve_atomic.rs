//! The target's side of an atomic, with no transport: `cargo run -p ucp-rma --example serve_atomic`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use ucp_core::{Core, Kind, Lanes, Limits, Requests, TransportId};
use ucp_rma::{Memory, Rma, Windows};
use uct_api::{Allocation, Error, Rights, WorkerId};

fn main() -> Result<(), Error> {
    let windows = Arc::new(Windows::new(Vec::new()));
    let memory = Memory::allocate(&windows, Allocation::new(8, Rights::ReadWrite))?;
    let window = windows.export(memory, Rights::ReadWrite, 0x5ec2e7)?;
    let mut core = Core { requests: Requests::default(), lanes: Lanes::new(Limits::default()) };
    let link = core.lanes.open(TransportId(0), WorkerId::new(1).expect("it is not zero")).id();
    let mut rma = Rma::new(windows);

    // The window's id and secret, and then: access 7 adds 5 to a 64-bit word.
    let message = [&window.key()[4..20], &[7_u64, 1, 5, 0].map(u64::to_le_bytes).concat()].concat();
    for (offset, due) in [(0, Kind::Fetched), (8, Kind::Denied)] {
        rma.on_atomic(&mut core, link, offset, message[..].into())?;
        let answer = core.lanes.get(link).and_then(|lane| lane.replies().pop_front());
        assert_eq!(answer.map(|answer| answer.header), Some(due.header(7)));
        println!("at offset {offset}: {due:?}");
    }
    println!("the word is {}", window.atomic_u64(0)?.load(Ordering::Relaxed));
    Ok(())
}
