use super::*;

#[test]
fn a_side_costs_its_own_lines_and_its_callees_without_the_device() {
    let profile = "fn=a::sender_turn'main\n3 10\ncfn=copy\ncalls=1 0\n+1 507\n* 20\n\
                   fn=copy'a::sender_turn'main\n0 7\n\
                   fn=lock'uct_ib_sim::device::poll'a::sender_turn'main\n0 500\n\
                   fn=copy'a::receiver_turn'main\n-2 9\n";
    assert_eq!(SIDES.map(|side| cost_of(side, profile)), [37, 9]);
}
