//! What a peer can read with a key that it was given, on any device.

use uct_api::conformance::{End, Node, Rig, pattern};
use uct_api::{ErrorKind, RemoteAddress, Rkey};

/// It is not a whole number of pages or cache lines.
pub(crate) const LEN: usize = 100_008;

/// An rkey's first byte, with its bare rkey.
pub(crate) fn place_of(rkey: Rkey) -> RemoteAddress {
    RemoteAddress { address: rkey.address, key: rkey.key.get() >> 32 }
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

pub(crate) fn an_rkey_opens_no_other_byte(rig: &mut Rig, [reader, sender]: [Node; 2]) {
    let (bytes, (near, _)) = (pattern(1, LEN + 3), rig.link(sender, reader));
    let rkey = rig.expose(near, &bytes).unwrap();
    assert_exact(rig, [reader, sender], place_of(rkey), &bytes);
}

pub(crate) fn the_rkey_dies_with_its_exposure(rig: &mut Rig, [reader, sender]: [Node; 2]) {
    for ending in ["release", "revoke", "try_revoke", "abort"] {
        let ((near, far), (other, _)) = (rig.link(sender, reader), rig.link(reader, sender));
        let rkey = rig.expose(near, &pattern(2, LEN)).unwrap();
        assert_eq!(read(rig, far, place_of(rkey), 8), Some(pattern(2, LEN)[..8].to_vec()));
        let transport = rig.transport(sender);
        match ending {
            "release" => transport.release(near.link, rkey),
            "revoke" => transport.revoke(near.link, rkey),
            "try_revoke" => assert!(transport.try_revoke(near.link, rkey)),
            _ => rig.abort(near),
        }
        // The call itself has done it, and not a later poll.
        rig.freeze(sender);
        assert_eq!(read(rig, other, place_of(rkey), 8), None, "after {ending}");
        if ending != "abort" {
            assert_eq!(read(rig, far, place_of(rkey), 8), None, "after {ending}");
        }
        rig.thaw(sender);
    }
}
