use super::*;
use crate::compare::cases::CASES;

#[test]
fn a_row_of_pairs_is_judged_by_its_own_target() {
    let case = CASES.iter().find(|case| case.netem.is_some()).unwrap();
    let row = |ours| pairs_row(case, &[Pair { ours, rival: 16.0 }]);
    let met = "| ud tag_bw 64 KiB, loss 1% | 1 | 3.0 MiB/s | 1.0 MiB/s | 3.00x | 3x | met |\n";
    assert_eq!(row(48.0), met);
    assert!(row(47.0).contains("missed"));
    assert!(pairs_row(case, &[]).contains("not measured"));
}

#[test]
fn the_drop_in_must_beat_ucx_and_stay_near_rust() {
    let row = |ucx, rust, placement| {
        let round = DropInRound { probes: [70.0; 2], drop_in: 9e6, ucx, rust };
        drop_in_row(&CASES[1], &[round], placement)
    };
    let met = "| shm tag_bw 8 B | 1 | 9.00 M/s | 3.00 M/s | 10.00 M/s | 3.00x | 0.90x | met |\n";
    assert_eq!(row(3e6, 10e6, Placement::Shared), met);
    assert!(row(3e6, 11e6, Placement::Shared).contains("behind Rust"));
    assert!(row(9e6, 10e6, Placement::Shared).contains("not ahead of UCX"));
    assert!(row(3e6, 10e6, Placement::Separate).contains("not measured"));
}
