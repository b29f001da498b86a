//! Things may be dropped in any order, and moved between threads.

use std::any::Any;
use std::thread;

use ucx_facade::{Cancel, ErrorKind, Selector};

use crate::common::{TIMEOUT, builder, on_transports, pattern};
use crate::pair::{BRIEFLY, FRAGMENTED, LONG, Pair, SHORT, assert_intact, failure, room};
use crate::watched::Drops;

on_transports!([shm, tcp, loopback, rdma]:
    every_order_of_drops_frees_each_buffer_once,
    handles_of_a_closed_worker_give_errors,
        claimed_messages_outlive_their_worker,
    an_endpoint_keeps_its_worker_open_until_its_last_clone_goes,
);
on_transports!([shm, tcp, rdma]:
    completed_sends_arrive_after_their_worker_is_dropped,
    a_dropped_worker_lingers_to_deliver_a_long_send,
    a_send_succeeds_though_its_receiver_leaves_at_once,
    a_detached_worker_goes_on_in_another_thread,
    a_worker_with_other_handles_cannot_be_detached,
);

fn every_order_of_drops_frees_each_buffer_once(transport: &str) {
    const LEN: usize = 300_000;
    for (order, steps) in (0..120).flat_map(|order| [0, 1, 3].map(|steps| (order, steps))) {
        let (pair, drops) = (Pair::stepped(transport), Drops::default());
        let claimed = pair.endpoint.send(1, drops.buffer(1, LEN));
        pair.barrier();
        let message = pair.receiver.try_claim(1).unwrap();
        let receives = [2, 4].map(|tag| pair.receiver.recv(tag, drops.buffer(0, LEN)));
        let sends = [(2, LEN), (3, FRAGMENTED)]
            .map(|(tag, len)| pair.endpoint.send(tag, drops.buffer(tag, len)));
        pair.step(steps);

        let Pair { endpoint, sender, receiver, context } = pair;
        let mut things: Vec<Box<dyn Any>> = vec![
            Box::new(sender),
            Box::new(receiver),
            Box::new(endpoint),
            Box::new((claimed, sends, receives)),
            Box::new(message),
        ];
        // The context is only a count, so it takes its turns within the orders of the others.
        let (mut context, mut rest) = (Some(context), order);
        for left in (1..=things.len()).rev() {
            context.take_if(|_| (order + steps) % 6 == left);
            drop(things.remove(rest % left));
            rest /= left;
        }
        assert_eq!(drops.count(), 5, "order {order} after {steps} steps");
    }
}

fn handles_of_a_closed_worker_give_errors(transport: &str) {
    let pair = Pair::with(transport, builder(transport).linger(BRIEFLY));
    let (send, receive) = (pair.send(1, LONG), pair.sender.recv(2, room(SHORT)));
    let closed = pair.endpoint.closed();
    let Pair { endpoint, sender, receiver, context } = pair;
    _ = sender.close(BRIEFLY).wait();
    drop((context, sender, receiver));

    assert!(send.is_complete() && receive.is_complete() && closed.is_complete());
    assert_eq!(send.cancel(), Cancel::TooLate);
    assert_intact(&send.wait().unwrap_err().buffer, 1, LONG);
    assert_eq!(failure(receive.wait()), ErrorKind::Closed);
    let error = endpoint.error().unwrap();
    assert_eq!(endpoint.try_send(1, b"late"), Err(error));
    assert_eq!(endpoint.send_blocking(1, b"late", TIMEOUT), Err(error));
    assert_eq!(endpoint.send(1, "late").wait().unwrap_err().error, error);
    assert_eq!(endpoint.flush().wait(), Err(error));
    assert_eq!(endpoint.close(TIMEOUT).wait(), closed.wait());
    assert_eq!(endpoint.force_close().wait(), Ok(()));
}

fn claimed_messages_outlive_their_worker(transport: &str) {
    let pair = Pair::stepped(transport);
    pair.succeed(pair.send(1, FRAGMENTED));
    let _send = pair.send(2, LONG);
    pair.barrier();
    let [whole, announced] = [1, 2].map(|tag| pair.receiver.try_claim(tag).unwrap());
    drop(pair);
    assert_intact(&whole.recv_vec().wait().unwrap().1, 1, FRAGMENTED);
    assert!(announced.recv_vec().wait().is_err());
}

