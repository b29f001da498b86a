//! Both queues against a model that scans two lists.

use std::cell::Cell;
use std::rc::Rc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;

struct Numbered(usize, Rc<Cell<u64>>);

impl Receive for Numbered {
    fn set_key(&mut self, key: u64) {
        self.1.set(key);
    }
}

#[derive(Clone, Debug)]
enum Step {
    Arrive(u64, WorkerId),
    Receive(Selector),
    Probe(Selector),
    Cancel(usize),
    Retract(usize),
    Bury(WorkerId),
}

fn source() -> impl Strategy<Value = WorkerId> {
    (1..4_u64).prop_map(|bits| WorkerId::new(bits).unwrap())
}

/// Mostly exact, so that queues grow; and more masks than there can be indexes.
fn selector() -> impl Strategy<Value = Selector> {
    let mask = prop_oneof![6 => Just(u64::MAX), 3 => 48..64_u64, 1 => 0..64_u64];
    (0..64_u64, mask, proptest::option::of(source())).prop_map(|(tag, mask, source)| {
        let selector = Selector::masked(tag, mask);
        source.map_or(selector, |source| selector.sent_by(source))
    })
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    (1..30_u32, 1..30_u32).prop_flat_map(|(arrivals, receives)| {
        let step = prop_oneof![
            4 * arrivals => (0..64_u64, source()).prop_map(|(tag, from)| Step::Arrive(tag, from)),
            4 * receives => selector().prop_map(Step::Receive),
            20 => selector().prop_map(Step::Probe),
            6 => any::<usize>().prop_map(Step::Cancel),
            6 => any::<usize>().prop_map(Step::Retract),
            1 => source().prop_map(Step::Bury),
        ];
        proptest::collection::vec(step, 0..400)
    })
}

fn compare_with_model(steps: Vec<Step>) -> Result<(), TestCaseError> {
    let (mut posted, mut unexpected) = (Posted::<Numbered>::new(1), Unexpected::new(2));
    let mut receives: Vec<(Selector, usize, Rc<Cell<u64>>)> = Vec::new();
    let mut messages: Vec<(u64, WorkerId, usize)> = Vec::new();
    for (number, step) in steps.into_iter().enumerate() {
        match step {
            Step::Arrive(tag, source) => {
                let position = receives.iter().position(|receive| receive.0.accepts(tag, source));
                let expected = position.map(|position| receives.remove(position).1);
                prop_assert_eq!(posted.take(tag, source).map(|receive| receive.0), expected);
                if expected.is_none() {
                    messages.push((tag, source, number));
                    unexpected.push(tag, source, number);
                }
            }
            Step::Receive(selector) | Step::Probe(selector) => {
                let position = messages.iter().position(|m| selector.accepts(m.0, m.1));
                let found = unexpected.find(selector);
                let expected = position.map(|position| messages[position].2);
                prop_assert_eq!(found.map(|found| unexpected.get(found).message), expected);
                match (step, position.zip(found)) {
                    (Step::Probe(_), _) => {}
                    (_, Some((position, found))) => {
                        let taken = unexpected.remove(found);
                        prop_assert_eq!(taken.message, messages.remove(position).2);
                    }
                    (_, None) => {
                        let key = Rc::new(Cell::new(0));
                        posted.push(selector, Numbered(number, key.clone()));
                        receives.push((selector, number, key));
                    }
                }
            }
            Step::Cancel(which) if !receives.is_empty() => {
                let (_, number, key) = receives.remove(which % receives.len());
                prop_assert_eq!(posted.remove(key.get()).map(|receive| receive.0), Some(number));
            }
            Step::Retract(which) if !messages.is_empty() => {
                let (tag, _, number) = messages.remove(which % messages.len());
                let exact = Selector::masked(tag, u64::MAX);
                let found = unexpected.find_where(exact, |&message| message == number);
                prop_assert_eq!(found.map(|found| unexpected.remove(found).message), Some(number));
                prop_assert!(unexpected.find_where(exact, |&message| message == number).is_none());
            }
            Step::Bury(source) => {
                let doomed = |selector: Selector| selector.source() == Some(source);
                let removed = posted.remove_where(doomed).into_iter().map(|receive| receive.0);
                prop_assert!(removed.eq(receives.extract_if(.., |r| doomed(r.0)).map(|r| r.1)));
            }
            Step::Cancel(_) | Step::Retract(_) => {}
        }
        prop_assert_eq!(posted.is_empty(), receives.is_empty());
        prop_assert_eq!(unexpected.is_empty(), messages.is_empty());
        prop_assert!(unexpected.iter().map(|entry| entry.message).eq(messages.iter().map(|m| m.2)));
    }
    Ok(())
}

#[test]
fn the_queues_agree_with_a_naive_model() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    println!("SEED={seed}");
    let config = Config { cases: 500, rng_seed: RngSeed::Fixed(seed), ..Config::default() };
    let config = Config { failure_persistence: None, ..config };
    TestRunner::new(config).run(&steps(), compare_with_model).unwrap();
}

#[test]
fn fifty_thousand_are_matched_in_reverse_with_full_and_wildcard_masks() {
    let source = WorkerId::new(1).unwrap();
    for (mask, noise) in [(u64::MAX, 0), (0xffff_ffff, 0xabc << 32)] {
        let (mut posted, mut unexpected) = (Posted::new(3), Unexpected::new(4));
        for tag in 0..50_000 {
            posted.push(Selector::masked(tag, mask), Numbered(tag as usize, Rc::default()));
            unexpected.push(tag | noise, source, tag);
        }
        for tag in (0..50_000).rev() {
            assert_eq!(posted.take(tag | noise, source).unwrap().0, tag as usize);
            let found = unexpected.find(Selector::masked(tag, mask)).unwrap();
            assert_eq!(unexpected.remove(found).message, tag);
        }
        assert!(posted.is_empty() && unexpected.is_empty());
    }
}
