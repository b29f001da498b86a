//! A peer that breaks the protocol loses its link, and harms nothing else.

use fastrand::Rng;
use ucx_facade::{ErrorKind, Fill, Selector};

use crate::common::{on_transports, pattern, seeded};
use crate::pair::{LONG, MARKER, Pair, SHORT, failure, room, stepped};
use crate::rogue::kind::{ACTIVE, ACTIVE_MORE, ACTIVE_RTS, ATOMIC, GET, PUT, PUT_AT, PUT_MORE};
use crate::rogue::kind::{ATS, DATA, EAGER, FIN, FIRST, MORE, RTR, RTS};
use crate::rogue::kind::{
    DEFERRED, DEFERRED_SYNC, FETCH, GRANT, RETRACT, RETRACTED, STREAM, SYNC, SYNCED, THROTTLE,
    UNKNOWN,
};
use crate::rogue::{Rogue, words};

on_transports!([shm, tcp]:
    a_malformed_message_ends_its_link,
    ignoring_a_streams_credit_ends_the_link,
    a_receive_fails_when_its_fragments_go_wrong,
    asking_for_more_than_was_announced_fails_the_send,
    dropping_a_send_that_was_not_retracted_fails_it,
    more_data_than_was_asked_for_fails_the_receive,
    data_that_nobody_asked_for_reaches_no_receive,
    a_peer_cannot_touch_another_links_transfer,
    an_enormous_rts_sizes_no_allocation,
    ignoring_credit_ends_the_link_within_the_budget,
    random_messages_harm_no_other_endpoint,
);

fn a_malformed_message_ends_its_link(transport: &str) {
    let pair = Pair::stepped(transport);
    let scripts = [
        vec![(UNKNOWN, vec![])],
        vec![(200, vec![1; 40])],
        vec![(RTS, vec![])],
        vec![(RTS, vec![0; 39])],
        vec![(RTS, words(&[0, u64::MAX, 0, 0, 0]))],
        vec![(SYNC, vec![0; 7])],
        vec![(RETRACT, vec![])],
        vec![(RETRACTED, vec![])],
        vec![(RTR, words(&[0, 0]))],
        vec![(MORE, vec![0; 8])],
        vec![(FIRST, vec![0; 7])],
        vec![(FIRST, words(&[1 << 40]))],
        vec![(FIRST, words(&[0, 4]))],
        vec![(FIRST, words(&[100])), (FIRST, words(&[100]))],
        vec![(FIRST, words(&[100])), (MORE, vec![0; 101])],
        vec![(PUT, vec![0; 15])],
        vec![(PUT_AT, vec![0; 15])],
        vec![(PUT_MORE, vec![0; 8])],
        vec![(GET, vec![0; 31])],
        vec![(ATOMIC, words(&[0, 0, 0, 12, 0, 0]))],
        vec![(SYNCED, words(&[1, 0]))],
        vec![(ACTIVE, vec![0])],
        vec![(ACTIVE_MORE, vec![])],
        vec![(ACTIVE_RTS, words(&[0; 5]))],
    ];
    for script in scripts {
        println!("{script:?}");
        let mut rogue = Rogue::calling(transport, &pair.receiver);
        script.iter().for_each(|(kind, payload)| rogue.say(*kind, 1, payload));
        rogue.say(EAGER, 1, b"said after the breach");
        rogue.expect_to_be_cut_off();
        pair.assert_drained();
    }
}

fn ignoring_a_streams_credit_ends_the_link(transport: &str) {
    const BUDGET: usize = 1 << 20;
    let pair = Pair::with(transport, stepped(transport).unexpected_budget(BUDGET));
    let mut rogue = Rogue::calling(transport, &pair.receiver);
    (0..100).for_each(|_| rogue.say(STREAM, 1, &[0; 15_000]));
    rogue.say(EAGER, 1, b"said after the breach");
    rogue.expect_to_be_cut_off();
    assert!(pair.receiver.unexpected_bytes() <= BUDGET + (352 << 10));
    pair.barrier();
    assert_eq!(pair.receiver.try_probe(Selector::ANY), None);
}

