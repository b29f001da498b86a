//! Buffers that are made of other buffers: an [`Iov`], or a tuple.

use std::ptr::NonNull;

use ucp_core::Iov;
use uct_api::{Error, Sgl};

use super::{NO_BYTES, RecvBuffer, SendBuffer};

/// Tells a member how many of the bytes that are `left` it has got. The first error stands.
///
/// # Safety
/// So many bytes of its room and of the later members' must be initialised.
unsafe fn hand_out<B: RecvBuffer>(
    member: &mut B,
    left: &mut usize,
    result: &mut Result<(), Error>,
) {
    let mut list = Sgl::default();
    let room = if B::HAS_FLAT_ROOM {
        Ok(member.room().len())
    } else {
        member.scatter(&mut list).map(|()| list.len())
    };
    // If the room is not known, the later members get nothing.
    let len = room.map_or(0, |room| room.min(*left));
    *left = room.map_or(0, |_| *left - len);
    // SAFETY: the caller's promise.
    *result = result.and(room).and(unsafe { member.set_received(len) });
}

/// The entries' bytes, in order.
// SAFETY: each entry keeps its own, and stays where it is.
unsafe impl<B: SendBuffer> SendBuffer for Iov<B> {
    const IS_FLAT: bool = false;

    fn bytes(&self) -> NonNull<[u8]> {
        NO_BYTES
    }

    fn gather(&self, list: &mut Sgl) -> Result<(), Error> {
        self.entries().iter().try_for_each(|entry| entry.gather(list))
    }
}

/// The entries are filled in order, each as it would be alone.
// SAFETY: each entry keeps its own room, and stays where it is.
unsafe impl<B: RecvBuffer> RecvBuffer for Iov<B> {
    const HAS_FLAT_ROOM: bool = false;
    const OWNS_ROOM: bool = B::OWNS_ROOM;
    const ELEMENT: usize = B::ELEMENT;

    fn room(&mut self) -> NonNull<[u8]> {
        NO_BYTES
    }

    fn scatter(&mut self, list: &mut Sgl) -> Result<(), Error> {
        self.entries_mut().iter_mut().try_for_each(|entry| entry.scatter(list))
    }

    unsafe fn set_received(&mut self, mut len: usize) -> Result<(), Error> {
        let mut result = Ok(());
        for entry in self.entries_mut() {
            // SAFETY: the caller's promise.
            unsafe { hand_out(entry, &mut len, &mut result) };
        }
        result
    }
}

macro_rules! tuples {
    ($(($($member:ident $index:tt),*))*) => {$(
        /// As for an [`Iov`].
        // SAFETY: each member keeps its own bytes, and stays where it is.
        unsafe impl<$($member: SendBuffer),*> SendBuffer for ($($member,)*) {
            const IS_FLAT: bool = false;

            fn bytes(&self) -> NonNull<[u8]> {
                NO_BYTES
            }

            fn gather(&self, list: &mut Sgl) -> Result<(), Error> {
                $(self.$index.gather(list)?;)*
                Ok(())
            }
        }

        /// As for an [`Iov`].
        // SAFETY: each member keeps its own room, and stays where it is.
        unsafe impl<$($member: RecvBuffer),*> RecvBuffer for ($($member,)*) {
            const HAS_FLAT_ROOM: bool = false;
            const OWNS_ROOM: bool = $($member::OWNS_ROOM)&&*;
            const ELEMENT: usize = if $($member::ELEMENT == 1)&&* { 1 } else { usize::MAX };

            fn room(&mut self) -> NonNull<[u8]> {
                NO_BYTES
            }

            fn scatter(&mut self, list: &mut Sgl) -> Result<(), Error> {
                $(self.$index.scatter(list)?;)*
                Ok(())
            }

            unsafe fn set_received(&mut self, mut len: usize) -> Result<(), Error> {
                let mut result = Ok(());
                // SAFETY: the caller's promise.
                unsafe { $(hand_out(&mut self.$index, &mut len, &mut result);)* }
                result
            }
        }
    )*};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
