use super::ran_a_test;

#[test]
fn the_last_summary_must_count_a_test() {
    let summary = |passed| format!("test result: ok. {passed} passed; 0 failed; 3 ignored\n\n");
    assert!(ran_a_test(&format!("running 10 tests\n{}", summary(10))));
    assert!(!ran_a_test(&summary(0)));
    assert!(!ran_a_test(&(summary(1) + &summary(0))));
    assert!(!ran_a_test("running 1 test\n"));
}
