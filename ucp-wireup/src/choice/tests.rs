use super::*;
use crate::address::tests::sample;

#[test]
fn shared_transports_are_ranked_by_their_stated_costs() {
    let costing = |nanos| Attributes::new(1024, Duration::from_nanos(nanos), 1 << 30);
    let (slow, fast, fastest) = (costing(900), costing(50), costing(1));
    let peer = sample();
    let ranked = routes([(0, "shm", &slow), (1, "rc", &fastest), (2, "self", &fast)], &peer);
    let ranked: Vec<_> = ranked.iter().map(|r| (r.transport, r.remote.address)).collect();
    assert_eq!(ranked, [(2, &[][..]), (0, &[1, 2, 3][..])]);
}

#[test]
fn the_most_telling_error_is_reported() {
    let unreachable = Error::new(ErrorKind::Unreachable, "another host");
    let refused = Error::new(ErrorKind::Refused, "gone");
    assert_eq!(no_route(&[unreachable, refused, unreachable]), refused);
    assert_eq!(no_route(&[unreachable]), unreachable);
    assert!(no_route(&[]).to_string().contains("UCX_TLS"));
}
