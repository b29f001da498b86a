//! What a link has accepted needs nothing more from the peer's process.

use uct_api::conformance::numbered;
use uct_api::{Busy, ErrorKind, MAX_RESERVE};

use crate::support::{MILLISECOND, Net};
use crate::{on_all, on_reliable};

#[test]
fn all_that_was_accepted_reaches_a_peer_that_is_stopped_until_the_sender_has_gone() {
    on_reliable(|kind| {
        // Inline, gathered, and each in a buffer of its own.
        for len in [8, 400, 8000] {
            let mut net = Net::new(kind, 1);
            let (a, b) = (net.add(), net.add());
            let (near, far) = net.link(a.node, b.node);
            // Some buffers are spent, and have not been posted again.
            net.carry(near, far, 15, 8000);
            net.freeze(b.node);
            let sent = net.clog(&[near], len)[0];
            let flush = net.flush(near);
            net.pass(100 * MILLISECOND);
            assert_eq!(net.log(near).completed.get(&flush), Some(&Ok(())), "{len} bytes");
            net.transport(a.node).before_exit();
            net.pass(MILLISECOND);
            a.host.kill();

            net.thaw(b.node);
            net.expect(far, 0..sent, len);
            assert_eq!(net.failure(far).kind(), ErrorKind::Reset);
        }
    });
}

#[test]
fn an_accepted_link_takes_nothing_until_its_peer_is_ready() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let (near, ticket) = net.connect(a.node, b.node);
        net.freeze(a.node);
        let far = net.far_end(b.node, ticket);
        assert_eq!(net.try_send(far, &numbered(0, 8)), Err(Busy));
        net.thaw(a.node);
        net.carry(far, near, 1, 8);
    });
}

#[test]
fn a_transport_that_is_used_after_before_exit_reports_its_links_as_failed() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let (near, far) = net.link(a.node, b.node);
        let exposed = a.host.exposed();
        net.expose(near, &[1; 20_000]);
        net.send_all(near, 0..4, 600);
        net.freeze(a.node);
        net.pass(MILLISECOND);
        net.transport(a.node).before_exit();
        assert_eq!(a.host.exposed(), exposed);
        assert_eq!(net.failure(far).kind(), ErrorKind::Reset);

        net.thaw(a.node);
        let start = net.time();
        assert_eq!(net.failure(near).kind(), ErrorKind::Closed);
        assert_eq!(net.try_send(near, &numbered(0, 8)), Err(Busy));
        net.drain(near);
        assert!(net.time() - start < 500 * MILLISECOND, "completions were lost, so it was forced");
        let (near, far) = net.link(a.node, b.node);
        net.carry(near, far, 200, 600);
    });
}

#[test]
fn what_is_reserved_is_accepted_and_room_comes_back() {
    on_reliable(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let (near, far) = net.link(a.node, b.node);
        let longest = net.peek(a.node).attributes().max_message;
        net.freeze(b.node);
        let mut sent = 0;
        while net.transport(a.node).reserve(near.link, 4 * longest + 1).is_ok() {
            for _ in 0..5 {
                assert_eq!(net.try_send(near, &numbered(sent, longest)), Ok(()));
                sent += 1;
            }
        }
        assert_eq!(sent, 30, "the link has 32 credits");
        net.thaw(b.node);
        net.expect(far, 0..sent, longest);
        net.pass(MILLISECOND);
        // That is one packet more than a window.
        net.retry(near, |rig| rig.transport(a.node).reserve(near.link, MAX_RESERVE));
        assert_eq!(net.fill(near, 0, longest), MAX_RESERVE.div_ceil(longest));
    });
}
