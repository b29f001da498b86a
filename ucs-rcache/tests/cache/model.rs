//! The cache against a model made of lists, which predicts every call to the registrar.

use std::collections::VecDeque;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestCaseError, TestRunner};
use ucs_rcache::{Access, COLLECT_BATCH, Error, Region, Span};

use crate::support::*;

const MODIFY: Access = Access::REMOTE_WRITE.union(Access::REMOTE_ATOMIC);

#[derive(Clone, Copy, Debug)]
struct Settings {
    regions: usize,
    bytes: usize,
    deferred: usize,
    alignment: usize,
    capacity: usize,
}

#[derive(Clone, Debug)]
enum Step {
    Get { span: Span, access: Access, hold: bool },
    Exact(Span, Access),
    Clone(usize),
    Drop(usize),
    Invalidate(Span),
    InvalidateAll,
    Collect(usize),
}

#[derive(Clone, Copy)]
struct Entry {
    key: u64,
    span: Span,
    access: Access,
}

struct Model {
    settings: Settings,
    /// Least recently used first.
    cached: Vec<Entry>,
    deferred: VecDeque<Entry>,
    live: Vec<Entry>,
    guards: Vec<u64>,
    next: u64,
    hits: u64,
}

fn total<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> usize {
    entries.into_iter().map(|entry| entry.span.size()).sum()
}

impl Model {
    fn serving(&self, span: Span, access: Access) -> Option<u64> {
        let rights = |has: Access| has.contains(access) && has & MODIFY == access & MODIFY;
        let serves = |entry: &&Entry| entry.span.contains(span) && rights(entry.access);
        let narrowest = self.cached.iter().filter(serves).min_by_key(|entry| entry.access.bits());
        narrowest.map(|entry| entry.key)
    }

    fn hit(&mut self, key: u64) {
        self.cached.sort_by_key(|entry| entry.key == key);
        self.guards.push(key);
        self.hits += 1;
    }

    fn miss(&mut self, asked: Span, access: Access) -> Option<u64> {
        let unit = if access.intersects(MODIFY) { 1 } else { self.settings.alignment };
        let span = bytes(asked.start() / unit * unit, asked.end().div_ceil(unit) * unit);
        if self.settings.regions == 0 || span.size() > self.settings.bytes {
            return self.uncached(asked, access);
        }
        let gone = self.retire(|entry| entry.access == access && entry.span.overlaps(span));
        let start = gone.iter().map(|entry| entry.span.start()).fold(span.start(), usize::min);
        let end = gone.iter().map(|entry| entry.span.end()).fold(span.end(), usize::max);
        self.collect(COLLECT_BATCH);
        let limit = self.settings.bytes;
        let mut attempts = [bytes(start, end), span].into_iter().filter(|s| s.size() <= limit);
        attempts.find_map(|span| {
            self.trim(1, span.size());
            let entry = self.register(span, access)?;
            self.cached.push(entry);
            Some(entry.key)
        })
    }

    fn uncached(&mut self, span: Span, access: Access) -> Option<u64> {
        self.collect(COLLECT_BATCH);
        self.register(span, access).map(|entry| entry.key)
    }

    fn register(&mut self, span: Span, access: Access) -> Option<Entry> {
        let mut victims = 1;
        while total(&self.live) + span.size() > self.settings.capacity {
            if (0..victims).filter(|_| self.reclaim()).count() == 0 {
                return None;
            }
            victims *= 2;
        }
        let entry = Entry { key: self.next, span, access };
        self.next += 1;
        self.live.push(entry);
        self.guards.push(entry.key);
        Some(entry)
    }

    fn retire(&mut self, chosen: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let mut gone: Vec<Entry> = self.cached.extract_if(.., |entry| chosen(entry)).collect();
        gone.sort_by_key(|entry| (entry.access.bits(), !entry.span.start()));
        self.deferred.extend(gone.iter().filter(|entry| !self.guards.contains(&entry.key)));
        gone
    }

    fn collect(&mut self, budget: usize) {
        let left = self.deferred.len().saturating_sub(budget).min(self.settings.deferred);
        while self.deferred.len() > left {
            self.reclaim();
        }
    }

    fn trim(&mut self, regions: usize, bytes: usize) {
        while (self.cached.len() + self.deferred.len() + regions > self.settings.regions
            || total(&self.cached) + total(&self.deferred) + bytes > self.settings.bytes)
            && self.reclaim()
        {}
    }

    fn reclaim(&mut self) -> bool {
        let idle = self.cached.iter().position(|entry| !self.guards.contains(&entry.key));
        let victim = self.deferred.pop_front().or_else(|| idle.map(|at| self.cached.remove(at)));
        victim.inspect(|victim| self.live.retain(|entry| entry.key != victim.key)).is_some()
    }

    fn drop_guard(&mut self, at: usize) {
        let key = self.guards.remove(at);
        if !self.guards.contains(&key) && self.cached.iter().all(|entry| entry.key != key) {
            self.live.retain(|entry| entry.key != key);
        }
        self.trim(0, 0);
    }
}

/// The key of a new guard, which joins the others. The only failure here is a lack of memory.
fn keep(guards: &mut Vec<Region<Mock>>, got: Result<Region<Mock>, Error<Refusal>>) -> Option<u64> {
    assert!(matches!(got, Ok(_) | Err(Error::OutOfMemory { .. })), "{got:?}");
    guards.push(got.ok()?);
    guards.last().map(|region| *region.handle())
}

