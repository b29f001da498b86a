use super::Window;

#[test]
fn requests_leave_oldest_first_and_only_when_it_is_full() {
    let mut window = Window::new(3);
    let mut evicted = Vec::new();
    for request in 0..5 {
        evicted.push(window.make_room());
        window.push(request);
    }
    assert_eq!(evicted, [None, None, None, Some(0), Some(1)]);
    assert_eq!(window.into_requests().collect::<Vec<_>>(), [2, 3, 4]);
}
