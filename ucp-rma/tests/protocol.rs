//! Accesses by message, between two workers in memory.

use std::sync::Arc;

use ucp_core::testing::{ATTRIBUTES, Request, Rig, Side};
use ucp_core::{Direction, Limits};
use ucp_rma::{Access, Action, Atomic, Fence, Key, Memory, Rma, UnpackedKey, Window, Windows};
use uct_api::{Allocation, Error, ErrorKind, Rights};

const LEN: usize = 8000;
const OK: Option<Result<(), ErrorKind>> = Some(Ok(()));

struct Origin {
    rig: Rig<Rma>,
    key: Arc<UnpackedKey>,
}

impl Origin {
    fn new(zcopy_from: Option<usize>) -> (Self, Window) {
        let (windows, mut attributes) = (Arc::new(Windows::new(Vec::new())), ATTRIBUTES);
        attributes.zcopy_from = zcopy_from;
        let memory = Memory::allocate(&windows, Allocation::new(LEN, Rights::ReadWrite)).unwrap();
        let window = windows.export(memory, Rights::ReadWrite, 7).unwrap();
        let key = Arc::new(UnpackedKey::new(&Key::unpack(window.key()).unwrap(), None));
        let rig = Rig::with(attributes, Limits::default(), || Rma::new(windows.clone()));
        (Self { rig, key }, window)
    }

    fn access(&mut self, action: Action, bytes: &[u8]) -> Request {
        let access = Access::new(&self.key, 0, bytes.len(), action).unwrap();
        // SAFETY: each test keeps its rig for as long as its requests.
        unsafe { self.rig.a.submit_new(access, action.direction(), bytes) }
    }

    fn flush(&mut self) -> Request {
        // SAFETY: as in `access`.
        unsafe { self.rig.a.start(Direction::None, &[], Side::flush) }
    }
}

#[test]
fn accesses_take_effect_in_the_order_of_their_fences() {
    for zcopy_from in [None, Some(1)] {
        let (mut origin, _window) = Origin::new(zcopy_from);
        origin.access(Action::Put, &[1; LEN]);
        let get = origin.access(Action::Get, &[0; LEN]);
        // SAFETY: as in `access`.
        unsafe { origin.rig.a.submit_new(Fence, Direction::None, &[]) };
        origin.access(Action::Put, &[2; LEN]);
        let swap = origin.access(Action::Fetch(Atomic::Swap(0_u32).into()), &[]);
        origin.rig.settle();
        assert!(get.received() == [1; LEN]);
        assert_eq!(swap.handle.outputs().fetched, 0x0202_0202);
    }
}

#[test]
fn a_flush_waits_for_the_target_and_tells_once_of_a_put_that_was_denied() {
    let (mut origin, window) = Origin::new(None);
    drop(window);
    let (put, get, flush) =
        (origin.access(Action::Put, &[1]), origin.access(Action::Get, &[0]), origin.flush());
    while origin.rig.a.step() {}
    assert_eq!([put.outcome(), flush.outcome()], [OK, None]);
    origin.rig.settle();
    assert_eq!([get.outcome(), flush.outcome()], [Some(Err(ErrorKind::Access)); 2]);
    let flush = origin.flush();
    origin.rig.settle();
    assert_eq!(flush.outcome(), OK);
}

#[test]
fn a_get_can_be_cancelled_and_an_atomic_only_given_up() {
    let (mut origin, _window) = Origin::new(None);
    let get = origin.access(Action::Get, &[9; 8]);
    let atomic = origin.access(Action::Fetch(Atomic::Add(1_u64).into()), &[]);
    assert_eq!([origin.rig.a.cancel(&get), origin.rig.a.cancel(&atomic)], [true, false]);
    origin.rig.a.set_aside(&atomic);
    origin.rig.settle();
    assert_eq!((get.received(), atomic.outcome()), (&[][..], Some(Err(ErrorKind::TimedOut))));
    assert_eq!(origin.rig.a.reports, [], "their late answers are no breach");
}

#[test]
fn a_put_counts_as_lost_until_a_flush_has_confirmed_it() {
    for is_flushed in [false, true] {
        let (mut origin, _window) = Origin::new(None);
        origin.access(Action::Put, &[1]);
        is_flushed.then(|| origin.flush());
        origin.rig.settle();
        assert_eq!(origin.rig.a.kill(Error::new(ErrorKind::Reset, "gone")), !is_flushed);
    }
}