fn run(settings: Settings, steps: Vec<Step>) -> Result<(), TestCaseError> {
    let builder = explicit().max_regions(settings.regions).max_bytes(settings.bytes);
    let (cache, device) =
        build(builder.max_deferred(settings.deferred).alignment(settings.alignment));
    device.books().capacity = Some(settings.capacity);
    let (cached, deferred, live, guards) = Default::default();
    let mut model = Model { settings, cached, deferred, live, guards, next: 0, hits: 0 };
    let (mut guards, mut opened) = (Vec::new(), Vec::new());
    for step in steps {
        match step {
            Step::Get { span, access, hold } => {
                opened.push((span, access));
                let got = keep(&mut guards, cache.get(span, access));
                let hit = model.serving(span, access).inspect(|&key| model.hit(key));
                prop_assert_eq!(got, hit.or_else(|| model.miss(span, access)));
                if got.is_some() && !hold {
                    guards.pop();
                    model.drop_guard(guards.len());
                }
            }
            Step::Exact(span, access) => {
                opened.push((span, access));
                let got = keep(&mut guards, cache.register_exact(span, access));
                prop_assert_eq!(got, model.uncached(span, access));
            }
            Step::Clone(_) | Step::Drop(_) if guards.is_empty() => {}
            Step::Clone(at) => {
                model.guards.push(model.guards[at % guards.len()]);
                guards.push(guards[at % guards.len()].clone());
            }
            Step::Drop(at) => {
                model.drop_guard(at % guards.len());
                drop(guards.remove(at % guards.len()));
            }
            Step::Invalidate(span) => {
                cache.invalidate(span);
                model.retire(|entry| entry.span.overlaps(span));
                model.collect(COLLECT_BATCH);
            }
            Step::InvalidateAll => {
                // The order of this backlog is the cache's own affair, so it is not left standing.
                cache.invalidate_all();
                cache.collect(usize::MAX);
                model.retire(|_| true);
                model.collect(usize::MAX);
            }
            Step::Collect(budget) => {
                model.collect(budget);
                prop_assert_eq!(cache.collect(budget), model.deferred.len());
            }
        }
        let expected = model.live.iter().map(|entry| (entry.key, (entry.span, entry.access)));
        prop_assert_eq!(&device.books().live, &expected.collect());
        let stats = cache.stats();
        prop_assert_eq!((stats.hits, stats.registrations), (model.hits, model.next));
        prop_assert_eq!(stats.cached.regions, model.cached.len());
        prop_assert_eq!(stats.cached.bytes, total(&model.cached) as u128);
        prop_assert_eq!(stats.deferred.bytes, total(&model.deferred) as u128);
        prop_assert_eq!(stats.registered.bytes, total(&model.live) as u128);
        prop_assert!(stats.deferred.regions <= settings.deferred);
        if let Some(newest) = model.live.last().filter(|entry| entry.access.intersects(MODIFY)) {
            prop_assert!(was_asked_for(newest, &opened), "{} is open to peers", newest.span);
        }
    }
    drop(cache);
    prop_assert!(device.live().iter().all(|key| model.guards.contains(key)));
    prop_assert!(model.guards.iter().all(|key| device.live().contains(key)));
    drop(guards);
    prop_assert_eq!(device.live(), []);
    Ok(())
}

/// Whether every byte of `entry` was asked for with its rights.
fn was_asked_for(entry: &Entry, asked: &[(Span, Access)]) -> bool {
    let mut spans: Vec<Span> =
        asked.iter().filter(|(_, access)| *access == entry.access).map(|&(span, _)| span).collect();
    spans.sort_by_key(|span| span.start());
    let extend =
        |end: usize, span: &Span| if span.start() <= end { end.max(span.end()) } else { end };
    spans.iter().fold(entry.span.start(), extend) >= entry.span.end()
}

fn span() -> impl Strategy<Value = Span> {
    let size = prop_oneof![8 => 1..8usize, 4 => 1..70usize, 1 => 1..2000usize];
    (0..1000usize, size).prop_map(|(start, size)| bytes(start, start + size))
}

fn step() -> impl Strategy<Value = Step> {
    let access = || prop_oneof![Just(0), Just(7), 0..16u8].prop_map(Access::from_bits_retain);
    let get = (span(), access(), proptest::bool::weighted(0.2));
    prop_oneof![
        150 => get.prop_map(|(span, access, hold)| Step::Get { span, access, hold }),
        4 => (span(), access()).prop_map(|(span, access)| Step::Exact(span, access)),
        4 => any::<usize>().prop_map(Step::Clone),
        30 => any::<usize>().prop_map(Step::Drop),
        8 => span().prop_map(Step::Invalidate),
        2 => Just(Step::Invalidate(bytes(0, 700))),
        1 => Just(Step::InvalidateAll),
        4 => (0..4usize).prop_map(Step::Collect),
    ]
}

fn settings() -> impl Strategy<Value = Settings> {
    let limit = |most: usize| prop_oneof![Just(usize::MAX), 0..most];
    (limit(40), limit(4000), limit(12), 0..7, limit(8000)).prop_map(
        |(regions, bytes, deferred, shift, capacity)| Settings {
            regions,
            bytes,
            deferred,
            alignment: 1usize << shift,
            capacity,
        },
    )
}

/// `PROPTEST_RNG_SEED` and `PROPTEST_CASES` choose other runs.
#[test]
fn the_cache_matches_the_model() {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if matches!(config.rng_seed, RngSeed::Random) {
        config.rng_seed = RngSeed::Fixed(1);
    }
    println!("seed: {:?}", config.rng_seed);
    let cases = (settings(), vec(step(), 0..400));
    if let Err(failure) =
        TestRunner::new(config).run(&cases, |(settings, steps)| run(settings, steps))
    {
        panic!("{failure}");
    }
}
