use super::*;

fn hints(index: &Index, address: usize) -> Vec<SlotId> {
    let mut hints = Vec::new();
    index.find(address, |id| {
        hints.push(id);
        None::<()>
    });
    hints
}

#[test]
fn a_region_of_any_size_has_few_entries_and_is_found_throughout() {
    let mut random = fastrand::Rng::with_seed(1);
    for bits in 0..usize::BITS {
        for size in [1 << bits, (1 << bits) + 1, usize::MAX >> bits] {
            let span = Span::new(random.usize(..=usize::MAX - size), size).unwrap();
            let (index, mut census) = (Index::default(), Census::default());
            index.insert(&mut census, span, SlotId(3));
            assert!(census.entries <= if grid_of(span) == 15 { 16 } else { 5 }, "{span}");
            for address in [span.start(), random.usize(span.start()..span.end()), span.end() - 1] {
                assert_eq!(hints(&index, address), [SlotId(3)], "{address:#x} in {span}");
            }
        }
    }
}

#[test]
fn growth_and_removal_keep_a_cells_regions_in_order_of_age() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (index, mut census) = (Index::default(), Census::default());
        let cells: Vec<Span> =
            (0..20).map(|_| Span::new(random.usize(..1 << 20) << 12, 4096).unwrap()).collect();
        let mut model: Vec<(Span, SlotId)> = Vec::new();
        for id in (0..300).map(SlotId) {
            let span = cells[random.usize(..cells.len())];
            index.insert(&mut census, span, id);
            model.push((span, id));
            if random.bool() {
                let (span, id) = model.remove(random.usize(..model.len()));
                index.remove(&mut census, span, id);
            }
        }
        for cell in cells {
            let expected = model.iter().filter(|(span, _)| *span == cell).map(|&(_, id)| id);
            assert_eq!(hints(&index, cell.start()), expected.collect::<Vec<_>>(), "seed {seed}");
        }
    }
}

#[test]
fn probes_stay_short_at_every_stride() {
    for stride in [1, 2, 16, 144, 2584, 4096, 1 << 16, 832_040] {
        let (index, mut census) = (Index::default(), Census::default());
        for n in 0..4000 {
            let span = Span::new(n * stride * 4096, 4096).unwrap();
            index.insert(&mut census, span, SlotId(n as u32));
        }
        let runs = index.table().unwrap().split(|entry| entry.load(Relaxed) == EMPTY);
        let longest = runs.map(<[_]>::len).max().unwrap();
        assert!(longest < 80, "a run of {longest} at a stride of {stride} pages");
    }
}
