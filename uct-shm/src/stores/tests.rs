use std::time::Duration;

use super::*;

#[test]
fn the_choice_follows_the_faster_way() {
    let mut stores = Stores::default();
    for bypassing_is_slow in [false, true, false] {
        let mut latest = None;
        let mut writes = 0;
        while stores.votes != if bypassing_is_slow { -CONVICTION } else { CONVICTION } {
            writes += 1;
            assert!(writes < 1_000_000, "the votes stand at {}", stores.votes);
            let is_timed = stores.count < 2;
            stores.write(LONG, |bypass| {
                if is_timed && bypass == bypassing_is_slow {
                    std::thread::sleep(Duration::from_millis(1));
                }
            });
        }
        stores.write(LONG, |bypass| latest = Some(bypass));
        assert_eq!(latest, Some(!bypassing_is_slow));
    }
}
