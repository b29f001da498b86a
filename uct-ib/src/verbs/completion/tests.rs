use std::collections::BTreeSet;

use super::*;

#[test]
fn every_status_has_a_cause_of_its_own() {
    let causes: BTreeSet<String> =
        (1..=24).map(|status| Status(status).result().unwrap_err().to_string()).collect();
    assert_eq!(causes.len(), 24);
    assert_eq!(Status(u32::MAX).result(), Status(24).result());
    assert_eq!(Status::REMOTE_ACCESS.result().unwrap_err().kind(), ErrorKind::Access);
    assert_eq!(Status::RETRIES_EXCEEDED.result().unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(Status::SUCCESS.result(), Ok(()));
}
