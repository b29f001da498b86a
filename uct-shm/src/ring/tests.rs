use std::collections::VecDeque;

use super::model::{Tiny, read, ring, write};
use super::*;

fn seeded() -> fastrand::Rng {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    println!("SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

#[test]
fn a_tag_and_48_bytes_take_one_line() {
    assert_eq!([0, 48, 49].map(record_size), [LINE, LINE, 2 * LINE]);
}

/// Every payload line is made to look like the stamp of a record that comes soon after.
#[test]
fn the_ring_is_a_queue_through_wraps_growth_shrinking_and_lookalikes() {
    let mut random = seeded();
    let (mut producer, mut consumer) = ring();
    let (mut expected, mut shrinks) = (VecDeque::new(), 0);
    for word in 0..300_000 {
        match random.u8(..10) {
            0..5 => {
                let len = if random.bool() { 8 } else { random.usize(..=6 * LINE) };
                let produced = producer.memory.control().produced.0.load(Ordering::Relaxed);
                let lookalike = Stamp::message(produced + random.u32(2..12), 7, 0).0;
                match write(&mut producer, word, len, lookalike) {
                    Ok(()) => expected.push_back((word, len)),
                    Err(NoRoom::TooLarge) if producer.may_grow().unwrap() => producer.grow(1),
                    Err(NoRoom::TooLarge) => {}
                    // Room must come from reading alone, or the two sides would wait for each other.
                    Err(NoRoom::Full) => assert!(consumer.is_ready()),
                    Err(NoRoom::Corrupt(error)) => panic!("{error}"),
                }
            }
            5 if expected.is_empty() && random.u8(..20) == 0 => {
                assert!(!consumer.release());
                shrinks += usize::from(producer.shrink().is_some());
            }
            _ => assert_eq!(read(&mut consumer).unwrap().0, expected.pop_front()),
        }
        consumer.audit().unwrap();
    }
    assert!(shrinks > 10);
}

#[test]
fn a_pinned_record_stays_and_a_lasting_pin_does_not_stop_the_ring() {
    let (mut producer, mut consumer) = ring();
    write(&mut producer, 7, 8, 0).unwrap();
    let pinned = consumer.peek().unwrap().unwrap();
    consumer.advance(pinned);
    consumer.pin(pinned);
    write(&mut producer, 1, 8, 0).unwrap();
    assert_eq!(read(&mut consumer).unwrap().0, Some((1, 8)));
    assert_eq!((write(&mut producer, 2, 8, 0), producer.is_stuck()), (Err(NoRoom::Full), false));

    assert!(producer.await_room());
    consumer.make_pin_lasting();
    assert!(consumer.should_release() && consumer.release() && producer.consumer_moved());
    assert_eq!((write(&mut producer, 2, 8, 0), producer.is_stuck()), (Err(NoRoom::Full), true));
    producer.grow(1);
    assert!(!producer.is_stuck());
    for word in 2..100 {
        write(&mut producer, word, 8, 0).unwrap();
        assert_eq!(read(&mut consumer).unwrap().0, Some((word, 8)));
    }
    assert!(!consumer.can_pin() && !consumer.release());
    assert_eq!(producer.shrink(), None);
    assert_eq!(consumer.memory.word(pinned.offset).load(Ordering::Relaxed), 7);

    consumer.unpin();
    assert!(consumer.should_release() && !consumer.release());
    assert!(producer.shrink().is_some());
}

#[test]
fn an_overwritten_stamp_fails_the_audit() {
    let (mut producer, mut consumer) = ring();
    write(&mut producer, 1, 8, 0).unwrap();
    producer.memory.stamp(0).store(0, Ordering::Relaxed);
    assert_eq!((consumer.peek(), consumer.audit()), (Ok(None), Err(CORRUPT)));
}

#[test]
fn impossible_positions_and_modes_are_corruption() {
    for consumed in [3, 1 << 20, u64::MAX] {
        let (mut producer, _) = ring();
        write(&mut producer, 1, 8, 0).unwrap();
        producer.memory.control().room.0.consumed.store(consumed, Ordering::Relaxed);
        assert_eq!(producer.make_room(LINE), Err(NoRoom::Corrupt(CORRUPT)));
        assert_eq!(producer.needs_bell(true), Err(CORRUPT));
        producer.memory.control().reader.0.mode.store(9, Ordering::Relaxed);
        assert_eq!(producer.needs_bell(false), Err(CORRUPT));
    }
}

/// The model's memory panics at any offset outside it.
#[test]
fn no_stamp_leads_the_consumer_out_of_the_ring() {
    let mut random = seeded();
    let (mut errors, mut records) = (0, 0);
    for _ in 0..20_000 {
        let (producer, mut consumer) = ring();
        for line in (0..Tiny::TIERS[1].end).step_by(LINE) {
            let (sequence, number) = (random.u32(1..5), random.usize(..4) << random.u32(..21));
            let stamps = [Stamp::jump(sequence, number), Stamp::message(sequence, 0, number)];
            producer.memory.stamp(line).store(stamps[random.usize(..2)].0, Ordering::Relaxed);
        }
        while let Some(record) = consumer.peek().inspect_err(|_| errors += 1).ok().flatten() {
            let end = record.offset + record_size(record.len);
            assert!(Tiny::TIERS.iter().any(|t| t.contains(&record.offset) && t.contains(&end)));
            consumer.advance(record);
            records += 1;
        }
    }
    assert!(errors > 0 && records > 0);
}
