//! Memory windows.

use uct_ib::verbs::*;

use crate::harness::with_stand_in;

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn a_window_is_bound_on_a_queue_pair_of_its_own_which_is_replaced_after_a_failure() {
    with_stand_in(|device| {
        assert_eq!(device.open().0.port().max_window, 0);
        device.set("windows", 1);
        let (card, mut cq) = device.open();
        assert_eq!(card.port().max_window, (1 << 31) - 1);
        let (whole, part) = (Span::new(0x1000, 4096).unwrap(), Span::new(0x1003, 5).unwrap());
        // SAFETY: the stand-in touches no memory, and the region outlives the window.
        unsafe {
            let (region, _) = card.register(whole, Access::LOCAL_WRITE).unwrap();
            let mut window = card.create_mw().unwrap();
            assert_eq!(card.bind(&mut window, &region, part), Ok(RemoteKey(0x701)));
            card.unbind(&mut window, &region).unwrap();
            device.expect(&[
                "reg_mr pd=0 0x1000+4096 access=LOCAL_WRITE|MW_BIND",
                "alloc_mw pd=0 type=1",
                "create_cq entries=1",
                "create_qp RC pd=0 sends=2x1 receives=0x0 inline=0 srq=0",
                "modify_qp INIT PKEY_INDEX=1 PORT=2",
                "modify_qp RTR AV=( port=2 lid=17 sl=3 ) PATH_MTU=4096 DEST_QPN=256 RQ_PSN=0 \
                 MAX_DEST_RD_ATOMIC=8 MIN_RNR_TIMER=8",
                "modify_qp RTS SQ_PSN=0 TIMEOUT=14 RETRY_CNT=0 RNR_RETRY=0 MAX_QP_RD_ATOMIC=0",
                "bind_mw lkey=11 0x1003+5 access=REMOTE_READ flags=SIGNALED",
                "poll_cq",
                "bind_mw lkey=11 0x1000+0 flags=SIGNALED",
                "poll_cq",
            ]);

            device.set("bind status", Status::BIND.0 as i32);
            assert_eq!(card.bind(&mut window, &region, part).map(drop), Status::BIND.result());
            assert_eq!(device.calls()[2..], ["destroy_qp", "destroy_cq"]);
            device.set("bind status", 0);
            let mut window = card.create_mw().unwrap();
            card.bind(&mut window, &region, part).unwrap();
            assert_eq!(card.take_events(&mut cq), Health::Up);

            // A window that cannot be freed may still be open, so the QPs must go.
            device.set("dealloc_mw", libc::EIO);
            drop(window);
            assert!(matches!(card.take_events(&mut cq), Health::Fatal(_)));
        }
    });
}
