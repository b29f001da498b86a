//! Buffers that report their drops.

use std::ptr::NonNull;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use ucx_facade::{RecvBuffer, SendBuffer};

use crate::common::pattern;

/// The threads on which buffers were dropped.
#[derive(Clone, Default)]
pub(crate) struct Drops(Arc<Mutex<Vec<ThreadId>>>);

impl Drops {
    /// A buffer that holds the pattern of `tag`.
    pub(crate) fn buffer(&self, tag: u64, len: usize) -> Watched {
        Watched { bytes: pattern(tag, len), drops: self.clone(), panics: false }
    }

    /// The same, with a drop that panics.
    pub(crate) fn bomb(&self, tag: u64, len: usize) -> Watched {
        Watched { bytes: pattern(tag, len), drops: self.clone(), panics: true }
    }

    /// How many drops there were. All must have been on this thread.
    #[track_caller]
    pub(crate) fn count(&self) -> usize {
        let threads = self.0.lock().unwrap().clone();
        assert!(
            threads.iter().all(|&id| id == thread::current().id()),
            "dropped on another thread"
        );
        threads.len()
    }
}

pub(crate) struct Watched {
    bytes: Vec<u8>,
    drops: Drops,
    panics: bool,
}

// SAFETY: the bytes are on the heap, and nothing but the drop changes them.
unsafe impl SendBuffer for Watched {
    fn bytes(&self) -> NonNull<[u8]> {
        NonNull::from(&self.bytes[..])
    }
}

// SAFETY: the bytes are on the heap, and only this value leads to them.
unsafe impl RecvBuffer for Watched {
    fn room(&mut self) -> NonNull<[u8]> {
        NonNull::from(&mut self.bytes[..])
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        // A send that went on after this would deliver zeros.
        self.bytes.fill(0);
        self.drops.0.lock().unwrap().push(thread::current().id());
        assert!(!self.panics, "this buffer panics on purpose");
    }
}
