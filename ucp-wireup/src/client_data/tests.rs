use super::*;
use crate::address::tests::sample;

#[test]
fn client_data_survives_packing_and_a_short_or_foreign_one_is_refused() {
    let mut data = ClientData::new(5, sample(), vec![1; 3]);
    let bytes = data.pack().unwrap();
    assert_eq!(ClientData::unpack(&bytes, 1).as_ref(), Ok(&data));
    assert_eq!(ClientData::unpack(&bytes, 2), Err(OTHER_VERSION));
    assert!((0..bytes.len() - 3).all(|len| ClientData::unpack(&bytes[..len], 1).is_err()));
    data.private_data = vec![0; MAX_PRIVATE_DATA + 1];
    assert_eq!(data.pack().unwrap_err().kind(), ErrorKind::InvalidInput);
}
