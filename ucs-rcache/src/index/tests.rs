use super::*;

#[derive(Default)]
struct Fixture {
    index: Index,
    counts: Counts,
    items: Vec<Item>,
}

impl Fixture {
    fn insert(&mut self, start: usize, size: usize, id: usize) -> Span {
        let span = Span::new(start, size).unwrap();
        let item = Item { span, access: Access::empty(), id: SlotId(id as u32) };
        self.index.insert(&mut self.counts, item, self.items.iter().copied());
        self.items.push(item);
        span
    }

    fn hints(&self, address: usize) -> Vec<SlotId> {
        let mut hints = Vec::new();
        self.index.find(address, Access::empty(), |id| {
            hints.push(id);
            None::<()>
        });
        hints
    }
}

#[test]
fn a_region_of_any_size_has_few_entries_and_is_found_throughout() {
    let mut random = fastrand::Rng::with_seed(1);
    for bits in 0..usize::BITS {
        for size in [1 << bits, (1 << bits) + 1, usize::MAX >> bits] {
            let mut fixture = Fixture::default();
            let span = fixture.insert(random.usize(..=usize::MAX - size), size, 3);
            assert!(fixture.counts.entries <= if grid_of(span) == 15 { 16 } else { 5 }, "{span}");
            for address in [span.start(), random.usize(span.start()..span.end()), span.end() - 1] {
                assert_eq!(fixture.hints(address), [SlotId(3)], "{address:#x} in {span}");
            }
        }
    }
}

#[test]
fn growth_and_removal_lose_nothing_and_leave_nothing() {
    for seed in 0..50 {
        let (mut random, mut fixture) = (fastrand::Rng::with_seed(seed), Fixture::default());
        for id in 0..600 {
            fixture.insert(random.usize(..1 << 16), random.usize(1..1 << (1 + id % 14)), id);
            if random.bool() {
                let item = fixture.items.swap_remove(random.usize(..fixture.items.len()));
                fixture.index.remove(&mut fixture.counts, item);
                assert!(!fixture.hints(item.span.start()).contains(&item.id), "seed {seed}");
            }
        }
        while let Some(item) = fixture.items.pop() {
            let address = random.usize(item.span.start()..item.span.end());
            assert!(fixture.hints(address).contains(&item.id), "seed {seed}");
            fixture.index.remove(&mut fixture.counts, item);
        }
        assert_eq!(fixture.index.table().unwrap().overflowing(), 0.0, "seed {seed}");
    }
}

#[test]
fn few_buckets_overflow_at_any_stride() {
    for stride in [1, 2, 16, 144, 2584, 4096, 16 * 2584, 1 << 16, 832_040] {
        let mut fixture = Fixture::default();
        for id in 0..4096 {
            fixture.insert(id * stride * 4096, 4096, id);
        }
        let share = fixture.index.table().unwrap().overflowing();
        assert!(share < 0.15, "{share} at a stride of {stride} pages");
    }
}