fn a_receive_fails_when_its_fragments_go_wrong(transport: &str) {
    let pair = Pair::stepped(transport);
    let receive = pair.receiver.recv(1, room(SHORT));
    let mut rogue = Rogue::calling(transport, &pair.receiver);
    rogue.say(FIRST, 1, &words(&[0, SHORT as u64]));
    rogue.say(MORE, 0, &[0; SHORT]);
    rogue.expect_to_be_cut_off();
    assert_eq!(failure(pair.finish(receive)), ErrorKind::Protocol);
    pair.assert_drained();
}

fn answer_an_rts(transport: &str, kind: u8, payload: &[u8]) {
    let pair = Pair::stepped(transport);
    let (mut rogue, endpoint) = Rogue::called_by(transport, &pair.sender);
    let send = endpoint.send(1, pattern(1, LONG));
    let id = rogue.hear(RTS);
    rogue.say(kind, id, payload);
    rogue.expect_to_be_cut_off();
    assert_eq!(failure(pair.finish(send)), ErrorKind::Protocol);
    assert_eq!(failure(endpoint.try_send(1, b"more")), ErrorKind::Protocol);
    pair.assert_drained();
}

fn asking_for_more_than_was_announced_fails_the_send(transport: &str) {
    answer_an_rts(transport, RTR, &words(&[0, LONG as u64 + 1]));
    answer_an_rts(transport, RTR, &words(&[0, u64::MAX]));
}

fn dropping_a_send_that_was_not_retracted_fails_it(transport: &str) {
    answer_an_rts(transport, RETRACTED, &[]);
}

fn more_data_than_was_asked_for_fails_the_receive(transport: &str) {
    for wanted in [SHORT, 10_000] {
        let (pair, mut memory) = (Pair::stepped(transport), vec![0; 2 * wanted]);
        let outcome = pair.receiver.scope(crate::common::TIMEOUT, |scope| {
            scope.recv(1, &mut memory[..wanted]);
            let mut rogue = Rogue::calling(transport, &pair.receiver);
            rogue.say(RTS, 1, &words(&[0, wanted as u64, 0, 0, 0]));
            let id = rogue.hear(RTR);
            rogue.say(DATA, id, &vec![0xff; wanted + 1]);
            rogue.expect_to_be_cut_off();
        });
        assert_eq!(failure(outcome), ErrorKind::Protocol);
        assert!(memory[wanted..].iter().all(|&byte| byte == 0));
        pair.assert_drained();
    }
}

fn data_that_nobody_asked_for_reaches_no_receive(transport: &str) {
    let pair = Pair::stepped(transport);
    let receive = pair.receiver.recv(Selector::ANY, room(SHORT));
    let mut rogue = Rogue::calling(transport, &pair.receiver);
    [0, 1, u64::MAX].into_iter().for_each(|id| rogue.say(DATA, id, b"unwanted"));
    rogue.say(EAGER, 1, b"wanted");
    rogue.until(|_| receive.is_complete());
    assert_eq!(receive.wait().unwrap().1, b"wanted");
}

fn a_peer_cannot_touch_another_links_transfer(transport: &str) {
    let pair = Pair::stepped(transport);
    let send = pair.send(1, LONG);
    pair.barrier();
    for worker in [&pair.sender, &pair.receiver] {
        let mut rogue = Rogue::calling(transport, worker);
        // An id is an index, and a generation above bit 28.
        for id in (0..4).flat_map(|generation| [generation << 28, generation << 28 | 1]) {
            rogue.say(ATS, id, &[]);
            rogue.say(RETRACT, 1, &words(&[id]));
        }
        rogue.say(UNKNOWN, 0, &[]);
        rogue.expect_to_be_cut_off();
    }
    assert!(!send.is_complete());
    pair.expect(1, 1, LONG);
    pair.succeed(send);
}

fn an_enormous_rts_sizes_no_allocation(transport: &str) {
    let pair = Pair::stepped(transport);
    let mut rogue = Rogue::calling(transport, &pair.receiver);
    for kind in [RTS, DEFERRED] {
        rogue.say(kind, 1, &words(&[0, 1 << 62, 0, 0, 0]));
        rogue.until(|_| pair.receiver.try_probe(1).is_some());
        let message = pair.receiver.try_claim(1).unwrap();
        assert_eq!(message.envelope().len, 1 << 62);
        assert_eq!(failure(message.recv_vec().wait()), ErrorKind::Limit);
    }
    pair.assert_drained();
}

