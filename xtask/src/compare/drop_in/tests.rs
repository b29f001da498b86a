use super::prove;
use crate::compare::cases::CASES;

#[test]
fn both_sides_must_have_used_the_library_and_the_transport() {
    let line =
        |pid, used| format!("pid {pid} connected\npid {pid} sent 8 received 8 transports {used}\n");
    let error = |usage: &str| prove(usage, &CASES[0], 2).unwrap_err().to_string();
    prove(&(line(1, "self,shm") + &line(2, "shm")), &CASES[0], 2).unwrap();
    assert!(error("").contains("0 processes"));
    assert!(error(&line(1, "shm").repeat(2)).contains("1 processes"));
    assert!(error(&(line(1, "tcp") + &line(2, "tcp"))).contains("no worker used shm"));
    assert!(error("pid 1").contains("not a line"));
}
