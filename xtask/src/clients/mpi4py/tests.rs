use super::passes;

#[test]
fn only_a_test_that_is_ok_has_passed() {
    let report = "testA (m.C.testA) ... ok\ntestB (m.C.testB) ... FAIL\n\
                  testC (m.C.testC) ... skipped 'ok'\ntestD (m.C.testD) ... ";
    assert_eq!(Vec::from_iter(passes(report)), ["m.C.testA"]);
}
