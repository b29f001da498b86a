use super::*;

#[test]
fn parts_in_reverse_and_twice_make_the_data() {
    for len in [0, 1, PART, PART + 1, MAX_PRIVATE_DATA] {
        let sent: Vec<u8> = (0..len).map(|at| (at % 251) as u8).collect();
        let (bodies, mut data) =
            (parts([7; 40], &sent).collect::<Vec<_>>(), PrivateData::default());
        for body in bodies[1..].iter().rev().flat_map(|body| [body, body]) {
            assert_eq!(data.add(body).unwrap(), None);
        }
        assert_eq!(data.add(&bodies[0]).unwrap(), Some([7; 40]));
        assert_eq!(data.bytes, sent);
    }
}

#[test]
fn a_part_of_other_data_or_of_a_wrong_length_is_refused() {
    let first = |len: usize| parts([0; 40], &vec![0; len]).next().unwrap();
    let mut data = PrivateData::default();
    assert!(data.add(&first(MAX_PRIVATE_DATA + 1)).is_err());
    assert!(data.add(&first(2 * PART)[..PART]).is_err());
    assert!(data.add(&first(2 * PART)).is_ok());
    assert!(data.add(&first(3 * PART)).is_err());
}
