use super::*;

pub(crate) fn sample() -> Address {
    let identity = Identity { id: WorkerId::new(7).unwrap(), secret: Secret::new([9; 16]) };
    Address::pack(identity, 1, [("self", &[][..]), ("shm", &[1, 2, 3][..])]).unwrap()
}

/// Addresses are stored in files and key-value stores, so this one must keep opening.
#[test]
fn format_one_is_stable() {
    let text = "7563787201013400070000000000000009090909090909090909090909090909\
                0473656c6600000373686d0300010203ad8004d4";
    assert_eq!(sample().to_string(), text);
    assert_eq!(format!(" {}\r\n", text.to_uppercase()).parse(), Ok(sample()));
}

#[test]
fn an_address_knows_its_length() {
    let address = sample();
    let padded = [address.as_bytes(), &[0xff; 100]].concat();
    assert_eq!(Address::packed_len(&padded[..Address::PREFIX_LEN]), Ok(address.as_bytes().len()));
    assert_eq!(Address::from_bytes(&padded), Ok(address));
}

#[test]
fn every_truncation_says_so() {
    let address = sample();
    for len in 0..address.as_bytes().len() {
        let error = Address::from_bytes(&address.as_bytes()[..len]).unwrap_err();
        assert!(matches!(error, AddressError::Truncated { got, .. } if got == len), "{error}");
    }
}

#[test]
fn every_flipped_bit_is_noticed() {
    let address = sample();
    for bit in 0..8 * address.as_bytes().len() {
        let mut bytes = address.as_bytes().to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(Address::from_bytes(&bytes).is_err(), "bit {bit}");
    }
}

#[test]
fn forgeries_with_a_right_checksum_are_refused_or_readable() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    println!("SEED={seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let mut refused = 0;
    for _ in 0..20_000 {
        let mut bytes = sample().as_bytes().to_vec();
        let body = bytes.len() - CHECKSUM;
        (0..3).for_each(|_| bytes[random.usize(Address::PREFIX_LEN..body)] = random.u8(..));
        let checksum = crc32fast::hash(&bytes[..body]).to_le_bytes();
        bytes[body..].copy_from_slice(&checksum);
        match Address::from_bytes(&bytes) {
            Ok(read) => assert_eq!(Address::pack(read.identity(), 1, read.entries()), Ok(read)),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 0);
}

#[test]
fn errors_name_the_cause_and_debug_hides_the_secret() {
    assert_eq!(Address::from_bytes(b"GET / HTTP/1.1"), Err(AddressError::Foreign));
    assert_eq!(Address::from_bytes(b"ucxr\x02\x01\x40\x00"), Err(AddressError::Version(2)));
    assert_eq!("75637".parse::<Address>(), Err(AddressError::NotHex));
    assert_eq!(format!("{:?}", sample()), r#"Address(worker 0000000000000007 by ["self", "shm"])"#);
    let huge = Address::pack(sample().identity(), 1, [("big", &[0; 4096][..])]);
    assert_eq!(huge.unwrap_err().kind(), ErrorKind::Limit);
}
