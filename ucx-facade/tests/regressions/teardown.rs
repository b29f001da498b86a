//! Dropping everything, in one order, at one step of a rendezvous.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ucx_facade::sim::{Clock, Helper};
use ucx_facade::{Atomic, Context, Error, Pack, Packed, Rights};

use crate::common::{Device, Pins, pattern, progress_until};

/// How many things there are to drop.
pub(crate) const THINGS: usize = 6;
const LEN: usize = 300_000;

/// The count of its second field shows whether it was finished.
#[derive(Debug)]
struct Generic(Vec<u8>, #[expect(dead_code)] Arc<()>);

impl Pack for Generic {
    fn packed_len(&self) -> usize {
        self.0.len()
    }

    fn pack(&mut self, offset: usize, piece: &mut [u8]) -> Result<usize, Error> {
        piece.copy_from_slice(&self.0[offset..][..piece.len()]);
        Ok(piece.len())
    }
}

/// Gives the two workers `steps` rounds in turn, and then drops everything in the `order`th order.
/// Returns whether the transfers were over by then.
pub(crate) fn check(steps: usize, order: usize) -> bool {
    static RUNS: AtomicU64 = AtomicU64::new(0);
    let (pins, states) = (Arc::<Pins>::default(), Arc::new(()));
    let seed = u64::from(std::process::id()) << 32 | RUNS.fetch_add(1, Ordering::Relaxed);
    let context = Context::builder().component(Device::new(&pins)).transports("device");
    let context =
        context.simulated(Clock::system(), Arc::new(Helper::manual(Clock::system())), seed);
    let context = context.linger(Duration::ZERO).build().unwrap();
    let [sender, receiver] = [(); 2].map(|()| context.worker().unwrap());
    let endpoint = sender.connect(receiver.address()).unwrap();
    let connected = endpoint.connected();
    progress_until(&[&sender, &receiver], || connected.is_complete());
    drop(connected);

    let window = context.map_window(vec![0; LEN], Rights::ReadWrite).unwrap();
    let remote = endpoint.remote_window(window.key()).unwrap();
    let receive = receiver.recv(1, Vec::with_capacity(LEN));
    let send = endpoint.send(1, Packed::new(Generic(vec![1; LEN], states.clone())).unwrap());
    let accesses = (remote.put(0, pattern(1, 100)), remote.fetch(0, Atomic::Add(1_u64)));
    for worker in [&receiver, &sender].into_iter().cycle().take(steps) {
        worker.progress();
    }
    let over = send.is_complete() && receive.is_complete();
    assert!(pins.total() >= 3, "the transfers should have registered memory");

    let mut things: Vec<Box<dyn Any>> = vec![
        Box::new(context),
        Box::new(sender),
        Box::new(receiver),
        Box::new((endpoint, remote)),
        Box::new((send, receive, accesses)),
        Box::new(window),
    ];
    let mut rest = order;
    for left in (1..=THINGS).rev() {
        drop(things.remove(rest % left));
        rest /= left;
    }
    let left_over = (pins.standing(), Arc::strong_count(&pins), Arc::strong_count(&states));
    assert_eq!(left_over, (0, 1, 1), "order {order} after {steps} steps");
    over
}
