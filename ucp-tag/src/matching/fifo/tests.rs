use std::collections::VecDeque;

use super::Fifo;

#[test]
fn it_agrees_with_a_vec_deque_at_every_length_wrap_and_position() {
    for (turns, len) in (0..35).flat_map(|turns| (0..35).map(move |len| (turns, len))) {
        for position in 0..=len {
            let (mut fifo, mut model) = (Fifo::default(), VecDeque::new());
            for _ in 0..turns {
                fifo.push(|| 0);
                assert_eq!(fifo.pop(), Some(0));
            }
            for value in 0..len {
                model.push_back(*fifo.push(|| value));
            }
            assert_eq!(fifo.get(position), model.get(position));
            assert_eq!(fifo.partition_point(|&value| value < position), position);
            assert_eq!(fifo.remove(position), model.remove(position));
            model.push_back(*fifo.push(|| len));
            assert!(fifo.iter().eq(&model) && fifo.len() == model.len());
            assert!(std::iter::from_fn(|| fifo.pop()).eq(model) && fifo.is_empty());
        }
    }
}
