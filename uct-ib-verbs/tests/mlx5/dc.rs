//! DCTs and DCIs.

use uct_api::{DeviceAtomic, ErrorKind};
use uct_ib::verbs::*;

use crate::harness::{RETRIES, location, request, with_stand_in};

const KEY: DcKey = DcKey(0x1122_3344_5566_7788);
const PLACE: RemotePlace = RemotePlace { address: 0x9000, key: RemoteKey(12) };
const WORD: Segment = Segment { address: 0x1000, len: 8, key: LocalKey(11) };

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn a_target_has_a_key_and_a_shared_queue_and_gets_its_number_last() {
    with_stand_in(|device| {
        let (card, cq) = device.open();
        let srq = card.create_srq(&cq, 100).unwrap();
        let mut target = card.create_qp(&cq, QpSpec::Dct { srq: &srq, key: KEY }).unwrap();
        card.modify(&mut target, Transition::Init).unwrap();
        assert_eq!(card.qp_number(&target), QpNumber(0));
        card.modify(&mut target, Transition::ReadyToReceive(None)).unwrap();
        assert_eq!(card.qp_number(&target), QpNumber(0xdc7));
        device.expect(&[
            "create_srq pd=1 entries=100x1",
            "create DCT key=0x1122334455667788 mask=PD pd=0 sends=0x0 receives=0x0 inline=0 srq=1",
            "modify_qp INIT ACCESS_FLAGS=WRITE|READ|ATOMIC PKEY_INDEX=1 PORT=2",
            "modify_qp RTR AV=( port=2 lid=17 sl=3 gid=fe80::a from=0 hops=255 class=96 ) \
             PATH_MTU=4096 MIN_RNR_TIMER=8",
        ]);

        for to in
            [Transition::ReadyToSend(Psn(0), Some(RETRIES)), Transition::Error, Transition::Reset]
        {
            card.modify(&mut target, to).unwrap_err();
        }
        // SAFETY: it names no memory.
        let sent = unsafe {
            card.post_send(&mut target, &[request(1, Operation::Send, Target::Connected, &[])])
        };
        assert_eq!(sent.unwrap_err().kind(), ErrorKind::InvalidInput);
        device.expect(&[]);
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn a_dci_starts_and_recovers_by_the_same_steps() {
    with_stand_in(|device| {
        use Transition::{Error, Init, ReadyToReceive, ReadyToSend, Reset};
        let (card, cq) = device.open();
        let mut dci = card.create_qp(&cq, QpSpec::Dci { sends: 64 }).unwrap();
        device.expect(&["create DCI mask=PD|SEND_OPS_FLAGS \
             operations=SEND|WRITE|READ|CMP_AND_SWP|FETCH_AND_ADD \
             pd=1 sends=64x2 receives=0x0 inline=128 srq=0"]);
        assert_eq!(card.max_inline(&dci), 156);
        for _ in 0..2 {
            for to in [Init, ReadyToReceive(None), ReadyToSend(Psn(5), Some(RETRIES)), Error, Reset]
            {
                card.modify(&mut dci, to).unwrap();
            }
            device.expect(&[
                "modify_qp INIT PKEY_INDEX=1 PORT=2",
                "modify_qp RTR AV=( port=2 lid=17 sl=3 ) PATH_MTU=4096",
                "modify_qp RTS SQ_PSN=5 TIMEOUT=18 RETRY_CNT=6 RNR_RETRY=7 MAX_QP_RD_ATOMIC=4",
                "modify_qp ERR",
                "modify_qp RESET",
            ]);
        }
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn every_request_has_its_own_dc_address() {
    with_stand_in(|device| {
        let (card, cq) = device.open();
        let mut qp = card.create_qp(&cq, QpSpec::Dci { sends: 64 }).unwrap();
        let [near, far] = [5, 6].map(|lid| card.create_ah(location("fe80::1", lid)).unwrap());
        let (a, b) =
            (Target::Dc(&near, QpNumber(70), KEY), Target::Dc(&far, QpNumber(80), DcKey(9)));
        let words = ["head", "body"].map(|word| Segment {
            address: word.as_ptr().expose_provenance() as u64,
            len: 4,
            key: LocalKey(0),
        });
        let swap = Operation::Atomic(PLACE, DeviceAtomic::CompareSwap { expected: 1, new: 2 });
        let requests = [
            SendRequest { inline: true, signalled: true, ..request(1, Operation::Send, a, &words) },
            request(2, Operation::Send, a, &[WORD, Segment { address: 0x2000, ..WORD }]),
            SendRequest { inline: true, ..request(3, Operation::Write(PLACE), b, &words[..1]) },
            SendRequest {
                fenced: true,
                inline: true,
                ..request(4, Operation::Read(PLACE), b, &[WORD])
            },
            request(5, Operation::Atomic(PLACE, DeviceAtomic::FetchAdd(3)), b, &[WORD]),
            request(6, swap, b, &[WORD]),
            request(7, Operation::Write(RemotePlace::default()), b, &[]),
        ];
        device.calls();
        // SAFETY: the stand-in reads only the inline segments.
        unsafe { card.post_send(&mut qp, &requests) }.unwrap();
        device.expect(&[
            "start",
            "send id=1 flags=SIGNALED lid=5 dct=70 dc_key=0x1122334455667788 'head' 'body'",
            "send id=2 lid=5 dct=70 dc_key=0x1122334455667788 [0x1000+8 key=11] [0x2000+8 key=11]",
            "write id=3 at=0x9000 rkey=12 lid=6 dct=80 dc_key=0x9 'head'",
            "read id=4 flags=FENCE at=0x9000 rkey=12 lid=6 dct=80 dc_key=0x9 [0x1000+8 key=11]",
            "fetch_add id=5 at=0x9000 rkey=12 add=3 lid=6 dct=80 dc_key=0x9 [0x1000+8 key=11]",
            "cmp_swp id=6 at=0x9000 rkey=12 compare=1 swap=2 lid=6 dct=80 dc_key=0x9 [0x1000+8 key=11]",
            "write id=7 at=0 rkey=0 lid=6 dct=80 dc_key=0x9",
            "complete",
        ]);

        device.set("wr_complete", libc::ENOMEM);
        // SAFETY: as above.
        let full = unsafe { card.post_send(&mut qp, &requests[6..]) };
        assert_eq!(full.unwrap_err().raw_os_error(), Some(libc::ENOMEM));
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn a_request_that_the_dci_cannot_take_aborts_its_batch() {
    with_stand_in(|device| {
        device.set("no atomics", 1);
        let (card, cq) = device.open();
        let mut qp = card.create_qp(&cq, QpSpec::Dci { sends: 64 }).unwrap();
        assert!(device.calls()[0].contains(" operations=SEND|WRITE|READ pd"));
        let ah = card.create_ah(location("fe80::1", 5)).unwrap();
        let to = Target::Dc(&ah, QpNumber(70), DcKey(9));
        let misfits = [
            request(2, Operation::Send, Target::Connected, &[]),
            request(2, Operation::Send, to, &[WORD; 3]),
            request(2, Operation::Atomic(PLACE, DeviceAtomic::FetchAdd(1)), to, &[WORD]),
        ];
        device.calls();
        for misfit in misfits {
            // SAFETY: the stand-in reads none of these segments.
            let result =
                unsafe { card.post_send(&mut qp, &[request(1, Operation::Send, to, &[]), misfit]) };
            assert_eq!(result.unwrap_err().kind(), ErrorKind::InvalidInput);
            device.expect(&["start", "send id=1 lid=5 dct=70 dc_key=0x9", "abort"]);
        }
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn dc_is_found_by_trying_and_libmlx5_is_loaded_only_for_its_make() {
    with_stand_in(|device| {
        let is_loaded =
            || std::fs::read_to_string("/proc/self/maps").unwrap().contains("/libmlx5.so");
        let refusal_with = |setting, value| {
            device.set(setting, value);
            let (card, cq) = device.open();
            device.set(setting, 0);
            let result = card.create_qp(&cq, QpSpec::Dci { sends: 1 });
            assert_eq!(card.port().has_dc, result.is_ok());
            result.err().map(|error| (error.kind(), error.to_string().contains("no DC")))
        };
        let no_dc = Some((ErrorKind::Unsupported, true));
        assert_eq!(refusal_with("other vendor", 1), no_dc);
        assert!(!is_loaded());
        assert_eq!(refusal_with("mlx4", 1), no_dc);
        assert!(is_loaded());
        assert_eq!(refusal_with("mlx5dv_create_qp", libc::EOPNOTSUPP), no_dc);
        assert_eq!(refusal_with("ibv_modify_qp", libc::EINVAL), no_dc);
        assert_eq!(refusal_with("mlx5dv_create_qp", libc::ENOMEM), None);
    });
}
