//! What a peer can read with a key that it was given, on any device.

use uct_api::conformance::{End, Node, Rig, pattern};
use uct_api::{ErrorKind, RemoteAddress, Rkey};

/// It is not a whole number of pages or cache lines.
pub(crate) const LEN: usize = 100_008;

/// A loan's first byte, with its bare rkey.
pub(crate) fn place_of(loan: Rkey) -> RemoteAddress {
    RemoteAddress { address: loan.address, key: loan.key.get() >> 32 }
}

/// Reads with a plain RDMA READ. `None` is a denial, which fails the link.
#[track_caller]
pub(crate) fn read(rig: &mut Rig, end: End, from: RemoteAddress, len: usize) -> Option<Vec<u8>> {
    let token = rig.get(end, from, len).expect("the transport has gets");
    match rig.completion(end, token) {
        Ok(()) => Some(rig.buffer(end, token).to_vec()),
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Access);
            None
        }
    }
}

/// Checks that `bytes` can be read at `start`, and no byte before or after them.
#[track_caller]
pub(crate) fn assert_exact(
    rig: &mut Rig,
    [reader, owner]: [Node; 2],
    start: RemoteAddress,
    bytes: &[u8],
) {
    let len = bytes.len();
    let mut read_at = |offset: isize, len| {
        let (end, _) = rig.link(reader, owner);
        let address = start.address.wrapping_add_signed(offset as i64);
        read(rig, end, RemoteAddress { address, ..start }, len)
    };
    assert!(read_at(0, len).as_deref() == Some(bytes), "the bytes themselves cannot be read");
    for (offset, len) in [(-1, 1), (-1, 2), (len as isize, 1), (0, len + 1)] {
        assert!(read_at(offset, len).is_none(), "{len} bytes at {offset} were read");
    }
}

pub(crate) fn a_loan_opens_no_other_byte(rig: &mut Rig, [reader, lender]: [Node; 2]) {
    let (bytes, (near, _)) = (pattern(1, LEN + 3), rig.link(lender, reader));
    let loan = rig.expose(near, &bytes).unwrap();
    assert_exact(rig, [reader, lender], place_of(loan), &bytes);
}

pub(crate) fn the_rkey_dies_with_the_loan(rig: &mut Rig, [reader, lender]: [Node; 2]) {
    for ending in ["release", "revoke", "try_revoke", "abort"] {
        let ((near, far), (other, _)) = (rig.link(lender, reader), rig.link(reader, lender));
        let loan = rig.expose(near, &pattern(2, LEN)).unwrap();
        assert_eq!(read(rig, far, place_of(loan), 8), Some(pattern(2, LEN)[..8].to_vec()));
        let transport = rig.transport(lender);
        match ending {
            "release" => transport.release(near.link, loan),
            "revoke" => transport.revoke(near.link, loan),
            "try_revoke" => assert!(transport.try_revoke(near.link, loan)),
            _ => rig.abort(near),
        }
        // The call itself has done it, and not a later poll.
        rig.freeze(lender);
        assert_eq!(read(rig, other, place_of(loan), 8), None, "after {ending}");
        if ending != "abort" {
            assert_eq!(read(rig, far, place_of(loan), 8), None, "after {ending}");
        }
        rig.thaw(lender);
    }
}
