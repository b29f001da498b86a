//! A send takes the bytes that are at its address now, whatever was there before.

use std::ptr::null_mut;

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, PROT_READ, PROT_WRITE, c_void};

use crate::common::{TIMEOUT, on_transports, pattern};
use crate::pair::{Pair, assert_intact, room};

on_transports!([shm, tcp, rdma]: new_pages_at_an_old_address_are_sent);

const LEN: usize = 1 << 20;

/// Maps new pages over those at `at`, or anywhere if that is null.
unsafe fn map(at: *mut c_void) -> *mut c_void {
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | if at.is_null() { 0 } else { MAP_FIXED };
    // SAFETY: the caller gives up what this replaces.
    let start = unsafe { libc::mmap(at, LEN, PROT_READ | PROT_WRITE, flags, -1, 0) };
    assert_ne!(start, libc::MAP_FAILED);
    start
}

fn new_pages_at_an_old_address_are_sent(transport: &str) {
    let pair = Pair::new(transport);
    // SAFETY: the mapping is this test's own, and is borrowed only while nothing replaces it. No way
    // leaves a hole that another thread's mapping could take.
    unsafe {
        let ways: [fn(*mut c_void); 5] = [
            |at| _ = map(at),
            |at| assert_eq!(libc::madvise(at, LEN, libc::MADV_DONTNEED), 0),
            |at| {
                let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
                assert_eq!(libc::mremap(map(null_mut()), LEN, LEN, flags, at), at);
            },
            |at| assert_eq!(libc::syscall(libc::SYS_madvise, at, LEN, libc::MADV_DONTNEED), 0),
            |at| {
                let at = at.expose_provenance();
                let replace = move || _ = map(std::ptr::with_exposed_provenance_mut(at));
                std::thread::spawn(replace).join().unwrap();
            },
        ];
        let start = map(null_mut());
        for (tag, replace) in (0..).zip(ways.repeat(2)) {
            let bytes = std::slice::from_raw_parts_mut(start.cast(), LEN);
            bytes.copy_from_slice(&pattern(tag, LEN));
            let receive = pair.receiver.recv(tag, room(LEN));
            pair.endpoint.send_blocking(tag, bytes, TIMEOUT).unwrap();
            assert_intact(&pair.succeed(receive).1, tag, LEN);
            replace(start);
        }
        libc::munmap(start, LEN);
    }
}
