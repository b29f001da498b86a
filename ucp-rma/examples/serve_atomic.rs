//! Atomics by message, between two workers in memory.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use ucp_rma::ucp_core::Direction;
use ucp_rma::ucp_core::testing::Rig;
use ucp_rma::uct_api::{Allocation, Error, Rights};
use ucp_rma::{Access, Action, Atomic, Key, Memory, Rma, UnpackedKey, Windows};

fn main() -> Result<(), Error> {
    let windows = Arc::new(Windows::new(Vec::new()));
    let memory = Memory::allocate(&windows, Allocation::new(8, Rights::ReadWrite))?;
    let window = windows.export(memory, Rights::ReadWrite, 0x5ec2e7)?;
    let mut rig = Rig::new(|| Rma::new(windows.clone()));

    let key = Arc::new(UnpackedKey::new(&Key::unpack(window.key())?, None));
    for _ in 0..2 {
        let access = Access::new(&key, 0, 0, Action::Fetch(Atomic::Add(5_u64).into()))?;
        // SAFETY: the request is dropped before the rig.
        let add = unsafe { rig.a.submit_new(access, Direction::None, &[]) };
        rig.settle();
        println!("the word was {}", add.handle.outputs().fetched);
    }
    println!("the word is {}", window.atomic_u64(0)?.load(Ordering::Relaxed));
    Ok(())
}
