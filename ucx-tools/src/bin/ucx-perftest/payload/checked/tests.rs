use super::*;

#[test]
fn any_wrong_byte_is_named() {
    let mut buffer = [0; 29];
    fill(&mut buffer, 7);
    verify(&buffer, 7).unwrap();
    for offset in 0..buffer.len() {
        let mut damaged = buffer;
        damaged[offset] ^= 1;
        let error = verify(&damaged, 7).unwrap_err().to_string();
        assert!(error.contains(&format!("byte {offset} of message 7 ")), "{error}");
    }
}

#[test]
fn stale_and_shifted_data_are_wrong() {
    let mut buffer = [0; 64];
    fill(&mut buffer, 7);
    assert!(verify(&buffer, 8).is_err());
    assert!(verify(&buffer[8..], 7).is_err());
}
