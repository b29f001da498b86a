use std::sync::Arc;

use uct_api::ErrorKind;

use super::*;

fn start(requests: &mut Requests, work: Work, buffer: &mut [u8]) -> (Handle, Op) {
    // SAFETY: each test keeps its buffers and its one pool until its operations are over.
    unsafe { requests.start(work, NonNull::from(buffer), None) }
}

#[test]
fn a_long_message_is_a_truncation_with_its_real_length() {
    let mut requests = Requests::default();
    let mut buffer = [0; 4];
    let (handle, op) = start(&mut requests, Work::Receive, &mut buffer);
    assert_eq!(handle.result(), None);
    requests.received(op, Envelope::new(9, 5, WorkerId::new(1).unwrap()));
    let error = handle.result().unwrap().unwrap_err();
    assert_eq!((error.kind(), error.message_len()), (ErrorKind::Truncated, Some(5)));
}

#[test]
fn a_user_area_is_aligned_stays_put_and_survives_reuse() {
    let worker = 0x1230 as *const ();
    let mut requests = Requests::new(Layout { area: UserArea::new(20), worker });
    let (handle, op) = start(&mut requests, Work::Watch, &mut []);
    let area = handle.into_raw();
    assert_eq!(area.addr().get() % 16, 0);
    // SAFETY: the area has 20 bytes.
    unsafe { assert_eq!(area.cast::<[u8; 20]>().replace([7; 20]), [0; 20]) };

    let others: Vec<_> = (0..1_000).map(|_| start(&mut requests, Work::Watch, &mut [])).collect();
    others.into_iter().for_each(|(_, op)| requests.fail(op, Error::protocol("overwrites")));
    requests.succeed(op);
    // SAFETY: the area came from `into_raw`.
    let handle = unsafe { Handle::from_raw(area) };
    assert_eq!((handle.result(), handle.worker()), (Some(Ok(())), worker));
    requests.release(handle);

    assert_eq!(start(&mut requests, Work::Watch, &mut []).0.into_raw(), area);
    // SAFETY: as above.
    assert_eq!(unsafe { area.cast::<[u8; 20]>().read() }, [7; 20]);
}

#[test]
fn the_callers_storage_never_joins_the_pool() {
    let mut requests = Requests::default();
    let mut storage = MaybeUninit::<Request>::uninit();
    let storage = NonNull::from(&mut storage).cast();
    // SAFETY: the storage outlives the operation.
    let (handle, op) =
        unsafe { requests.start(Work::Watch, NonNull::from(&[][..]), Some(storage)) };
    requests.succeed(op);
    requests.release(handle);
    assert_ne!(start(&mut requests, Work::Watch, &mut []).0.0, storage);
}

#[test]
fn an_orphans_buffer_is_dropped_only_by_its_notice() {
    let mut requests = Requests::default();
    let buffer = Arc::new(());
    let (handle, op) = start(&mut requests, Work::Send, &mut []);
    assert!(requests.disown(handle, Watcher::Orphan(Some(Box::new(buffer.clone())))).is_none());
    requests.succeed(op);
    assert_eq!(Arc::strong_count(&buffer), 2);
    requests.notices().drain(..).for_each(Notice::deliver);
    assert_eq!(Arc::strong_count(&buffer), 1);
}

#[test]
fn a_send_that_is_set_aside_no_longer_reads_its_buffer() {
    let mut requests = Requests::default();
    let mut buffer = *b"abcd";
    let (handle, mut op) = start(&mut requests, Work::Send, &mut buffer);
    op.set_tag(5);
    op.advance(2);
    let original = requests.set_aside(&mut op);
    assert!(original.is(&handle));
    requests.succeed(original);
    buffer.fill(0);
    assert_eq!((op.tag(), op.sent(), op.data()), (5, 2, &b"abcd"[..]));
    requests.succeed(op);
}

#[test]
fn tracked_requests_are_told_of_once_in_the_order_that_they_ended() {
    let mut requests = Requests::default();
    let cookies = [(); 3].map(|()| Box::new(0_u8));
    let cookie = |n: usize| NonNull::from(&*cookies[n]).cast();
    let [a, b, c] = [(); 3].map(|()| start(&mut requests, Work::Watch, &mut []));
    requests.succeed(c.1);
    for (n, handle) in [a.0, b.0, c.0].iter().enumerate() {
        // SAFETY: each is tracked once, and dropped without being released.
        unsafe { requests.track(handle, cookie(n)) };
    }
    requests.fail(b.1, Error::protocol("fails"));
    requests.succeed(a.1);
    for (n, succeeded) in [(2, true), (1, false), (0, true)] {
        let (told, handle) = requests.next_ended().unwrap();
        assert_eq!((told, handle.has_succeeded()), (cookie(n), succeeded));
        requests.release(handle);
    }
    let (_, reused) = start(&mut requests, Work::Watch, &mut []);
    requests.succeed(reused);
    assert!(requests.next_ended().is_none());
}
