//! Receives whose bytes a protocol keeps: those that fetch a message ahead of its receive, and those
//! that the program has dropped before taking their result.

use std::ptr::NonNull;

use uct_api::{Error, ErrorKind};

use super::{Envelope, Handle, Notice, Op, Place, Requests, Watcher, Work};
use crate::Id;

const NO_MEMORY: Error =
    Error::new(ErrorKind::Limit, "there was no memory to keep the message of a dropped receive");

/// Who gets the bytes, and what it knows them by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keeper {
    /// The tag protocol.
    Tagged(Id),
    /// The protocol of active messages.
    Active(Id),
}

/// What such a receive has brought.
#[derive(Debug)]
pub struct Kept {
    /// Whose it is.
    pub keeper: Keeper,
    /// The bytes, also if they are not all.
    pub bytes: Vec<u8>,
    /// How the receive has ended.
    pub result: Result<(), Error>,
}

/// A keeper, and the owner of the receive's buffer.
pub struct Keeping(Keeper, Owner);

enum Owner {
    /// The buffer is this vector's spare capacity.
    Library(Vec<u8>),
    Program(Box<dyn Send>),
}

impl std::fmt::Debug for Keeping {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Keeping").field(&self.0).finish_non_exhaustive()
    }
}

impl Requests {
    /// Starts a receive that appends `len` bytes to `bytes`, for [`next_kept`](Self::next_kept).
    ///
    /// # Panics
    /// If the vector has no room for them.
    ///
    /// # Safety
    /// The op must be used as [`start`](Self::start) demands.
    pub unsafe fn fetch(&mut self, keeper: Keeper, mut bytes: Vec<u8>, len: usize) -> Op {
        let room = NonNull::from(&mut bytes.spare_capacity_mut()[..len]).cast();
        // SAFETY: the watcher keeps the vector, whose heap does not move with it, until the op ends.
        let (handle, op) =
            unsafe { self.start(Work::Receive, NonNull::slice_from_raw_parts(room, len), None) };
        let keeping = Keeping(keeper, Owner::Library(bytes));
        drop(self.disown(handle, Watcher::Keeper(Box::new(keeping))));
        op
    }

    /// What a receive or a read has matched, whether or not it is over: its work, its
    /// [sequence](Op::sequence) and the envelope. `None` if it has matched nothing.
    pub fn matched(&mut self, handle: &Handle) -> Option<(Work, u64, Envelope)> {
        let op = Op(handle.0);
        let body = op.body();
        let is_under_way = matches!(body.place, Place::Assembling(_) | Place::Receiving(..));
        let has_matched = match (body.work, handle.result()) {
            (Work::Receive | Work::Read, Some(Ok(()))) => true,
            (Work::Receive, Some(Err(error))) => is_under_way || error.message_len().is_some(),
            (Work::Receive, None) => is_under_way,
            _ => false,
        };
        has_matched.then_some((body.work, body.sequence, body.envelope))
    }

    /// A copy of what a receive or a read has written.
    ///
    /// # Safety
    /// The operation must be over, and its buffer still valid.
    pub unsafe fn copy_filled(&mut self, handle: &Handle) -> Result<Vec<u8>, Error> {
        let (op, mut bytes) = (Op(handle.0), Vec::new());
        bytes.try_reserve_exact(op.filled().len()).map_err(|_| NO_MEMORY)?;
        bytes.extend_from_slice(op.filled());
        Ok(bytes)
    }

    /// Gives up the handle of a receive, whose bytes go to [`next_kept`](Self::next_kept) once it is over.
    /// Returns what is no longer needed, to be dropped outside the engine.
    ///
    /// # Safety
    /// The receive's buffer must be valid for as long as `owner` lives.
    #[must_use]
    pub unsafe fn keep(
        &mut self,
        handle: Handle,
        keeper: Keeper,
        owner: Box<dyn Send>,
    ) -> Option<Watcher> {
        let keeping = Keeping(keeper, Owner::Program(owner));
        if !handle.is_complete() {
            return self.disown(handle, Watcher::Keeper(Box::new(keeping)));
        }
        self.hand_to_keeper(handle, keeping);
        None
    }

    /// The operation is over.
    pub(super) fn hand_to_keeper(&mut self, handle: Handle, Keeping(keeper, owner): Keeping) {
        let mut result = handle.result().unwrap_or(Ok(()));
        let bytes = match owner {
            Owner::Library(mut bytes) => {
                // SAFETY: the receive has written that many bytes of the spare capacity.
                unsafe { bytes.set_len(bytes.len() + handle.filled()) };
                bytes
            }
            Owner::Program(owner) => {
                // SAFETY: the owner keeps the buffer, as `keep` demands.
                let copy = unsafe { self.copy_filled(&handle) };
                self.notices().push_back(Notice::Drop(owner));
                copy.inspect_err(|&error| result = Err(error)).unwrap_or_default()
            }
        };
        self.kept.push_back(Kept { keeper, bytes, result });
        self.release(handle);
    }

    /// The bytes of the receive for a keeper that ended first.
    #[inline]
    pub fn next_kept(&mut self) -> Option<Kept> {
        self.kept.pop_front()
    }
}
