//! Endpoints pair up: the nth from one worker with the nth from the other.

use std::sync::mpsc;

use ucx_facade::raw::{self, Pairing};
use ucx_facade::{Endpoint, ErrorKind, Fill};

use crate::common::{TIMEOUT, on_transports, pattern};
use crate::pair::{Pair, failure, room};

on_transports!([shm, tcp, rdma]:
    each_pair_has_its_own_streams_whenever_its_endpoints_are_made,
    the_end_of_one_pair_leaves_the_next_alone,
    an_answer_goes_to_the_endpoint_that_asked,
    an_endpoint_can_stay_behind_the_replies_to_its_pair,
    bytes_that_nobody_can_read_any_more_are_dropped,
);
on_transports!([shm, tcp, loopback]: endpoints_to_their_own_worker_pair_with_themselves_or_each_other);

impl Pair {
    fn forth(&self) -> Endpoint {
        self.sender.connect(self.receiver.address()).unwrap()
    }

    fn back(&self) -> Endpoint {
        self.receiver.connect(self.sender.address()).unwrap()
    }

    fn read(&self, endpoint: &Endpoint, len: usize) -> Vec<u8> {
        self.succeed(endpoint.stream_recv(room(len), Fill::All)).1
    }
}

fn each_pair_has_its_own_streams_whenever_its_endpoints_are_made(transport: &str) {
    let pair = Pair::stepped(transport);
    let (first_back, second) = (pair.back(), pair.forth());
    for _ in 0..2 {
        pair.succeed(second.stream_send("22"));
        pair.succeed(pair.endpoint.stream_send("11"));
    }
    pair.succeed(second.flush());
    let second_back = pair.back();
    assert_eq!([pair.read(&second_back, 4), pair.read(&first_back, 4)], [b"2222", b"1111"]);
    pair.succeed(second_back.stream_send("b"));
    pair.succeed(first_back.stream_send("a"));
    assert_eq!([pair.read(&pair.endpoint, 1), pair.read(&second, 1)], [b"a", b"b"]);
}

fn the_end_of_one_pair_leaves_the_next_alone(transport: &str) {
    let pair = Pair::stepped(transport);
    let (writers, readers) =
        ([pair.forth(), pair.forth()], [pair.back(), pair.back(), pair.back()]);
    let reads = readers.each_ref().map(|reader| reader.stream_recv(room(1), Fill::Some));
    let [closed, forced, open] = reads;
    pair.succeed(writers[0].connected());
    pair.succeed(pair.endpoint.close(TIMEOUT));
    pair.succeed(writers[0].force_close());
    assert_eq!(pair.succeed(closed).1, []);
    assert_eq!(failure(pair.finish(forced)), ErrorKind::Reset);
    drop(readers);
    pair.succeed(writers[1].stream_send("3"));
    assert_eq!(pair.succeed(open).1, b"3");
}

fn an_answer_goes_to_the_endpoint_that_asked(transport: &str) {
    let (pair, (tell, told)) = (Pair::stepped(transport), mpsc::channel());
    pair.receiver.set_handler(1, |message| {
        drop(message.reply_endpoint().stream_send(message.header().to_vec()))
    });
    pair.sender.set_handler(2, move |message| tell.send(message.header().to_vec()).unwrap());
    pair.receiver.set_handler(2, |message| {
        drop(message.reply_endpoint().send_active(2, message.header(), ""))
    });
    let mut old = pair.forth();
    for round in 0..20 {
        let new = pair.forth();
        for id in [1, 2] {
            pair.succeed(new.send_active(id, &[round], ""));
        }
        drop(if round % 2 == 0 { old.force_close() } else { old.close(TIMEOUT) });
        assert_eq!(pair.read(&new, 1), [round]);
        pair.until(|| told.try_recv().is_ok_and(|answer| answer == [round]));
        old = new;
    }
}

fn an_endpoint_can_stay_behind_the_replies_to_its_pair(transport: &str) {
    const LEN: usize = 3 << 20;
    let (pair, (tell, told)) = (Pair::stepped(transport), mpsc::channel());
    pair.receiver.set_handler(1, move |message| tell.send(message.reply_endpoint()).unwrap());
    pair.succeed(pair.endpoint.send_active(1, b"", ""));
    pair.barrier();
    drop(told.try_recv().unwrap().stream_send(pattern(1, LEN)));
    let own = raw::connect(&pair.receiver, pair.sender.address(), raw::Options::default()).unwrap();
    drop(own.stream_send("!"));
    assert!(pair.read(&pair.endpoint, LEN + 1) == [&pattern(1, LEN)[..], b"!"].concat());
}

fn bytes_that_nobody_can_read_any_more_are_dropped(transport: &str) {
    let pair = Pair::stepped(transport);
    drop(pair.back());
    pair.succeed(pair.endpoint.stream_send("unread"));
    pair.barrier();
    assert!(pair.receiver.unexpected_bytes() > 0);
    pair.succeed(pair.endpoint.close(TIMEOUT));
    pair.until(|| pair.receiver.unexpected_bytes() == 0);
}

fn endpoints_to_their_own_worker_pair_with_themselves_or_each_other(transport: &str) {
    let pair = Pair::stepped(transport);
    for (pairing, due) in [(Pairing::Loopback, [b"x", b"y"]), (Pairing::NoLoopback, [b"y", b"x"])] {
        let [x, y] = [(); 2].map(|()| {
            raw::connect(
                &pair.sender,
                pair.sender.address(),
                raw::Options { pairing, is_patient: false },
            )
            .unwrap()
        });
        pair.succeed(x.stream_send("x"));
        pair.succeed(y.stream_send("y"));
        assert_eq!([pair.read(&x, 1), pair.read(&y, 1)], due);
    }
}
