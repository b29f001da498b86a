use super::Marks;

#[test]
fn a_piece_ends_with_its_fragment() {
    let mut marks = Marks::default();
    [5, 5, 0, 2, 3].into_iter().for_each(|len| marks.note(len));
    let pieces = [0, 1, 3, 4, 5, 6, 10, 11, 15, 22].map(|unread| marks.first_piece(unread));
    assert_eq!(pieces, [0, 1, 3, 1, 2, 1, 5, 1, 5, 7]);
}
