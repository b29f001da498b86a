//! Dropping everything, in one order, at one step of a rendezvous.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use uct_ib_sim::Fabric;
use uct_ib_verbs::Card;
use ucx_facade::sim::{Clock, Helper};
use ucx_facade::{Atomic, Builder, Context, Error, Pack, Packed, Rights};

use crate::common::rdma::on_device;
use crate::common::{Device, Pins, pattern, progress_until, stepped};

/// How many things there are to drop.
const THINGS: usize = 6;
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

/// How many steps to make, and in which of the orders to drop everything then.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Case {
    steps: usize,
    order: usize,
}

/// Runs `check` with more and more steps until it says that the transfers were over, in every
/// `stride`th order. Returns how many steps that took.
pub(crate) fn at_every_step(stride: usize, check: impl Fn(Case) -> bool) -> usize {
    let orders: usize = (1..=THINGS).product();
    let last = (0..300).find(|&steps| {
        let cases = (steps % stride..orders).step_by(stride).map(|order| Case { steps, order });
        cases.filter(|&case| !check(case)).count() == 0
    });
    last.expect("the transfers never end")
}

pub(crate) fn on_the_test_device(case: Case) -> bool {
    let pins = Arc::<Pins>::default();
    let settings = Context::builder().component(Device::new(&pins)).transports("device");
    let over = tear_down(stepped(settings), case, || {});
    assert!(pins.total() >= 3, "the transfers should have registered memory");
    assert_eq!((pins.standing(), Arc::strong_count(&pins)), (0, 1), "{case:?}");
    over
}

/// A step lasts a few microseconds on the device's clock. The audit finds whatever is left.
pub(crate) fn on_the_software_device(transport: &str, case: Case) -> bool {
    let clock = Clock::manual();
    let fabric = Fabric::new(case.order as u64, clock.clone()).audited();
    let settings = on_device(transport, &uct_ib::Device::new(fabric.add_host()).unwrap(), false);
    let settings = settings.simulated(clock.clone(), Arc::new(Helper::manual(clock.clone())), 1);
    tear_down(settings.linger(Duration::ZERO), case, || clock.advance(Duration::from_micros(3)))
}

pub(crate) fn on_a_card(transport: &str, case: Case) -> bool {
    let device = uct_ib::Device::new(Card::first().unwrap()).unwrap();
    // A card that is software needs a processor.
    let between = || std::thread::sleep(Duration::from_micros(50));
    let over = tear_down(stepped(on_device(transport, &device, false)), case, between);
    let stats = device.cache_stats();
    assert_eq!(stats.registered.regions, stats.cached.regions + stats.deferred.regions, "{case:?}");
    over
}

/// Gives the two workers rounds in turn, with `between` before each, and then drops everything.
/// Returns whether the transfers were over by then.
fn tear_down(settings: Builder, Case { steps, order }: Case, between: impl Fn()) -> bool {
    let (context, states) = (settings.build().unwrap(), Arc::new(()));
    let [sender, receiver] = [(); 2].map(|()| context.worker().unwrap());
    let endpoint = sender.connect(receiver.address()).unwrap();
    let connected = endpoint.connected();
    progress_until(&[&sender, &receiver], || {
        between();
        connected.is_complete()
    });
    drop(connected);

    let window = context.map_window(vec![0; LEN], Rights::ReadWrite).unwrap();
    let remote = endpoint.remote_window(window.key()).unwrap();
    let receive = receiver.recv(1, Vec::with_capacity(LEN));
    let send = endpoint.send(1, Packed::new(Generic(vec![1; LEN], states.clone())).unwrap());
    let accesses = (remote.put(0, pattern(1, 100)), remote.fetch(0, Atomic::Add(1_u64)));
    for worker in [&receiver, &sender].into_iter().cycle().take(steps) {
        between();
        worker.progress();
    }
    let over = send.is_complete() && receive.is_complete();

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
    assert_eq!(Arc::strong_count(&states), 1, "order {order} after {steps} steps");
    over
}
