//! Long transfers, when memory cannot be locked or the port takes only pieces.

use uct_api::conformance::pattern;
use uct_api::{ErrorKind, Header, RemoteAddress};

use crate::support::Net;
use crate::{on_all, on_reliable};

const LONG: usize = 100_000;

#[test]
fn under_a_lock_limit_long_transfers_are_refused_and_messages_go_on() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let (near, far) = net.link(a.node, b.node);
        let (bytes, header) = (pattern(1, LONG), Header::new(1, 1));
        let (window, rkey) = (net.window(&b, near, LONG), net.expose(far, &bytes));
        a.host.set_lock_limit(Some(0));
        assert_eq!((net.expose(near, &bytes), net.send_zcopy(near, header, &bytes)), (None, None));
        if let Some(((_, place), rkey)) = window.as_ref().zip(rkey) {
            assert_eq!((net.put(near, &bytes, *place), net.get(near, *place, LONG)), (None, None));
            assert_eq!(net.rndv_get(near, rkey, 0, LONG), None);
        }
        net.carry(near, far, 500, 2000);

        a.host.set_lock_limit(None);
        let token = match &window {
            Some((_, place)) => {
                net.expose(near, &bytes).and_then(|_| net.put(near, &bytes, *place))
            }
            None => net.send_zcopy(near, header, &bytes),
        };
        assert_eq!(net.completion(near, token.expect("it is accepted now")), Ok(()));
    });
}

#[test]
fn transfers_longer_than_the_port_takes_go_in_pieces() {
    on_reliable(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add_with(|port| port.max_transfer = 16 << 10), net.add());
        let (near, far) = net.link(a.node, b.node);
        let (window, place) = net.window(&b, near, 1 << 20).unwrap();
        for len in [16 << 10, (16 << 10) + 1, LONG, 31 * (16 << 10)] {
            let bytes = pattern(len as u64, len);
            let put = net.put(near, &bytes, place).unwrap();
            assert_eq!(net.completion(near, put), Ok(()));
            assert!(window.read(0, len) == bytes);
            let rkey = net.expose(far, &bytes).unwrap();
            let reads = [net.get(near, place, len), net.rndv_get(near, rkey, 0, len)];
            for token in reads.map(Option::unwrap) {
                assert_eq!(net.completion(near, token), Ok(()));
                assert!(net.buffer(near, token) == bytes);
            }
        }
        assert_eq!(net.get(near, place, 1 << 20), None, "so many pieces do not fit a send queue");
    });
}

#[test]
fn a_denied_access_fails_its_link_alone() {
    on_reliable(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let [(near, _), (other, its_far)] = [(); 2].map(|()| net.link(a.node, b.node));
        let (window, place) = net.window(&b, near, 8).unwrap();
        let put =
            net.put(near, &[1; 8], RemoteAddress { address: place.address + 1, ..place }).unwrap();
        net.carry(other, its_far, 200, 600);
        assert_eq!(net.completion(near, put).unwrap_err().kind(), ErrorKind::Access);
        assert_eq!(net.failure(near).kind(), ErrorKind::Access);
        assert_eq!(window.read(0, 8), [0; 8]);
    });
}

#[test]
fn an_access_of_several_requests_completes_with_the_first_failure() {
    on_reliable(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add_with(|port| port.max_transfer = 16 << 10), net.add());
        let [(putter, _), (getter, sender)] = [(); 2].map(|()| net.link(a.node, b.node));
        let (_window, place) = net.window(&b, putter, 40_000).unwrap();
        let put = net.put(putter, &[1; LONG], place).unwrap();
        let rkey = net.expose(sender, &[1; 100]).unwrap();
        let get = net.rndv_get(getter, rkey, 1 << 30, 100).unwrap();
        for (end, token) in [(putter, put), (getter, get)] {
            assert_eq!(net.completion(end, token).unwrap_err().kind(), ErrorKind::Access);
        }
    });
}
