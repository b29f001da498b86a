use super::*;

#[test]
fn entries_survive_growth_and_wrap_and_old_numbers_find_nothing() {
    let mut table = Numbered::new(0xfff, 0xff0);
    let kept: Vec<u32> = (0..100).map(|value| table.insert(value).unwrap()).collect();
    let mut gone = Vec::new();
    for _ in 0..500 {
        let number = table.insert(-1).unwrap();
        assert!(number >= LOWEST && !gone.contains(&number));
        assert_eq!(table.remove(number), Some(-1));
        gone.push(number);
    }
    assert!(gone.iter().all(|&number| table.get(number).is_none()));
    assert!(kept.iter().zip(0..).all(|(&number, value)| table.get(number) == Some(&value)));
}

#[test]
fn a_full_table_refuses() {
    let mut table = Numbered::new(0xff, 0);
    assert_eq!(std::iter::from_fn(|| table.insert(())).count(), 128);
}
