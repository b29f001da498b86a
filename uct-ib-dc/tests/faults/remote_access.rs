//! A remote access error on one of 63 links that share a few DCIs.

use uct_api::conformance::pattern;
use uct_api::{ErrorKind, RemoteAddress};
use uct_ib::Mishap;
use uct_ib::verbs::Status;

use crate::DC;
use crate::support::Net;

#[test]
fn dc_remote_access_error() {
    let mut net = Net::new(DC, 1);
    let origin = net.add();
    let peers = net.star(&origin, 63);
    let windows: Vec<_> =
        peers.iter().map(|peer| net.window(&peer.0, peer.1, 32).unwrap()).collect();
    let (culprit, start) = (peers[0].1, windows[0].1);
    let beyond = RemoteAddress { address: start.address + 32, ..start };
    // The error flushes the WRs behind it.
    let denied = [beyond, start, start].map(|to| net.put(culprit, &[1; 8], to).unwrap());

    let mut puts = Vec::new();
    for round in 0..4 {
        for (&(_, near, _), (_, start)) in peers.iter().zip(&windows).skip(1) {
            let to = RemoteAddress { address: start.address + 8 * round, ..*start };
            puts.push((near, net.put(near, &pattern(round, 8), to).unwrap()));
        }
    }

    // The rig's sink panics if a link fails twice.
    assert_eq!(Err(net.failure(culprit)), Status::REMOTE_ACCESS.result());
    assert_eq!(net.completion(culprit, denied[0]).unwrap_err().kind(), ErrorKind::Access);
    assert!(denied[1..].iter().all(|&token| net.completion(culprit, token).is_err()));
    net.drain(culprit);
    assert_eq!(windows[0].0.read(0, 32), [0; 32]);
    assert_eq!(origin.count_of(Mishap::Recovered), 1);
    assert_eq!(origin.host.stats().errors_of(Status::REMOTE_ACCESS), 1);

    assert!(puts.into_iter().all(|(end, token)| net.completion(end, token).is_ok()));
    let expected: Vec<u8> = (0..4).flat_map(|round| pattern(round, 8)).collect();
    for ((_, near, far), (window, _)) in peers.iter().zip(&windows).skip(1) {
        assert_eq!(window.read(0, 32), expected);
        net.exchange(*near, *far);
    }
}
