use super::*;

const RESET: Error = Error::new(ErrorKind::Reset, "a test");

fn accepts(blame: &mut Blame, from: usize, to: usize) -> bool {
    blame.judge(Way { from, to }, "send", RESET).is_ok()
}

#[test]
fn a_passing_fault_accounts_for_one_endpoint_of_its_rank() {
    let mut blame = Blame::default();
    blame.allow(1, 1);
    assert!(!accepts(&mut blame, 0, 2));
    assert!(accepts(&mut blame, 0, 1) && accepts(&mut blame, 0, 1));
    assert!(!accepts(&mut blame, 1, 0) && !accepts(&mut blame, 2, 1));
}

#[test]
fn a_cut_accounts_for_nothing_beside_it() {
    let mut blame = Blame::default();
    blame.cut(Way { from: 0, to: 1 });
    assert!(accepts(&mut blame, 0, 1) && accepts(&mut blame, 1, 0));
    assert!(!accepts(&mut blame, 0, 2) && !accepts(&mut blame, 0, 0));
}

#[test]
fn nobody_is_told_of_a_death() {
    let mut blame = Blame::default();
    blame.lose(1);
    assert!(accepts(&mut blame, 1, 0));
    assert_eq!((blame.news(Way { from: 1, to: 0 }), blame.next_to_tell()), (None, None));
}

#[test]
fn no_fault_accounts_for_nonsense() {
    let mut blame = Blame::default();
    blame.lose(1);
    assert!(blame.judge(Way { from: 1, to: 0 }, "send", Error::protocol("a test")).is_err());
}
