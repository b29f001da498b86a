use super::*;

fn piece(address: usize, len: usize) -> NonNull<[u8]> {
    piece_at(address, len)
}

fn addresses(desc: BufferDesc) -> Vec<usize> {
    desc.pieces().flat_map(|piece| piece.addr().get()..piece.addr().get() + piece.len()).collect()
}

#[test]
fn every_part_of_a_random_list_has_the_bytes_of_its_pieces() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut list, mut expected) = (Sgl::default(), Vec::new());
        for _ in 0..rng.usize(..12) {
            // Few values, so that pieces often adjoin, overlap and keep a stride.
            let (start, len) = (64 + 4 * rng.usize(..6), 4 * rng.usize(..3));
            let (count, stride) =
                if rng.bool() { (1, 0) } else { (rng.usize(..4), 4 * rng.usize(..4)) };
            list.push_strided(piece(start, len), count, stride).unwrap();
            expected.extend((0..count).flat_map(|block| (start + block * stride..).take(len)));
        }
        // SAFETY: the list outlives the loop.
        let whole = unsafe { BufferDesc::of_list(&list) };
        for _ in 0..20 {
            let start = rng.usize(..=expected.len());
            let range = start..rng.usize(start..=expected.len());
            let part = whole.part(range.clone());
            assert_eq!(addresses(part), expected[range], "seed {seed}");
            assert_eq!(
                part.last_piece_len(),
                part.pieces().last().map_or(0, |it| it.len()),
                "seed {seed}"
            );
            assert_eq!(part.contiguous().is_some(), part.pieces().count() <= 1, "seed {seed}");
        }
    }
}

#[test]
fn a_list_longer_than_memory_is_refused_and_left_as_it_was() {
    let mut list = Sgl::default();
    list.push(piece(64, 8)).unwrap();
    assert!(list.push_strided(piece(64, 1 << 32), 1 << 32, 0).is_err());
    assert!(list.push(piece(64, isize::MAX as usize)).is_err());
    assert_eq!(list.len(), 8);
}
