use super::*;

#[test]
fn a_panic_becomes_a_status() {
    let reply: Reply = guard("test", || panic!("on purpose"));
    assert_eq!(reply.status(), Some(UCS_ERR_IO_ERROR));
}
