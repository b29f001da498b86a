//! What links carry.

use super::{FLOOD, assert_numbered, expect_numbered, flood, flood_len, numbered, pattern};
use crate::conformance::{End, Rig, Subject};
use crate::{Busy, Header, MAX_RESERVE};

/// Every length up to `max_message` arrives intact and in order, with its header.
///
/// Lengths up to 1 KiB, and those near a power of two or the limit, go both ways through both
/// `send` and `send_with`. The rest take those four ways in turn, and are sampled above 64 KiB.
pub fn every_size_arrives_intact(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, far) = rig.link(a, b);
    let max = rig.peek(a).attributes().max_message;
    let bytes = pattern(1, max + 256);
    let payload = |len: usize| &bytes[len % 256..][..len];
    let header = |len: usize| Header::new(len as u8, !(len as u64));
    let near_a_power = |len: usize| (len - 32).next_power_of_two() <= len + 32;
    let critical = |len: usize| len <= 1024 || max - len < 32 || near_a_power(len);

    let ways = [(near, far, false), (far, near, false), (near, far, true), (far, near, true)];
    for (turn, (from, to, in_place)) in ways.into_iter().enumerate() {
        let stride = |len: usize| if len <= 64 << 10 { 4 } else { max / 61 };
        let lens: Vec<_> = (0..=max).filter(|&n| critical(n) || n % stride(n) == turn).collect();
        for batch in lens.chunks(16) {
            for &len in batch {
                rig.retry(from, |rig| {
                    let transport = rig.transport(from.node);
                    if in_place {
                        transport
                            .send_with(from.link, header(len), len, &mut |s| s.put(payload(len)))
                    } else {
                        transport.send(from.link, header(len), payload(len))
                    }
                });
            }
            let messages = rig.receive(to, batch.len());
            assert_eq!(messages.len(), batch.len());
            for (message, &len) in messages.iter().zip(batch) {
                assert_eq!(message.header, header(len));
                assert!(message.payload == payload(len), "{len} bytes arrived damaged");
            }
        }
    }
}

/// What a link's writer takes arrives in order with what the transport takes, and what it refuses does not.
pub fn a_writer_keeps_the_order_of_its_link(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, far) = rig.link(a, b);
    rig.exchange(near, far);
    let max = rig.peek(a).attributes().max_message;
    let mut writer = rig.transport(a).writer(near.link);
    // SAFETY: the link is open, and the rig uses its transport only between these calls.
    let mut write =
        |header, front: &[u8], back: &[u8]| match writer.as_mut().map(|it| unsafe { it.get() }) {
            Some(writer) if front.is_empty() => writer.write(header, back),
            Some(writer) => writer.write_both(header, front, back),
            None => false,
        };
    let too_long = pattern(1, max + 1);
    assert!(
        !write(Header::new(0, 0), &[], &too_long)
            && !write(Header::new(0, 0), &[0], &too_long[1..])
    );
    for number in 0..600 {
        let message = numbered(number, [number % 80, number * 7 % max, max][number % 7 / 3]);
        let (front, back) = message.payload.split_at(message.payload.len().min(number % 3 * 8));
        if number % 5 == 0 || !write(message.header, front, back) {
            rig.send(near, &message);
        }
        assert!(rig.receive(far, 1) == [message], "message {number} arrived damaged");
    }
}

/// A message is as long as what was put into its slot, and `fill` runs once.
pub fn a_slot_may_be_filled_short(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, far) = rig.link(a, b);
    let max = rig.peek(a).attributes().max_message;
    for (capacity, len) in [(1, 0), (100, 9), (128, 127), (max, 0), (max, 50), (max, max - 1)] {
        for number in 0..20 {
            let (message, mut fills) = (numbered(number, len), 0);
            let (front, back) = message.payload.split_at(len / 3);
            rig.retry(near, |rig| {
                rig.transport(a).send_with(near.link, message.header, capacity, &mut |slot| {
                    fills += 1;
                    slot.put(front);
                    slot.put(back);
                })
            });
            assert_eq!(fills, 1);
        }
        expect_numbered(&mut rig, far, 20, len);
    }
}

