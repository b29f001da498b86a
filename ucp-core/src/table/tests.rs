use uct_api::Token;

use super::*;
use crate::Task;

#[test]
fn a_stale_id_does_not_find_the_next_user_of_its_index() {
    let mut table = Table::default();
    let old = table.insert("old");
    assert_eq!(table.remove(old), Some("old"));
    let announced = table.next_id();
    let new = table.insert("new");
    assert_eq!((new, new.index()), (announced, old.index()));
    assert_eq!(table.remove(old), None);
    assert_eq!(table.remove(Id::from_wire(u64::MAX)), None);
    assert_eq!(table.remove(new), Some("new"));
}

#[test]
fn the_largest_id_survives_in_a_token() {
    let id = Id::new((1 << Id::INDEX_BITS) - 1, u32::MAX);
    for task in [Task { kind: u8::MAX, id }, Task { kind: 0, id }, Task::only(7)] {
        assert_eq!(Task::from(Token::from(task)), task);
    }
}

#[test]
fn trimming_keeps_values_and_revives_no_id() {
    let mut table = Table::default();
    let old = table.insert('a');
    table.trim();
    assert_eq!(table.remove(old), Some('a'));
    table.trim();
    let new = table.insert('b');
    assert_eq!((table.get(old), table.get(new)), (None, Some(&'b')));
}
