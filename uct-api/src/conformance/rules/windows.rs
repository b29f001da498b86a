//! Memory domains, and access to their windows.

use super::pattern;
use crate::CopyFailure;
use crate::conformance::{Rig, Subject, TestWindow};
use crate::{DeviceAtomic, ErrorKind, MAX_KEY, Reach, RemoteAddress, Rights};
use std::mem::MaybeUninit;

const LEN: usize = 3 << 20;

/// A window is accessed as its rkey says, with no help from its owner. Without a domain, accesses
/// are refused.
pub fn a_window_is_reached_by_its_key(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, _) = rig.link(a, b);
    let Some(window) = TestWindow::new(subject, LEN, Rights::ReadWrite) else {
        let nowhere = RemoteAddress { address: 0, key: 0 };
        assert!(matches!(rig.transport(a).reach(near.link, &[0; 16]), Reach::Messages));
        assert_eq!((rig.put(near, b"x", nowhere), rig.get(near, nowhere, 1)), (None, None));
        return assert_eq!(rig.atomic(near, nowhere, DeviceAtomic::FetchAdd(1)), None);
    };
    assert!(window.key().len() <= MAX_KEY && window.read(0, LEN) == vec![0; LEN]);
    rig.freeze(b);
    match rig.transport(a).reach(near.link, &window.key()) {
        Reach::Messages => panic!("a domain's own transport does not reach its window"),
        Reach::Mapped(mapped) => {
            assert!(mapped.is_valid() && mapped.memory().len() == LEN);
            // SAFETY: the mapping is writable and that long.
            unsafe { mapped.memory().cast::<u8>().add(LEN - 1).write_volatile(7) };
            assert_eq!(window.read(LEN - 1, 1), [7]);
            drop(window);
            assert!(!mapped.is_valid(), "a window is valid after its drop");
        }
        Reach::Attached(attached) => {
            let (places, bytes, mut got) =
                ([LEN as u64 - 3..LEN as u64, 1..6], pattern(1, 8), [MaybeUninit::new(0); 8]);
            assert_eq!(attached.write(&places, bytes[..].into()), Ok(()));
            assert_eq!([window.read(LEN - 3, 3), window.read(1, 5)].concat(), bytes);
            assert_eq!(attached.read(&places, got.as_mut_slice().into()), Ok(()));
            // SAFETY: they were initialised before.
            assert_eq!(got.map(|byte| unsafe { byte.assume_init() })[..], bytes);
            drop(window);
            assert_eq!(attached.write(&places, bytes[..].into()), Err(CopyFailure::Gone));
        }
        Reach::Device { start, atomics } => {
            let at =
                |offset: usize| RemoteAddress { address: start.address + offset as u64, ..start };
            for (offset, len) in [(0, 1), (3, 100), (4099, 8192), (7, 70_001), (0, LEN)] {
                let bytes = pattern(len as u64, len);
                let put = rig.put(near, &bytes, at(offset)).expect("puts are supported");
                rig.completion(near, put).expect("the put");
                assert!(window.read(offset, len) == bytes, "a put of {len} bytes is damaged");
                let get = rig.get(near, at(offset), len).expect("gets are supported");
                rig.completion(near, get).expect("the get");
                assert!(rig.buffer(near, get) == bytes, "a get of {len} bytes is damaged");
            }
            let word = u64::from_ne_bytes(window.read(8, 8).try_into().expect("it is a word"));
            let steps = [
                (DeviceAtomic::FetchAdd(u64::MAX), word),
                (DeviceAtomic::CompareSwap { expected: word, new: 1 }, word.wrapping_sub(1)),
                (
                    DeviceAtomic::CompareSwap { expected: word.wrapping_sub(1), new: 5 },
                    word.wrapping_sub(1),
                ),
                (DeviceAtomic::FetchAdd(0), 5),
            ];
            for (operation, old) in steps.into_iter().filter(|_| atomics) {
                let token = rig.atomic(near, at(8), operation).expect("atomics are supported");
                rig.completion(near, token).expect("the atomic");
                assert_eq!(rig.buffer(near, token), old.to_ne_bytes(), "{operation:?}");
            }
        }
    }
}

/// No put writes beyond a window's end, in a window that may only be read, or in one that was
/// dropped. Other links go on.
pub fn a_denied_put_changes_nothing(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (other, other_far) = rig.link(a, b);
    for (rights, offset, dropped) in
        [(Rights::ReadWrite, 4093, false), (Rights::Read, 0, false), (Rights::ReadWrite, 0, true)]
    {
        let Some(mut window) = TestWindow::new(subject, 4096, rights) else { return };
        let (near, _) = rig.link(a, b);
        match rig.transport(a).reach(near.link, &window.key()) {
            Reach::Device { mut start, .. } => {
                start.address += offset;
                if dropped {
                    window.unregister();
                }
                let put = rig.put(near, &[0xff; 4], start).expect("puts are supported");
                let denial = rig.completion(near, put).expect_err("the put is denied");
                assert_eq!(denial.kind(), ErrorKind::Access, "{denial}");
                assert!(window.read(0, 4096) == [0; 4096], "a denied put was written");
            }
            Reach::Attached(attached) => {
                if dropped {
                    window.unregister();
                }
                assert!(
                    attached
                        .write(std::slice::from_ref(&(offset..offset + 4)), [0xff; 4][..].into())
                        .is_err()
                );
                assert!(window.read(0, 4096) == [0; 4096], "a denied put was written");
            }
            // Whoever maps a window checks these, so they must be true.
            Reach::Mapped(mapped) => {
                assert_eq!((mapped.memory().len(), mapped.rights()), (4096, rights))
            }
            Reach::Messages => panic!("a domain's own transport does not reach its window"),
        }
        rig.drain(near);
        rig.exchange(other, other_far);
    }
}

/// A damaged rkey gives no access, or no more than the intact one.
pub fn damaged_keys_reach_no_more(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, far) = rig.link(a, b);
    let window = TestWindow::new(subject, 4096, Rights::Read);
    let key = window.as_ref().map_or_else(|| pattern(1, 32), TestWindow::key);
    for (at, bits) in (0..key.len()).flat_map(|at| [(at, 0x01), (at, 0xff)]) {
        let cut = rig.transport(a).reach(near.link, &key[..at]);
        assert!(matches!(cut, Reach::Messages), "{at} bytes of a key reach {cut:?}");
        let mut flipped = key.clone();
        flipped[at] ^= bits;
        if let Reach::Mapped(mapped) = rig.transport(a).reach(near.link, &flipped) {
            assert_eq!((mapped.memory().len(), mapped.rights()), (4096, Rights::Read));
        }
    }
    rig.exchange(near, far);
}
