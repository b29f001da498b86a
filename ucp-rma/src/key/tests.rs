use super::*;

fn packed() -> Vec<u8> {
    let name = Name { id: Id::from_wire(1), secret: 2 };
    let entries = [("a", vec![7]), ("bc", Vec::new())];
    Key::pack(name, 3, 4, Rights::Write, &entries).unwrap().into()
}

fn reseal(bytes: &mut [u8]) {
    let (body, sum) = bytes.split_last_chunk_mut().unwrap();
    *sum = crc32fast::hash(body).to_le_bytes();
}

#[test]
fn version_1_keeps_its_layout() {
    let words = [1_u64, 2, 3, 4].map(u64::to_le_bytes).concat();
    let mut bytes = [&[1, 48, 0, 2], &words[..], b"\x01a\x01\x07\x02bc\x00", &[0; 4]].concat();
    reseal(&mut bytes);
    assert_eq!(bytes, packed());

    bytes.extend(b"what follows is ignored");
    let key = Key::unpack(&bytes).unwrap();
    assert_eq!((key.address, key.len, key.rights), (3, 4, Rights::Write));
    assert_eq!(key.entries().collect::<Vec<_>>(), [(&b"a"[..], &[7][..]), (b"bc", &[])]);
}

#[test]
fn every_cut_and_every_flipped_bit_is_an_access_error() {
    let bytes = packed();
    for len in 0..bytes.len() {
        assert_eq!(Key::unpack(&bytes[..len]).unwrap_err(), DAMAGED);
    }
    for bit in 0..bytes.len() * 8 {
        let mut changed = bytes.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(Key::unpack(&changed).unwrap_err(), DAMAGED, "bit {bit}");
    }
}

#[test]
fn another_version_is_told_from_damage() {
    let mut bytes = packed();
    bytes[0] = 2;
    reseal(&mut bytes);
    assert_eq!(Key::unpack(&bytes).unwrap_err().kind(), ErrorKind::Incompatible);
}

#[test]
fn forged_entries_stay_within_the_key() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    println!("SEED={seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..10_000 {
        let mut bytes = packed();
        bytes[random.usize(36..44)] = random.u8(..);
        reseal(&mut bytes);
        let entry = Key::unpack(&bytes)
            .unwrap()
            .entries()
            .find(|entry| entry.0 == b"a")
            .map(|entry| entry.1);
        assert!(entry.is_none_or(|entry| entry.len() <= 5));
    }
}
