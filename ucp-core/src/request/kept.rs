//! Operations that a protocol waits for: a fetch ahead of its receive, a receive that the program has dropped
//! before taking its result, or a member of a group.

use std::ptr::NonNull;

use uct_api::Error;

use super::{Direction, Envelope, Handle, Notice, Op, Requests, Watcher};
use crate::{Id, ProtocolId};

/// Who hears of such an operation's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keeper {
    /// Its [`on_kept`](crate::Protocol::on_kept) is called.
    pub protocol: ProtocolId,
    /// What that knows the operation by.
    pub key: Id,
}

/// How such an operation has ended.
#[derive(Debug)]
pub struct Kept {
    /// Whose it is.
    pub keeper: Keeper,
    /// The bytes of a receive, also if they are not all.
    pub bytes: Vec<u8>,
    /// The result.
    pub result: Result<(), Error>,
}

/// The owner of a receive's buffer.
pub(super) enum Owner {
    /// The buffer is this vector's spare capacity.
    Library(Vec<u8>),
    Program(Box<dyn Send>),
}

impl Requests {
    /// Starts a receive that appends `len` bytes to `bytes`.
    ///
    /// # Safety
    /// The op must be used as [`start`](Self::start) demands.
    pub(crate) unsafe fn start_fetch(
        &mut self,
        keeper: Keeper,
        mut bytes: Vec<u8>,
        len: usize,
    ) -> Op {
        let room = NonNull::from(&mut bytes.spare_capacity_mut()[..len]).cast();
        // SAFETY: the watcher keeps the vector, whose heap does not move with it, until the op ends.
        let (handle, op) =
            unsafe { self.start(Direction::In, NonNull::<[u8]>::slice_from_raw_parts(room, len)) };
        self.disown(handle, Watcher::Keeper(keeper, Some(Box::new(Owner::Library(bytes)))));
        op
    }

    /// What a receive has [matched](Op::set_match), whether or not it is over.
    pub fn matched(&mut self, handle: &Handle) -> Option<(ProtocolId, u64, Envelope)> {
        let op = Op(handle.0);
        Some((op.body().matched_by?, op.sequence(), op.body().outputs.envelope))
    }

    /// A copy of what a receive has written.
    ///
    /// # Errors
    /// If the bytes cannot be had, or there is no memory for them.
    ///
    /// # Safety
    /// The operation must be over, and its buffer still valid.
    pub unsafe fn copy_filled(&mut self, handle: &Handle) -> Result<Vec<u8>, Error> {
        Op(handle.0).copy_filled()
    }

    /// Gives up a handle to a keeper, which hears only of the result.
    pub fn hand_to(&mut self, handle: Handle, keeper: Keeper) {
        self.disown(handle, Watcher::Keeper(keeper, None));
    }

    /// Gives up the handle of a receive to a keeper, which gets a copy of the bytes.
    ///
    /// # Safety
    /// The receive's buffer must be valid for as long as `owner` lives.
    pub unsafe fn hand_bytes_to(&mut self, handle: Handle, keeper: Keeper, owner: Box<dyn Send>) {
        self.disown(handle, Watcher::Keeper(keeper, Some(Box::new(Owner::Program(owner)))));
    }

    /// The operation is over.
    pub(super) fn tell_keeper(&mut self, handle: &Handle, keeper: Keeper, owner: Option<Owner>) {
        let mut result = handle.result().unwrap_or(Ok(()));
        let bytes = match owner {
            Some(Owner::Library(mut bytes)) => {
                // SAFETY: the receive has written that many bytes of the spare capacity.
                unsafe { bytes.set_len(bytes.len() + handle.outputs().filled) };
                bytes
            }
            Some(Owner::Program(owner)) => {
                // SAFETY: the owner keeps the buffer, as `hand_bytes_to` demands.
                let copy = unsafe { self.copy_filled(handle) };
                self.notices().push_back(Notice::Drop(owner));
                copy.inspect_err(|&error| result = Err(error)).unwrap_or_default()
            }
            None => Vec::new(),
        };
        self.kept.push_back(Kept { keeper, bytes, result });
    }

    #[inline(always)]
    pub(crate) fn has_kept(&self) -> bool {
        !self.kept.is_empty()
    }

    #[inline]
    pub(crate) fn next_kept(&mut self) -> Option<Kept> {
        self.kept.pop_front()
    }
}
