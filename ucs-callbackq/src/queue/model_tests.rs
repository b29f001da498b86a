//! Random scripts, run on the queue and on a naive list.
//!
//! Callbacks are numbered in the order they are added. Callback `n` carries out script
//! `n % scripts.len()` whenever it runs, and returns `n`.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Callbacks that add callbacks multiply, so additions stop here.
const MOST: usize = 60;

#[derive(Clone, Copy, Debug)]
enum Action {
    Add,
    Once,
    RemoveSelf,
    Remove(usize),
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Act(Action),
    Limit(usize),
    Dispatch,
}

#[derive(Debug, PartialEq)]
enum Seen {
    Ran(usize),
    Removed(bool),
}

#[derive(Default)]
struct Model {
    /// Each live callback's number, and whether it is a one-shot.
    live: Vec<(usize, bool)>,
    added: usize,
    log: Vec<Seen>,
}

impl Model {
    fn act(&mut self, action: Action, current: Option<usize>) {
        let target = match action {
            Action::Add | Action::Once if self.added < MOST => {
                self.live.push((self.added, matches!(action, Action::Once)));
                self.added += 1;
                None
            }
            Action::Add | Action::Once => None,
            Action::RemoveSelf => current,
            Action::Remove(pick) => pick.checked_rem(self.added),
        };
        if let Some(target) = target {
            let before = self.live.len();
            self.live.retain(|&(number, _)| number != target);
            self.log.push(Seen::Removed(self.live.len() != before));
        }
    }

    fn dispatch(&mut self, scripts: &[Vec<Action>], mut limit: usize) -> usize {
        let mut order = self.live.clone();
        order.sort_by_key(|&(_, once)| once);
        let mut work = 0;
        for (number, once) in order {
            if !self.live.contains(&(number, once)) || (once && limit == 0) {
                continue;
            }
            if once {
                limit -= 1;
                self.live.retain(|&(other, _)| other != number);
            }
            self.log.push(Seen::Ran(number));
            for &action in &scripts[number % scripts.len()] {
                self.act(action, Some(number));
            }
            work += number;
        }
        work
    }
}

struct World {
    scripts: Vec<Vec<Action>>,
    ids: Vec<CallbackId>,
    log: Vec<Seen>,
}

fn scripted(number: usize) -> impl FnMut(&mut World, &mut Control<World>) -> usize + Send {
    move |world, control| {
        assert_eq!(control.current(), world.ids[number]);
        world.log.push(Seen::Ran(number));
        for action in world.scripts[number % world.scripts.len()].clone() {
            let added = world.ids.len();
            match action {
                Action::Add if added < MOST => world.ids.push(control.add(scripted(added))),
                Action::Once if added < MOST => world.ids.push(control.once(scripted(added))),
                Action::Add | Action::Once => {}
                Action::RemoveSelf => {
                    world.log.push(Seen::Removed(control.remove(control.current())))
                }
                Action::Remove(pick) => {
                    world.log.push(Seen::Removed(control.remove(world.ids[pick % added])));
                }
            }
        }
        number
    }
}

fn act_from_outside(queue: &mut CallbackQueue<World>, world: &mut World, action: Action) {
    let added = world.ids.len();
    match action {
        Action::Add if added < MOST => world.ids.push(queue.add(scripted(added))),
        Action::Once if added < MOST => world.ids.push(queue.once(scripted(added))),
        Action::Remove(pick) if added != 0 => {
            world.log.push(Seen::Removed(queue.remove(world.ids[pick % added])));
        }
        _ => {}
    }
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        Just(Action::Add),
        Just(Action::Once),
        Just(Action::RemoveSelf),
        (0..MOST).prop_map(Action::Remove),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        6 => action().prop_map(Step::Act),
        1 => (0..4usize).prop_map(Step::Limit),
        4 => Just(Step::Dispatch),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_queue_matches_the_model(
        scripts in vec(vec(action(), 0..4), 1..6),
        steps in vec(step(), 0..40),
    ) {
        let mut queue = CallbackQueue::new();
        let mut world = World { scripts, ids: Vec::new(), log: Vec::new() };
        let (mut model, mut limit) = (Model::default(), DEFAULT_ONCE_LIMIT);
        for step in steps {
            match step {
                Step::Act(action) => {
                    act_from_outside(&mut queue, &mut world, action);
                    model.act(action, None);
                }
                Step::Limit(new) => {
                    queue.set_once_limit(new);
                    limit = new;
                }
                Step::Dispatch => {
                    let expected = model.dispatch(&world.scripts, limit);
                    prop_assert_eq!(queue.dispatch(&mut world), expected);
                }
            }
            prop_assert_eq!(&world.log, &model.log);
            prop_assert_eq!(queue.len(), model.live.len());
        }
    }
}
