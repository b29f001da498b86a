//! Memory windows.

use uct_ib::verbs::*;

use crate::rig::{Post, RETRIES};
use crate::{Node, OK, each_seed, with_violations};

/// Reads 4 bytes of `owner` on a new connection.
fn read(reader: &mut Node, owner: &mut Node, key: RemoteKey, at: usize) -> Status {
    let (mut ours, _theirs) = reader.pair(owner, RETRIES);
    let from = RemotePlace { key, ..owner.place(at) };
    reader.post(&mut ours, Post::read(1, reader.segment(0, 4), from));
    reader.outcomes(1)[0].1
}

#[test]
fn a_window_opens_its_bytes_to_reads_with_its_latest_key() {
    const DENIED: Status = Status::REMOTE_ACCESS;
    each_seed(|_, a, b| {
        let (region, _) = b.register(0, 64, Access::LOCAL_WRITE).unwrap();
        let (host, span) = (b.verbs.clone(), b.span(10, 4));
        let mut window = host.create_mw().unwrap();
        b.put(10, "open");
        // SAFETY: the memory is atomic, and the region outlives the window.
        let bind = |window: &mut _| unsafe { host.bind(window, &region, span) }.unwrap();
        let first = bind(&mut window);
        assert!(host.exposed().contains(&(span, Access::REMOTE_READ)));
        assert_eq!([9, 10, 11].map(|at| read(a, b, first, at)), [DENIED, OK, DENIED]);
        assert_eq!(a.text(0, 4), "open");
        let (mut ours, _theirs) = a.pair(b, RETRIES);
        a.post(&mut ours, Post::write(1, a.put(0, "x"), RemotePlace { key: first, ..b.place(10) }));
        assert_eq!(a.outcomes(1), [(1, DENIED)]);

        // SAFETY: it is bound to this region.
        unsafe { host.unbind(&mut window, &region) }.unwrap();
        assert_eq!(read(a, b, first, 10), DENIED);
        let second = bind(&mut window);
        assert_eq!([first, second].map(|key| read(a, b, key, 10)), [DENIED, OK]);
        // The tag has 8 bits.
        assert_eq!((0..256).map(|_| bind(&mut window)).last(), Some(second));
        drop(window);
        assert_eq!(read(a, b, second, 10), DENIED);
    });
}

#[test]
fn a_window_must_lie_in_a_region_that_outlives_it() {
    with_violations(&["bound beyond its region", "while a window is bound"], |_, a, _| {
        let (region, _) = a.register(0, 64, Access::LOCAL_WRITE).unwrap();
        let mut window = a.verbs.create_mw().unwrap();
        // SAFETY: the memory is atomic, and this device survives the misuse.
        unsafe {
            a.verbs.bind(&mut window, &region, a.span(1, 64)).unwrap_err();
            a.verbs.bind(&mut window, &region, a.span(0, 64)).unwrap();
        }
        drop(region);
    });
}
