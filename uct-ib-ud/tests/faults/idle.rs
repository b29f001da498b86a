//! What an idle link costs.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use uct_api::Header;
use uct_api::conformance::End;
use uct_ib_sim::{Faults, Host};

use crate::UD;
use crate::support::{MILLISECOND, Net};

thread_local! {
    static HEAP: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it is the system's allocator, and the count allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.set(HEAP.get() + layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HEAP.set(HEAP.get() - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_link_that_has_gone_idle_holds_no_more_than_a_new_one() {
    const LINKS: usize = 500;
    type State = <uct_ib_ud::UdOps<Host> as uct_ib::ops::TransportOps<Host>>::State;
    assert!(size_of::<uct_ib::ops::Link<Host, State>>() <= 256);
    let mut net = Net::new(UD, 1);
    let (a, b) = (net.add(), net.add());
    let links: Vec<_> = (0..2 * LINKS).map(|_| net.link(a.node, b.node)).collect();
    net.fabric.set_faults(Faults::new().reordering(0.3, MILLISECOND / 20));
    let mut heap_after_use = |links: &[(End, End)]| {
        for &(near, far) in links {
            net.carry(near, far, 20, 40);
            let flush = net.flush(near);
            assert_eq!(net.completion(near, flush), Ok(()));
            net.transport(near.node).send(near.link, Header::new(0, 0), &[]).unwrap();
            assert_eq!(net.receive(far, 1).len(), 1);
            net.pass(10 * MILLISECOND);
        }
        net.expect_rest(&a);
        HEAP.get()
    };
    // The first half grows what the links of a worker share.
    let (warm, after) = (heap_after_use(&links[..LINKS]), heap_after_use(&links[LINKS..]));
    assert!(after - warm < 16 * LINKS as isize, "{} bytes for {LINKS} links", after - warm);
}