/// A link to a peer that does not poll becomes busy. That changes nothing, and `writable` follows.
pub fn busy_has_no_effect_and_ends(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, far) = rig.link(a, b);
    let len = flood_len(&rig, near);
    for _ in 0..2 {
        rig.freeze(b);
        let mut sent = flood(&mut rig, near, 0);
        if sent * len >= FLOOD {
            assert!(subject.one_worker, "the link took {FLOOD} bytes and was never busy");
            return expect_numbered(&mut rig, far, sent, len);
        }
        let seen = rig.log(near).writable;
        while fill_in_place(&mut rig, near, sent, len).is_ok() {
            sent += 1;
        }
        rig.thaw(b);
        rig.until("writable after Busy", |rig| rig.log(near).writable > seen);
        rig.send(near, &numbered(sent, len));
        expect_numbered(&mut rig, far, sent + 1, len);
    }
}

fn fill_in_place(rig: &mut Rig, end: End, number: usize, len: usize) -> Result<(), Busy> {
    let (message, mut filled) = (numbered(number, len), false);
    let result = rig.transport(end.node).send_with(end.link, message.header, len, &mut |slot| {
        filled = true;
        slot.put(&message.payload);
    });
    assert_eq!(filled, result.is_ok(), "fill runs if, and only if, the message is accepted");
    result
}

/// `reserve` succeeds in the end if the peer reads. If the subject is
/// [reserving](Subject::reserving), all fragments are then accepted, however full the link is.
pub fn reserved_room_takes_every_fragment(subject: &Subject) {
    for len in [MAX_RESERVE, 100_000, 20_000] {
        let (mut rig, a, b) = Rig::pair(subject);
        let (near, far) = rig.link(a, b);
        let bytes = pattern(1, len);
        let fragments = bytes.chunks(rig.peek(a).attributes().max_message);
        let reserve = |rig: &mut Rig| rig.transport(a).reserve(near.link, len);
        for _ in 0..3 {
            rig.retry(near, reserve);
            if !subject.reserves {
                continue;
            }
            rig.freeze(b);
            let mut sent = 0;
            while sent == 0 || reserve(&mut rig).is_ok() {
                for fragment in fragments.clone() {
                    let result = rig.transport(a).send(near.link, Header::new(1, 1), fragment);
                    assert_eq!(result, Ok(()), "a fragment of message {sent} had no room");
                }
                sent += 1;
                assert!(sent * len < FLOOD, "the link took {FLOOD} bytes and was never busy");
            }
            let seen = rig.log(near).writable;
            rig.thaw(b);
            rig.until("writable after Busy", |rig| rig.log(near).writable > seen);
            let messages = rig.receive(far, sent * fragments.len());
            let mut pairs = messages.iter().zip(fragments.clone().cycle());
            assert!(pairs.all(|(message, fragment)| message.payload == fragment));
        }
    }
}

/// A sink that always pauses still gets everything, and a flooded link does not shut others out.
pub fn pause_loses_nothing_and_is_fair(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let c = rig.add();
    let (loud, loud_far) = rig.link(a, b);
    let quiet = [rig.link(a, b), rig.link(c, b)];
    rig.recorder(b).pause = true;
    let (len, mut sent) = (flood_len(&rig, loud), flood(&mut rig, loud, 0));
    rig.step();
    for (near, _) in quiet {
        rig.send(near, &numbered(0, 8));
    }
    rig.until("the quiet links' messages", |rig| {
        sent = flood(rig, loud, sent);
        assert!(subject.one_worker || sent * len < FLOOD, "the quiet links are starved");
        quiet.iter().all(|&(_, far)| !rig.log(far).messages.is_empty())
    });
    // What a paused transport holds back must keep it from sleeping.
    rig.sleep_when_idle();
    expect_numbered(&mut rig, loud_far, sent, len);
}

/// A flush completes although the link is kept full.
pub fn flush_is_not_starved(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, far) = rig.link(a, b);
    let (len, mut sent) = (flood_len(&rig, near), flood(&mut rig, near, 0));
    let tokens = [rig.flush(near), rig.flush(near)];
    rig.until("the flushes", |rig| {
        sent = flood(rig, near, sent);
        assert!(subject.one_worker || sent * len < FLOOD, "the flushes are starved");
        tokens.iter().all(|token| rig.log(near).completed.contains_key(token))
    });
    assert_eq!(tokens.map(|token| rig.completion(near, token)), [Ok(()); 2]);
    assert_numbered(&rig.receive(far, sent), len);
}
