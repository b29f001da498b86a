//! Memory windows, and what RC lets a peer read.

use uct_api::conformance::{Rig as Links, Subject, TestWindow};
use uct_api::{Reach, Rights};
use uct_ib::Device;
use uct_ib::verbs::*;
use uct_ib_rc::IbRc;

use super::rig::{Rig, open, turn};
use crate::reach;

#[test]
#[ignore = "needs an RDMA device with memory windows"]
fn a_window_opens_a_private_region_until_it_is_unbound_or_dropped() {
    let (_turn, mut rig, bytes) = (turn(), Rig::new(), vec![7_u8; 4096]);
    // SAFETY: the region has no remote rights.
    let registered = unsafe { rig.card.register(Span::of(&bytes).unwrap(), Access::LOCAL_WRITE) };
    let (region, keys) = registered.unwrap();
    let span = Span::of(&bytes[100..200]).unwrap();
    let mut window = rig.card.create_mw().unwrap();
    let read = |rig: &mut Rig, key, offset: usize| {
        let [mut qp, _peer] = rig.connected_pair();
        let from = RemotePlace { address: (span.start() + offset) as u64, key };
        rig.run(&mut qp, Operation::Read(from), &[rig.segment(0, 100)])
    };
    assert_eq!(read(&mut rig, keys.remote, 0), Status::REMOTE_ACCESS);

    // SAFETY: the bytes and the region outlive the window, which is unbound only while it is bound.
    let (first, second) = unsafe {
        let first = rig.card.bind(&mut window, &region, span).unwrap();
        assert_eq!((read(&mut rig, first, 0), rig.get(0, 100)), (Status::SUCCESS, vec![7; 100]));
        rig.card.unbind(&mut window, &region).unwrap();
        assert_eq!(read(&mut rig, first, 0), Status::REMOTE_ACCESS);
        (first, rig.card.bind(&mut window, &region, span).unwrap())
    };
    assert_eq!(read(&mut rig, first, 0), Status::REMOTE_ACCESS);
    assert_eq!(read(&mut rig, second, 0), Status::SUCCESS);

    let beyond = read(&mut rig, second, 1);
    println!("a read beyond the window gives {beyond:?}");
    assert!(beyond == Status::REMOTE_ACCESS || rig.card.port().max_window == 0);
    drop(window);
    assert_eq!(read(&mut rig, second, 0), Status::REMOTE_ACCESS);
}

#[test]
#[ignore = "needs an RDMA device"]
fn rc_opens_an_rkey_or_a_window_and_nothing_else() {
    let (_turn, subject) = (turn(), Subject::new(IbRc::new(Device::new(open()).unwrap())));
    let (mut links, a, b) = Links::pair(&subject);
    reach::an_rkey_opens_no_other_byte(&mut links, [a, b]);
    reach::the_rkey_dies_with_its_exposure(&mut links, [a, b]);

    let window = TestWindow::new(&subject, reach::LEN, Rights::Read).unwrap();
    let (near, _) = links.link(a, b);
    let Reach::Device { start, .. } = links.transport(a).reach(near.link, &window.key()) else {
        panic!("the device does not reach the window");
    };
    reach::assert_exact(&mut links, [a, b], start, &window.read(0, reach::LEN));
}
