use super::*;

/// The tiers that so many rings reach, if each in turn grows as far as it may.
fn tiers(rings: usize, size: usize) -> Vec<usize> {
    let mut grown = Grown::new(Instant::now());
    let grow = |_| {
        let tiers = 1..Half::TIERS.len();
        let tier = tiers.take_while(|&tier| grown.affords(0, tier, size)).last().unwrap_or(0);
        grown.bytes += cost(tier);
        tier
    };
    (0..rings).map(grow).collect()
}

#[test]
fn two_rings_get_the_largest_tier_and_leave_room_for_many_more() {
    let (tiers, last) = (tiers(24, LONG), SPARE_TIER - 1);
    assert_eq!(tiers[..2], [last; 2]);
    assert_eq!(tiers[2..], [last - 1; 22]);
}

#[test]
fn short_records_never_get_the_largest_tier() {
    assert_eq!(tiers(1, LONG - 1), [SPARE_TIER - 2]);
}
