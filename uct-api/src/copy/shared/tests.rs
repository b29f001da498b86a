use super::*;

type Copier = unsafe fn(*const u8, *mut u8, usize);

fn check(copy: Copier, lengths: impl Iterator<Item = usize>) {
    let source: Vec<u8> = (0..5000).map(|index| (index % 251 + 1) as u8).collect();
    for len in lengths {
        for start in 0..64 {
            let bytes = &source[start * 7..][..len];
            let mut target = vec![0; len + 400];
            // SAFETY: both sides hold `len` bytes.
            unsafe { copy(bytes.as_ptr(), target.as_mut_ptr().add(start), len) };
            assert_eq!(&target[start..][..len], bytes, "{len} bytes at {start}");
            assert_eq!(target.iter().filter(|&&byte| byte != 0).count(), len);
        }
    }
}

#[test]
fn every_way_copies_exactly_at_every_alignment() {
    for copy in [load, load_past_cache, store, portable::load_past_cache, portable::store] {
        check(copy, (0..=130).chain([1023, 1024, 2048, 4099]));
    }
}

/// Only some processors choose it.
#[cfg(target_arch = "x86_64")]
#[test]
fn the_vector_loop_copies_exactly() {
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the caller's promise, and it has checked for AVX.
        unsafe { x86_64::by_blocks::<{ x86_64::BLOCK }>(from, to, len, x86_64::store_blocks) }
    }
    if is_x86_feature_detected!("avx") {
        check(copy, [320, 2048, 4099].into_iter());
    }
}
