//! The end of many links at once.

use uct_ib_sim::QueueKind;

use crate::RC;
use crate::support::{MILLISECOND, Net};

#[test]
fn all_links_drain_at_once_and_their_qps_go_in_bounded_batches() {
    const LINKS: u64 = 1536;
    let mut net = Net::new(RC, 1);
    let (a, b) = (net.add(), net.add());
    let ends: Vec<_> = (0..LINKS).map(|_| net.link(a.node, b.node).0).collect();
    net.freeze(b.node);
    let start = net.time();
    for &end in &ends {
        net.fill(end, 0, 8);
        net.abort(end);
    }
    net.until("drained", |rig| ends.iter().all(|&end| rig.log(end).drained));
    assert!(net.time() - start < 4 * MILLISECOND, "the links have waited for each other");

    let live = || a.host.stats().qps_of(QueueKind::Connected).live;
    assert_eq!(live(), LINKS);
    while let before @ 1.. = live() {
        assert!(net.time() - start < 100 * MILLISECOND, "{before} QPs are left");
        net.step();
        assert!(before - live() <= 256, "one tick has destroyed {} QPs", before - live());
    }
}
