//! The end of a job in which every rank has talked to every other. `cargo xtask sim` runs the same at
//! full size.

use std::time::Duration;

use uct_ib::Device;
use uct_ib::rcache::{Builder, Invalidation, Span};
use ucx_sim::{Scenario, Transport};

use crate::common::progress_until;
use crate::common::rdma::{Rank, fabric, finish};

pub(crate) fn a_job_ends_with_nothing_left() {
    for transport in [Transport::Rc, Transport::Ud, Transport::Dc] {
        let report = Scenario::new(transport, 48, 1).run().unwrap_or_else(|why| panic!("{why}"));
        assert!(report.regions_per_rank >= 1000 && report.errors == 0, "{report}");
    }
}

pub(crate) fn all_endpoints_close_at_once_and_a_dump_says_which_is_left() {
    let fabric = fabric();
    let rank = || Rank::new("rc", fabric.add_host(), |settings| settings);
    let (closer, peers) = (rank(), [(); 8].map(|()| rank()));
    let endpoints = peers.each_ref().map(|peer| closer.connect(peer));
    // The first peer never receives its message, which must hold up no other endpoint.
    let _unwanted = endpoints[0].send(1, vec![0; 1 << 20]);
    endpoints[1..].iter().for_each(|endpoint| drop(endpoint.send(1, "last words")));
    let close = closer.worker.close(Duration::from_secs(3600));
    for endpoint in &endpoints[1..] {
        finish(&[&closer], endpoint.closed()).unwrap();
    }
    assert!(!close.is_complete());

    let dump = closer.worker.dump().to_string();
    let awaited: Vec<&str> = dump.lines().filter(|line| line.contains("closing")).collect();
    assert!(awaited.len() == 2 && awaited[1].contains(&peers[0].worker.id().to_string()), "{dump}");
    assert!(awaited[1].contains("1 send that no receive has matched"), "{dump}");
}

/// A rank frees all its send buffers at once.
pub(crate) fn the_backlog_of_deregistrations_is_bounded() {
    const REGIONS: usize = 5000;
    const LEN: usize = 2048;
    let fabric = fabric();
    let [sender, receiver] = [(); 2].map(|()| {
        let cache = Builder::new(Invalidation::Explicit).alignment(1);
        // SAFETY: the software device pins no pages, so a region of it is never stale.
        let device = unsafe { Device::with_cache_unchecked(fabric.add_host(), cache) }.unwrap();
        Rank::on("rc", device, |settings| settings.eager_limit(LEN / 2))
    });
    let (endpoint, mut room) = (sender.connect(&receiver), vec![0; LEN]);
    let buffers: &'static [u8] = vec![0; REGIONS * 2 * LEN].leak();
    for buffer in buffers.chunks(2 * LEN) {
        let send = endpoint.send(1, &buffer[..LEN]);
        room = finish(&[&sender, &receiver], receiver.worker.recv(1, room)).unwrap().1;
        finish(&[&sender, &receiver], send).unwrap();
    }
    assert_eq!(sender.device.cache_stats().cached.regions, REGIONS);

    sender.device.invalidate(Span::of(buffers).unwrap());
    assert!((1..=1024).contains(&sender.device.cache_stats().deferred.regions));
    progress_until(&[&sender.worker], || sender.device.cache_stats().deferred.regions == 0);
    assert_eq!(sender.device.cache_stats().deregistrations, REGIONS as u64);
}