fn ignoring_credit_ends_the_link_within_the_budget(transport: &str) {
    const BUDGET: usize = 4 << 20;
    for len in [0, 15_000] {
        let pair = Pair::with(transport, stepped(transport).unexpected_budget(BUDGET));
        let mut rogue = Rogue::calling(transport, &pair.receiver);
        while !rogue.is_cut_off() {
            rogue.say(EAGER, 1, &vec![0; len]);
            pair.receiver.progress();
            assert!(pair.receiver.unexpected_bytes() <= BUDGET);
        }
        pair.succeed(pair.send(2, SHORT));
        pair.expect(2, 2, SHORT);
    }
}

/// Mostly well-formed messages with ids that are in use, so that a link lives to reach odd states.
fn say_something(rogue: &mut Rogue, rng: &mut Rng) {
    let (tag, len) = (rng.u64(..3), rng.choice([0, 1, 64, 5000, 300_000]).unwrap());
    let (id, own_id) = (rng.choice(rogue.known_ids()).unwrap_or(0), rng.u64(..3));
    let bytes = vec![0xff; rng.choice([0, 1, 63, 5000]).unwrap()];
    match rng.u8(..24) {
        0..3 => rogue.say(EAGER, tag, &bytes),
        3..5 => rogue.say(SYNC, tag, &[words(&[own_id]), bytes].concat()),
        5..9 => {
            let kind = rng.choice([RTS, RTS, DEFERRED, DEFERRED_SYNC]).unwrap();
            rogue.say(kind, tag, &words(&[own_id, len, rng.u64(..2), rng.u64(..2), rng.u64(..2)]))
        }
        9..13 => rogue.say(DATA, id, &bytes),
        13..15 => rogue.say(ATS, id, &[]),
        15..17 => rogue.say(RETRACT, tag, &words(&[own_id])),
        17 => rogue.say(rng.choice([RTR, FETCH]).unwrap(), id, &words(&[own_id, len])),
        18 => rogue.say(FIRST, tag, &words(&[len])),
        19 => rogue.say(MORE, 0, &bytes),
        20..23 => rogue.say(
            rng.choice([RETRACTED, GRANT, THROTTLE, FIN]).unwrap(),
            rng.choice([id, u64::MAX]).unwrap(),
            &[],
        ),
        _ => rogue.say(
            rng.choice([0, 1, 2, 3, 13, 14, 15]).unwrap() << 4 | rng.u8(..10),
            rng.u64(..MARKER),
            &pattern(rng.u64(..), rng.usize(..48)),
        ),
    }
}

fn random_messages_harm_no_other_endpoint(transport: &str) {
    let (pair, mut rng) = (Pair::stepped(transport), seeded());
    let worker = &pair.receiver;
    for _ in 0..300 {
        let (mut rogue, endpoint) = Rogue::called_by(transport, worker);
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        for _ in 0..30 {
            let (tag, len) = (rng.u64(..3), rng.choice([0, 64, 5000, 300_000]).unwrap());
            match rng.u8(..8) {
                0 => sends.push(endpoint.send(tag, vec![0; len])),
                1 => sends.push(endpoint.send_sync(tag, vec![0; len])),
                2 | 3 => receives.push(worker.recv_from(&endpoint, tag, room(len))),
                4 => _ = sends.last().map(|send| send.cancel()),
                _ => {}
            }
            say_something(&mut rogue, &mut rng);
            worker.progress();
        }
        drop(rogue);
        pair.until(|| endpoint.closed().is_complete());
        assert!(sends.iter().all(|send| send.is_complete()));
        assert!(receives.iter().all(|receive| receive.is_complete()));
        while worker.try_claim(Selector::ANY).is_some() {}
        while endpoint.stream_recv(room(64), Fill::Some).wait().is_ok_and(|read| read.0.len > 0) {}
        pair.assert_drained();
    }
}
