//! A window for tests, from whichever source its domain has.

use std::ptr::NonNull;

use super::Subject;
use crate::{Allocation, Registration, Rights, SharedBytes};

/// Zeroed memory that a subject's domain exports.
#[derive(Debug)]
pub struct TestWindow {
    registration: Option<Box<dyn Registration>>,
    memory: NonNull<[u8]>,
    /// Empty if the domain has allocated the memory. Words, so that atomics are aligned.
    own: Vec<u64>,
}

impl TestWindow {
    /// A window of `len` bytes, a multiple of 8, unless the subject has no domain.
    pub fn new(subject: &Subject, len: usize, rights: Rights) -> Option<Self> {
        assert!(len > 0 && len.is_multiple_of(8));
        let (domain, mut own) = (subject.component.domain()?, Vec::new());
        let allocated = domain.allocate(Allocation::new(len, rights)).expect("allocating");
        let registration = allocated.or_else(|| {
            own = vec![0; len / 8];
            let memory = NonNull::slice_from_raw_parts(NonNull::new(own.as_mut_ptr().cast())?, len);
            // SAFETY: the registration is dropped before the vector, which is never borrowed.
            unsafe { domain.register(memory, rights) }.expect("registering")
        });
        let memory = registration.as_ref().expect("a domain allocates or registers").memory();
        assert_eq!(memory.len(), len);
        Some(Self { registration, memory, own })
    }

    /// Its packed rkey.
    pub fn key(&self) -> Vec<u8> {
        self.registration.as_ref().expect("it is still registered").key()
    }

    /// Deregisters memory that the domain did not allocate. The memory stays readable.
    pub fn unregister(&mut self) {
        assert!(!self.own.is_empty(), "the memory is the domain's");
        self.registration = None;
    }

    /// A copy of `len` bytes from `offset` on.
    pub fn read(&self, offset: usize, len: usize) -> Vec<u8> {
        assert!(offset.checked_add(len).is_some_and(|end| end <= self.memory.len()));
        // SAFETY: the bytes are initialised, and are the registration's or our own.
        unsafe { SharedBytes::from_raw(self.memory.cast::<u8>().as_ptr().add(offset), len) }
            .to_vec()
    }
}
