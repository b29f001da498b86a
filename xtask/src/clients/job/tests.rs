use super::*;

#[test]
fn every_rank_must_report() {
    let output = "checked 5 bytes\nnoise\nchecked 7 bytes\n";
    assert_eq!(checked_bytes(output, 2).unwrap(), 12);
    assert!(checked_bytes(output, 4).is_err());
}

#[test]
fn netpipe_must_pass_every_size_up_to_the_largest() {
    let row = |size: u64, end: &str| format!("  9: {size:7} bytes      5 times -->  {end}\n");
    let first = row(5, "Integrity check passed");
    let last = row(NETPIPE_LARGEST, "Integrity check passed");
    assert_eq!(netpipe_bytes(&(first.clone() + &last)).unwrap(), 10 * (5 + NETPIPE_LARGEST));
    assert!(netpipe_bytes(&first).is_err());
    assert!(netpipe_bytes(&(row(5, "Integrity check failed") + &last)).is_err());
}
