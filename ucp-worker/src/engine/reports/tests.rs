use super::*;

#[test]
fn each_silence_is_reported_once_and_never_early() {
    let (start, second) = (Instant::now(), Duration::from_secs(1));
    let mut watchdog = Watchdog::new(Some(4 * second), start);
    let traffic = [0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3];
    let mut reports = Vec::new();
    for traffic in traffic {
        let now = watchdog.due().unwrap();
        reports.extend(watchdog.look(traffic, now).map(|silence| (now - start, silence)));
    }
    assert_eq!(reports, [(9 * second, 4 * second), (19 * second, 4 * second)]);
    assert_eq!(Watchdog::new(None, start).due(), None);
}
