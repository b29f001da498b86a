//! `fork` after start-up. The child gets errors, makes a context of its own, and harms nothing.
//!
//! The process that forks is a peer, in which no other test runs.

use std::cell::Cell;
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::process::{Pid, WaitOptions, waitpid};
use ucx_facade::{Atomic, Error, ErrorKind, Fill, Rights, Selector, Worker};

use crate::cast::{add_peer, connect, meet};
use crate::common::{self, Parent, Peer, TIMEOUT, builder, on_transports, pattern, progress_until};
use crate::traffic::{EAGER, RENDEZVOUS, assert_intact, exchange, outcome, receive, send};

on_transports!([shm, tcp, cards]: a_child_gets_errors_and_its_parent_loses_nothing);
on_transports!([loopback, shm, tcp, rdma]: a_child_drops_what_it_has_never_used);
on_transports!([shm, tcp]: a_fork_amid_other_threads_traffic_leaves_nothing_locked);
on_transports!([shm, tcp]: a_child_does_not_keep_a_dropped_worker_reachable);

/// Runs `child` in a forked process, with its copy of `things`, and checks that it passes.
#[track_caller]
fn in_child<T>(things: T, child: impl FnOnce(T)) -> T {
    // SAFETY: the test's other threads take no lock but the library's and the allocator's.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        // SAFETY: neither call has a precondition. The alarm turns a hang into a failure.
        unsafe {
            libc::alarm(TIMEOUT.as_secs() as u32);
            libc::_exit(catch_unwind(AssertUnwindSafe(|| child(things))).is_err().into());
        }
    }
    let (_, status) = waitpid(Pid::from_raw(pid), WaitOptions::empty()).unwrap().unwrap();
    assert_eq!(status.exit_status(), Some(0), "the child ended with {status:?}");
    things
}

#[track_caller]
fn assert_forked<T>(result: Result<T, impl Into<Error>>) {
    let error: Error = result.err().expect("it should have failed").into();
    assert!(error.kind() == ErrorKind::Closed && error.to_string().contains("forked"), "{error}");
}

fn talk_to_itself(worker: &Worker) {
    exchange(worker, &connect(worker, worker.address()));
}

fn a_child_gets_errors_and_its_parent_loses_nothing(transport: &str) {
    const WAITING: u64 = 10;
    const OFFERED: u64 = 11;
    const POSTED: u64 = 12;
    let context = builder(transport).build().unwrap();
    let worker = context.worker().unwrap();
    let window = context.allocate_window(4096, Rights::ReadWrite).unwrap();
    window.write(0, b"the parent's").unwrap();
    let Some(mut parent) = Parent::of_this_process() else {
        let (peer, endpoint) = add_peer(&worker, "forker");
        endpoint.send_blocking(0, window.key(), TIMEOUT).unwrap();
        let (_, key) = outcome(worker.recv(0, Vec::with_capacity(1024))).unwrap();
        let remote = endpoint.remote_window(&key).unwrap();
        outcome(endpoint.send_active(1, b"", "for the parent")).unwrap();
        send(&endpoint, WAITING, EAGER);

        // The child's message, and then whether its parent's things still work.
        let (_, greeting) = outcome(worker.recv(1, Vec::with_capacity(64))).unwrap();
        assert_eq!(greeting, b"from the child");
        outcome(worker.recv(2, Vec::new())).unwrap();
        receive(&worker, &endpoint, OFFERED, RENDEZVOUS);
        assert_eq!(outcome(remote.get(0, 12, Vec::with_capacity(12))).unwrap(), b"the parent's");
        assert_eq!(window.atomic_u64(16).unwrap().load(Ordering::SeqCst), 0);
        send(&endpoint, POSTED, RENDEZVOUS);
        exchange(&worker, &endpoint);
        return peer.finish();
    };
    parent.lines.say(worker.address());
    let address = parent.lines.hear();
    let endpoint = connect(&worker, &address);
    parent.lines.say("connected");
    parent.lines.expect("go");
    let (_, key) = outcome(worker.recv(0, Vec::with_capacity(1024))).unwrap();
    let remote = endpoint.remote_window(&key).unwrap();
    let handled = Rc::new(Cell::new(0));
    let count = handled.clone();
    worker.set_handler(1, move |_| count.set(count.get() + 1));
    let listener = worker.listen(([127, 0, 0, 1], 0).into()).ok();
    assert!(listener.is_some() || transport.starts_with("card_"));
    let posted = worker.recv(POSTED, Vec::with_capacity(RENDEZVOUS));
    let offered = endpoint.send(OFFERED, pattern(OFFERED, RENDEZVOUS));
    endpoint.send_blocking(0, window.key(), TIMEOUT).unwrap();
    // Neither call runs a handler, so the active message waits too.
    while worker.try_probe(WAITING).is_none() {
        thread::yield_now();
    }

    let things = (context, worker, endpoint, window, remote, listener, posted, offered);
    let things = in_child(things, |things| {
        let (context, worker, endpoint, _window, remote, listener, posted, offered) = things;
        assert_forked(endpoint.try_send(3, b"never sent"));
        assert_forked(posted.wait());
        assert_forked(offered.wait());
        assert_forked(endpoint.send(3, vec![0; RENDEZVOUS]).wait());
        assert_forked(endpoint.send_active(1, b"", "never sent").wait());
        assert_forked(endpoint.stream_send("never sent").wait());
        assert_forked(endpoint.stream_recv(vec![0; 8], Fill::Some).wait());
        assert_forked(endpoint.flush().wait());
        assert_forked(remote.put(16, vec![1; 8]).wait());
        assert_forked(remote.fetch(16, Atomic::Add(1_u64)).wait());
        assert_forked(worker.recv(Selector::ANY, vec![0; EAGER]).wait());
        assert_forked(worker.connect(&address));
        assert_forked(worker.listen(([127, 0, 0, 1], 0).into()));
        assert_forked(worker.flush().wait());
        listener.iter().for_each(|listener| assert_forked(listener.next_blocking(TIMEOUT)));
        assert_forked(context.worker());
        assert_forked(context.allocate_window(1, Rights::Read));
        assert_forked(context.allocate_buffer(1));
        assert_forked(endpoint.close(TIMEOUT).wait());
        assert_forked(worker.close(TIMEOUT).wait());
        worker.progress();
        assert!(!worker.arm() && handled.get() == 0);

        let own = common::worker(transport);
        talk_to_itself(&own);
        let endpoint = connect(&own, &address);
        endpoint.try_send(1, b"from the child").unwrap();
        outcome(endpoint.close(TIMEOUT)).unwrap();
    });

    let (context, worker, endpoint, _window, _remote, listener, posted, offered) = things;
    send(&endpoint, 2, 0);
    receive(&worker, &endpoint, WAITING, EAGER);
    assert_intact(&outcome(posted).unwrap(), POSTED, RENDEZVOUS);
    outcome(offered).unwrap();
    progress_until(&[&worker], || handled.get() == 1);
    if let Some(listener) = listener {
        let client = context.worker().unwrap();
        let dialled = client.dial(listener.address(), b"", TIMEOUT).unwrap();
        let _accepted = listener.next_blocking(TIMEOUT).unwrap().accept().unwrap();
        outcome(dialled.connected()).unwrap();
    }
    exchange(&worker, &endpoint);
}

