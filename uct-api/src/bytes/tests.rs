use super::*;

#[test]
fn every_short_length_is_copied_exactly() {
    let source: Vec<u8> = (1..=100).collect();
    for len in 0..source.len() {
        let mut target = [0; 101];
        assert_eq!(Payload::from(&source[..len]).copy_to_slice(&mut target[1..]), len);
        assert_eq!(target[1..=len], source[..len]);
        assert!(target[0] == 0 && target[len + 1..].iter().all(|&byte| byte == 0));
    }
}

#[test]
fn a_copy_stops_at_the_end_of_its_target() {
    let mut target = [0; 3];
    assert_eq!(Payload::from(&b"hello"[..]).copy_to_slice(&mut target), 3);
    assert_eq!(&target, b"hel");
}

#[test]
fn taking_more_than_is_there_leaves_the_payload_alone() {
    let mut payload = Payload::from(&b"hello"[..]);
    assert_eq!(payload.take_word(), None);
    assert_eq!(payload.take(), Some(*b"he"));
    assert_eq!(payload.to_vec(), b"llo");
}

#[test]
fn a_slot_appends_only_what_was_put() {
    let mut target = vec![9];
    assert_eq!(Slot::append(&mut target, 64, |slot| slot.put_word(1)), 8);
    assert_eq!(target, [9, 1, 0, 0, 0, 0, 0, 0, 0]);
}

#[test]
#[should_panic(expected = "overflows its slot")]
fn a_slot_cannot_be_overfilled() {
    Slot::append(&mut Vec::new(), 7, |slot| slot.put_word(1));
}

#[test]
fn shared_bytes_stop_at_the_end_of_their_target() {
    let (source, mut target) = (*b"hello", [0; 3]);
    // SAFETY: the array outlives the view.
    let bytes = unsafe { SharedBytes::from_raw(source.as_ptr(), source.len()) };
    assert_eq!((bytes.copy_to_slice(&mut target), &target), (3, b"hel"));
    assert_eq!({ bytes }.take_up_to(2).to_vec(), b"he");
    assert_eq!({ bytes }.take_up_to(9).to_vec(), b"hello");
    let overfill = || Slot::append(&mut Vec::new(), 4, |slot| slot.put_shared(bytes));
    assert!(std::panic::catch_unwind(overfill).is_err());
}

#[test]
fn long_copies_are_exact_at_every_alignment_with_each_kind_of_store() {
    let source: Vec<u8> = (0..5000).map(|index| (index % 251 + 1) as u8).collect();
    for (start, len) in (0..64).flat_map(|start| [65, 1024, 2048, 4099].map(|len| (start, len))) {
        for choose_stores in [
            (|_| ()) as fn(&mut Slot<'_>),
            |slot| slot.bypass_cache(),
            |slot| _ = slot.overwrite_lines(),
        ] {
            let (bytes, mut target) = (&source[start * 7..][..len], vec![0; 5000]);
            // SAFETY: the target has room, and is left alone meanwhile.
            let mut slot = unsafe { Slot::from_raw(target.as_mut_ptr().add(start), len) };
            choose_stores(&mut slot);
            slot.put(bytes);
            assert_eq!(&target[start..][..len], bytes);
            assert_eq!(target.iter().filter(|&&byte| byte != 0).count(), len);
        }
    }
}

#[test]
fn bytes_for_reading_are_appended_exactly_behind_any_padding() {
    let source: Vec<u8> = (0..13_000).map(|index| (index % 251 + 1) as u8).collect();
    for padding in 0..64 {
        for len in [0, 1025, 2048, 8195, 12 << 10, 12_900] {
            let (bytes, mut target) = (&source[padding..][..len], vec![0; padding]);
            Payload::from(bytes).append_for_reading(&mut target);
            assert_eq!(target, [&vec![0; padding], bytes].concat());
        }
    }
}

#[test]
fn the_last_word_is_taken_only_if_it_is_whole() {
    let mut payload = Payload::from(&b"abc\x01\x02\0\0\0\0\0\0"[..]);
    assert_eq!(payload.take_last_word(), Some(0x201));
    assert_eq!(payload.take_last_word(), None);
    assert_eq!(payload.to_vec(), b"abc");
}
