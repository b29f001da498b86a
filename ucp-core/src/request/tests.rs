use std::sync::Arc;

use uct_api::ErrorKind;

use super::*;

fn start(requests: &mut Requests, direction: Direction, buffer: &mut [u8]) -> (Handle, Op) {
    // SAFETY: each test keeps its buffers and its one pool until its operations are over.
    unsafe { requests.start(direction, NonNull::from(buffer)) }
}

#[test]
fn a_long_message_is_a_truncation_with_its_real_length() {
    let mut requests = Requests::default();
    let mut buffer = [0; 4];
    let (handle, op) = start(&mut requests, Direction::In, &mut buffer);
    assert_eq!(handle.result(), None);
    requests.received(op, Envelope::new(9, 5, WorkerId::new(1).unwrap()));
    let error = handle.result().unwrap().unwrap_err();
    assert_eq!((error.kind(), error.message_len()), (ErrorKind::Truncated, Some(5)));
}

#[test]
fn a_user_area_is_aligned_stays_put_and_survives_reuse() {
    let mut requests = Requests::new(20);
    let (handle, op) = start(&mut requests, Direction::None, &mut []);
    let area = handle.area();
    assert_eq!(area.addr().get() % 16, 0);
    // SAFETY: the area has 20 bytes.
    unsafe { assert_eq!(area.cast::<[u8; 20]>().replace([7; 20]), [0; 20]) };

    let others: Vec<_> =
        (0..1_000).map(|_| start(&mut requests, Direction::None, &mut [])).collect();
    others.into_iter().for_each(|(_, op)| requests.fail(op, Error::protocol("overwrites")));
    requests.succeed(op);
    assert_eq!(handle.result(), Some(Ok(())));
    assert_eq!(requests.areas().filter(|&other| other == area).count(), 1);
    requests.release(handle);

    assert_eq!(start(&mut requests, Direction::None, &mut []).0.area(), area);
    // SAFETY: as above.
    assert_eq!(unsafe { area.cast::<[u8; 20]>().read() }, [7; 20]);
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Number(u64);

impl OpState for Number {
    const PROTOCOL: ProtocolId = ProtocolId::new(5);
}

struct Owning(#[expect(dead_code, reason = "it is only dropped")] Arc<()>);

impl OpState for Owning {
    const PROTOCOL: ProtocolId = ProtocolId::new(5);
}

#[test]
fn a_state_is_found_only_by_its_own_type_and_is_dropped_once() {
    let (mut requests, owned) = (Requests::default(), Arc::new(()));
    let (_, mut op) = start(&mut requests, Direction::None, &mut []);
    op.set_state(Owning(owned.clone()));
    assert!(op.state::<Number>().is_none() && op.take_state::<Number>().is_none());
    let taken = op.take_state::<Owning>().unwrap();
    assert!(op.state::<Owning>().is_none());
    op.set_state(taken);
    assert_eq!((op.protocol(), Arc::strong_count(&owned)), (Owning::PROTOCOL, 2));
    requests.fail(op, Error::protocol("fails"));
    assert_eq!(Arc::strong_count(&owned), 1);
}

#[test]
fn an_orphans_buffer_is_dropped_only_by_its_notice() {
    let mut requests = Requests::default();
    let buffer = Arc::new(());
    let (handle, op) = start(&mut requests, Direction::Out, &mut []);
    requests.orphan(handle, Some(Box::new(buffer.clone())));
    requests.succeed(op);
    assert_eq!(Arc::strong_count(&buffer), 2);
    requests.notices().drain(..).for_each(Notice::deliver);
    assert_eq!(Arc::strong_count(&buffer), 1);
}

#[test]
fn a_send_that_is_set_aside_no_longer_reads_its_buffer() {
    let mut requests = Requests::default();
    let mut buffer = *b"abcd";
    let (handle, mut op) = start(&mut requests, Direction::Out, &mut buffer);
    op.set_state(Number(5));
    op.advance(2);
    requests.set_aside(&mut op, Ok(()));
    assert_eq!(handle.result(), Some(Ok(())));
    buffer.fill(0);
    assert_eq!(
        (op.state(), op.sent(), op.bytes_from(0).contiguous().unwrap()),
        (Some(&Number(5)), 2, &b"abcd"[..])
    );
    requests.succeed(op);
}

#[test]
fn tracked_requests_are_told_of_once_in_the_order_that_they_ended() {
    let mut requests = Requests::default();
    let cookies = [(); 3].map(|()| Box::new(0_u8));
    let cookie = |n: usize| NonNull::from(&*cookies[n]).cast();
    let [a, b, c] = [(); 3].map(|()| start(&mut requests, Direction::None, &mut []));
    requests.succeed(c.1);
    let handles = [a.0, b.0, c.0];
    for (n, handle) in handles.iter().enumerate() {
        // SAFETY: each is tracked once, and released only once it has left the list.
        unsafe { requests.track(handle, cookie(n)) };
    }
    requests.fail(b.1, Error::protocol("fails"));
    requests.succeed(a.1);
    for (n, succeeded) in [(2, true), (1, false), (0, true)] {
        assert_eq!(
            (requests.next_ended(), handles[n].verdict()),
            (Some(cookie(n)), Some(succeeded))
        );
    }
    handles.into_iter().for_each(|handle| requests.release(handle));
    let (_, reused) = start(&mut requests, Direction::None, &mut []);
    requests.succeed(reused);
    assert!(requests.next_ended().is_none());
}