fn a_child_drops_what_it_has_never_used(transport: &str) {
    if Parent::of_this_process().is_none() {
        return Peer::spawn("forker").finish();
    }
    let context = builder(transport).build().unwrap();
    let worker = context.worker().unwrap();
    let endpoint = connect(&worker, worker.address());
    let window = context.allocate_window(4096, Rights::ReadWrite).unwrap();
    window.write(0, b"the parent's").unwrap();
    let mut buffer = context.allocate_buffer(RENDEZVOUS).unwrap();
    buffer.copy_from_slice(&pattern(1, RENDEZVOUS));
    let remote = endpoint.remote_window(window.key()).unwrap();
    let mut things = (endpoint.send(1, buffer), remote, window, endpoint, worker, context);

    things = in_child(things, drop);
    things = in_child(things, |things| {
        things.4.progress();
        drop(in_child(things, drop));
    });

    let (offered, remote, _window, endpoint, worker, _context) = things;
    receive(&worker, &endpoint, 1, RENDEZVOUS);
    outcome(offered).unwrap();
    assert_eq!(outcome(remote.get(0, 12, Vec::with_capacity(12))).unwrap(), b"the parent's");
    exchange(&worker, &endpoint);
}

fn a_child_does_not_keep_a_dropped_worker_reachable(transport: &str) {
    if Parent::of_this_process().is_none() {
        return Peer::spawn("forker").finish();
    }
    let (dropped, other) = (common::worker(transport), common::worker(transport));
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    // SAFETY: the child only waits for the end of the socket.
    if unsafe { libc::fork() } == 0 {
        drop(ours);
        let _ = theirs.read(&mut [0]);
        // SAFETY: it has no precondition.
        unsafe { libc::_exit(0) };
    }
    let address = dropped.address().clone();
    drop(dropped);
    let connected = other.connect(&address).and_then(|peer| outcome(peer.flush()));
    assert_eq!(connected.unwrap_err().kind(), ErrorKind::Refused);
}

/// One worker is always in use by a thread, and the other by the helper.
fn a_fork_amid_other_threads_traffic_leaves_nothing_locked(transport: &str) {
    let Some(mut parent) = Parent::of_this_process() else {
        let worker = common::worker(transport);
        let (peer, endpoint) = add_peer(&worker, "forker");
        // It goes on until the peer has left.
        while endpoint.send_blocking(1, &[], TIMEOUT).is_ok() {}
        return peer.finish();
    };
    let context = builder(transport).build().unwrap();
    let (idle, busy) = (context.worker().unwrap(), context.shared_worker().unwrap());
    let _flooder = meet(&mut parent, &idle);
    let (endpoint, done) = (busy.connect(busy.address()).unwrap(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            for tag in (0..).take_while(|_| !done.load(Ordering::Relaxed)) {
                endpoint.send_blocking(tag, &pattern(tag, EAGER), TIMEOUT).unwrap();
                let received = busy.recv(Selector::ANY, Vec::with_capacity(EAGER));
                assert_intact(&received.wait_timeout(TIMEOUT).unwrap(), tag, EAGER);
            }
        });
        let forks = catch_unwind(AssertUnwindSafe(|| {
            for _ in 0..20 {
                in_child((), |()| {
                    assert_forked(endpoint.try_send(1, b"never sent"));
                    assert_forked(idle.recv(1, Vec::new()).wait());
                });
            }
        }));
        done.store(true, Ordering::Relaxed);
        forks.unwrap();
    });
    outcome(idle.recv(1, Vec::new())).unwrap();
}