fn completed_sends_arrive_after_their_worker_is_dropped(transport: &str) {
    let pair = Pair::with(transport, builder(transport).linger(TIMEOUT));
    let leaver = pair.another_sender();
    for (tag, len) in [(1, SHORT), (2, FRAGMENTED)] {
        leaver.endpoint.send_blocking(tag, &pattern(tag, len), TIMEOUT).unwrap();
    }
    drop(leaver);
    pair.expect(Selector::ANY, 1, SHORT);
    pair.expect(Selector::ANY, 2, FRAGMENTED);
}

fn a_dropped_worker_lingers_to_deliver_a_long_send(transport: &str) {
    let pair = Pair::with(transport, builder(transport).linger(TIMEOUT));
    let (leaver, receive) = (pair.another_sender(), pair.receiver.recv(1, room(LONG)));
    let send = leaver.send(1, LONG);
    drop(leaver);
    assert!(send.is_complete() && send.wait().is_ok());
    assert_intact(&pair.succeed(receive).1, 1, LONG);
}

fn a_send_succeeds_though_its_receiver_leaves_at_once(transport: &str) {
    for len in [SHORT, FRAGMENTED, LONG] {
        let Pair { endpoint, sender: _sender, receiver, .. } = Pair::new(transport);
        let send = endpoint.send_sync(1, pattern(1, len));
        receiver.recv(1, room(len)).wait_timeout(TIMEOUT).unwrap();
        drop(receiver);
        assert_eq!(send.wait_timeout(TIMEOUT).map(drop).map_err(|failed| failed.error), Ok(()));
    }
}

fn a_detached_worker_goes_on_in_another_thread(transport: &str) {
    let pair = Pair::new(transport);
    drop(pair.send(1, LONG));
    let Pair { endpoint, sender, receiver, .. } = pair;
    let detached = sender.detach(vec![endpoint]).unwrap();
    let thread = thread::spawn(move || {
        let (worker, endpoints) = detached.attach();
        endpoints[0].send_blocking(2, &pattern(2, LONG), TIMEOUT).unwrap();
        worker.detach(endpoints).unwrap()
    });
    for tag in [1, 2] {
        let (_, bytes) = receiver.recv(Selector::ANY, room(LONG)).wait_timeout(TIMEOUT).unwrap();
        assert_intact(&bytes, tag, LONG);
    }
    let (_worker, endpoints) = thread.join().unwrap().attach();
    assert_eq!(endpoints[0].flush().wait_timeout(TIMEOUT), Ok(()));
}

fn a_worker_with_other_handles_cannot_be_detached(transport: &str) {
    let Pair { endpoint, sender, receiver, .. } = Pair::new(transport);
    let (sender, _) = sender.detach(Vec::new()).expect_err("an endpoint stays behind");
    let (_receiver, endpoints) =
        receiver.detach(vec![endpoint]).expect_err("it is not its endpoint");
    let request = sender.recv(1, room(1));
    let (sender, endpoints) = sender.detach(endpoints).expect_err("a request stays behind");
    let clone = sender.clone();
    drop(request);
    let (sender, endpoints) = sender.detach(endpoints).expect_err("a clone stays behind");
    drop(clone);
    assert!(sender.detach(endpoints).is_ok());
}

fn an_endpoint_keeps_its_worker_open_until_its_last_clone_goes(transport: &str) {
    let Pair { endpoint, sender, receiver, .. } = Pair::new(transport);
    let (clone, unmatched) = (endpoint.clone(), sender.recv(2, room(SHORT)));
    drop((sender, endpoint.clone(), endpoint));
    let receive = receiver.recv(1, room(LONG));
    clone.send_blocking(1, &pattern(1, LONG), TIMEOUT).unwrap();
    assert_intact(&receive.wait_timeout(TIMEOUT).unwrap().1, 1, LONG);
    assert!(!unmatched.is_complete());
    drop((receiver, clone));
    assert_eq!(failure(unmatched.wait_timeout(TIMEOUT)), ErrorKind::Closed);
}
