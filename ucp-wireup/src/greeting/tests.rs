use super::*;
use crate::address::tests::sample;

#[test]
fn a_greeting_survives_packing_and_a_short_or_foreign_one_is_refused() {
    let mut greeting = Greeting { ticket: Ticket(5), address: sample(), private_data: vec![1; 3] };
    let bytes = greeting.pack().unwrap();
    assert_eq!(Greeting::unpack(&bytes, 1).as_ref(), Ok(&greeting));
    assert_eq!(Greeting::unpack(&bytes, 2), Err(OTHER_VERSION));
    assert!((0..bytes.len() - 3).all(|len| Greeting::unpack(&bytes[..len], 1).is_err()));
    greeting.private_data = vec![0; MAX_PRIVATE_DATA + 1];
    assert_eq!(greeting.pack().unwrap_err().kind(), ErrorKind::InvalidInput);
}
