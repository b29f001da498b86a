//! Futures on an executor that knows nothing of the library.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use ucx_facade::{Deadline, ErrorKind, Threading, Worker};

use crate::common::{TIMEOUT, on_transports, pattern, worker};
use crate::support::{A_WHILE, ANY_PORT, Pair, SIZES, shared_worker};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Polls only when it is woken, so a lost wakeup fails the test.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    let (mut future, start) = (pin!(future), Instant::now());
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        thread::park_timeout(TIMEOUT);
        assert!(start.elapsed() < TIMEOUT, "the future was not woken");
    }
}

/// Polls a future that must not be ready, with a waker that wakes nobody.
#[track_caller]
fn pending<F: Future>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    future
}

/// Awaits every kind of operation.
pub(crate) async fn every_operation<M: Threading>(client: &Worker<M>, server: &Worker<M>) {
    let listener = server.listen(ANY_PORT).unwrap();
    let to_server = client.dial(listener.address(), &[], TIMEOUT).unwrap();
    let to_client = listener.next().await.unwrap().accept().unwrap();
    to_server.connected().await.unwrap();
    for (tag, size) in (0..).zip(SIZES) {
        let receive = server.recv(tag, Vec::with_capacity(size));
        let sent = to_server.send(tag, pattern(tag, size)).await.unwrap();
        let (_, received) = receive.await.unwrap();

        let echo = to_client.send_sync(tag, received);
        assert_eq!(client.probe(tag).await.unwrap().len, size);
        let (_, echoed) = client.claim(tag).await.unwrap().recv_vec().await.unwrap();
        echo.await.unwrap();
        assert!(echoed == sent);
    }
    to_server.flush().await.unwrap();
    server.flush().await.unwrap();
    to_server.close(Deadline::NEVER).await.unwrap();
    to_client.closed().await.unwrap();

    let unanswered = client.dial(listener.address(), &[], A_WHILE).unwrap();
    assert_eq!(unanswered.connected().await.unwrap_err().kind(), ErrorKind::TimedOut);
    let by_address = client.connect(server.address()).unwrap();
    by_address.connected().await.unwrap();
    by_address.force_close().await.unwrap();
    client.close(Deadline::NEVER).await.unwrap();
}

on_transports!([all, tcp, shm, rdma]:
    every_operation_of_a_local_worker_can_be_awaited,
    every_operation_of_a_shared_worker_can_be_awaited,
    a_future_wakes_the_task_that_polled_it_last,
    pending_futures_fail_when_the_worker_is_dropped,
    a_sleeping_task_hears_that_another_thread_dropped_the_worker,
);

fn every_operation_of_a_local_worker_can_be_awaited(transports: &str) {
    block_on(every_operation(&worker(transports), &worker(transports)));
}

fn every_operation_of_a_shared_worker_can_be_awaited(transports: &str) {
    block_on(every_operation(&shared_worker(transports), &shared_worker(transports)));
}

fn a_future_wakes_the_task_that_polled_it_last(transports: &str) {
    let pair = Pair::of(shared_worker(transports), shared_worker(transports));
    let receive = pending(pair.server.recv(1, Vec::with_capacity(8)));
    thread::scope(|scope| {
        let task = scope.spawn(|| block_on(receive).unwrap().1);
        thread::sleep(A_WHILE);
        pair.to_server.try_send(1, b"moved").unwrap();
        assert_eq!(task.join().unwrap(), b"moved");
    });
}

fn pending_futures_fail_when_the_worker_is_dropped(transports: &str) {
    let lingering = crate::common::builder(transports).linger(A_WHILE).build().unwrap();
    let pair = Pair::of(worker(transports), lingering.worker().unwrap());
    let receive = pending(pair.server.recv(1, Vec::new()));
    let probe = pending(pair.server.probe(1));
    let next = pending(pair.listener.next());
    let unreceived = pending(pair.to_client.send_sync(1, "nobody wants this"));

    drop((pair.server, pair.to_client));
    assert_eq!(block_on(receive).unwrap_err().error.kind(), ErrorKind::Closed);
    assert_eq!(block_on(probe).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(block_on(next).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(block_on(unreceived).unwrap_err().error.kind(), ErrorKind::TimedOut);
}

fn a_sleeping_task_hears_that_another_thread_dropped_the_worker(transports: &str) {
    let ours = shared_worker(transports);
    let receive = ours.recv(1, Vec::new());
    let task = thread::spawn(|| block_on(receive));
    thread::sleep(A_WHILE);
    drop(ours);
    assert_eq!(task.join().unwrap().unwrap_err().error.kind(), ErrorKind::Closed);
}
