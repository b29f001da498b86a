//! The registration cache's monitor, which can keep a stop from being reported.

use crate::cast::{as_peer, with_peer};
use crate::common::{Parent, builder, on_transports};
use crate::procfs::descriptors;
use crate::traffic::exchange;

on_transports!([cards]: without_the_cache_no_unmap_waits_for_userfaultfd);

fn without_the_cache_no_unmap_waits_for_userfaultfd(transport: &str) {
    if let Some(Parent { role, .. }) = Parent::of_this_process() {
        let caches = role == "caching";
        let (_parent, worker, endpoint) =
            as_peer(builder(transport).registration_cache(caches)).unwrap();
        exchange(&worker, &endpoint);
        return assert_eq!(descriptors().iter().any(|to| to.contains("userfaultfd")), caches);
    }
    for role in ["caching", "not caching"] {
        let (peer, worker, endpoint) = with_peer(builder(transport), role);
        exchange(&worker, &endpoint);
        peer.finish();
    }
}
