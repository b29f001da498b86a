//! Buffers whose elements are not bytes.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use ucp_rma::Plain;
use ucp_rma::Windows;
use uct_api::{Error, ErrorKind, Registrations, Sgl};

use super::{RecvBuffer, SendBuffer, room_at};

const NOT_WHOLE: Error = Error::new(
    ErrorKind::InvalidInput,
    "the length of the message is no multiple of the size of the buffer's elements",
);

/// Makes a buffer of a `Vec<T>`, a `Box<[T]>`, an `Arc<[T]>` or a `&'static [T]` of any [`Plain`] type. Without it
/// those hold bytes, so that `vec![0; n]` needs no annotation. Arrays need no wrapper.
///
/// A message whose length is no multiple of the size of `T` fails its receive as
/// [`InvalidInput`](ErrorKind::InvalidInput). The buffer then holds the whole elements.
///
/// # Example
/// ```
/// # use ucp_worker::Typed;
/// # let mut config = ucp_worker::Config::default();
/// # config.transports.push(std::sync::Arc::new(uct_shm::Loopback::new()));
/// # let worker = ucp_worker::Context::new(config)?.worker()?;
/// # let endpoint = worker.connect(worker.address())?;
/// endpoint.send(1, ([7_u64], Typed(vec![0.5_f32, 1.5]))).wait()?;
///
/// let (_, ([key], Typed(values))) = worker.recv(1, ([0_u64], Typed(Vec::<f32>::with_capacity(64)))).wait()?;
/// assert_eq!((key, values), (7, vec![0.5, 1.5]));
/// # Ok::<(), ucp_worker::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Typed<C>(pub C);

impl<C: Deref> Deref for Typed<C> {
    type Target = C::Target;

    fn deref(&self) -> &C::Target {
        &self.0
    }
}

impl<C: DerefMut> DerefMut for Typed<C> {
    fn deref_mut(&mut self) -> &mut C::Target {
        &mut self.0
    }
}

pub(super) fn bytes_of<T: Plain>(elements: &[T]) -> NonNull<[u8]> {
    NonNull::slice_from_raw_parts(NonNull::from(elements).cast(), size_of_val(elements))
}

pub(super) fn room_of<T: Plain>(elements: &mut [T]) -> NonNull<[u8]> {
    room_at(elements.as_mut_ptr().cast(), size_of_val(elements))
}

pub(super) const fn element_size<T>() -> usize {
    const { assert!(size_of::<T>() > 0, "the elements of a buffer must have a size") };
    size_of::<T>()
}

pub(super) fn check_whole<T>(len: usize) -> Result<(), Error> {
    if len.is_multiple_of(element_size::<T>()) { Ok(()) } else { Err(NOT_WHOLE) }
}

macro_rules! send_buffers {
    ($($owner:ty),*) => {$(
        // SAFETY: the elements are static or on the heap, have no padding, and change only through their owner.
        unsafe impl<T: Plain> SendBuffer for Typed<$owner> {
            fn bytes(&self) -> NonNull<[u8]> {
                bytes_of(&self.0)
            }
        }
    )*};
}

send_buffers!(Vec<T>, Box<[T]>, Arc<[T]>, Arc<Vec<T>>, &'static [T]);

/// The room is the whole capacity. Afterwards the vector holds the message and nothing else.
// SAFETY: the capacity is on the heap, only the vector leads to it, and any bytes make an element.
unsafe impl<T: Plain> RecvBuffer for Typed<Vec<T>> {
    const ELEMENT: usize = element_size::<T>();

    fn room(&mut self) -> NonNull<[u8]> {
        room_at(self.0.as_mut_ptr().cast(), self.0.capacity() * Self::ELEMENT)
    }

    unsafe fn set_received(&mut self, len: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.0.set_len(len / Self::ELEMENT) };
        check_whole::<T>(len)
    }
}

/// The message is written to the front, and its envelope says how many bytes it has.
// SAFETY: the elements are on the heap, only the box leads to them, and any bytes make one.
unsafe impl<T: Plain> RecvBuffer for Typed<Box<[T]>> {
    const ELEMENT: usize = element_size::<T>();

    fn room(&mut self) -> NonNull<[u8]> {
        room_of(&mut self.0)
    }

    unsafe fn set_received(&mut self, len: usize) -> Result<(), Error> {
        check_whole::<T>(len)
    }
}

// SAFETY: it is not flat, so it stays where it is, and the elements have no padding.
unsafe impl<T: Plain, const N: usize> SendBuffer for [T; N] {
    const IS_FLAT: bool = false;

    fn bytes(&self) -> NonNull<[u8]> {
        bytes_of(self)
    }
}

/// As for a boxed slice.
// SAFETY: it is not flat, so it stays where it is, and any bytes make an element.
unsafe impl<T: Plain, const N: usize> RecvBuffer for [T; N] {
    const HAS_FLAT_ROOM: bool = false;
    const ELEMENT: usize = element_size::<T>();

    fn room(&mut self) -> NonNull<[u8]> {
        room_of(self)
    }

    unsafe fn set_received(&mut self, len: usize) -> Result<(), Error> {
        check_whole::<T>(len)
    }
}

/// Elements that [`Context::register`](crate::Context::register) has registered with the RDMA devices, so that no
/// operation has to. It is a buffer as a boxed slice is, also behind [`Blocks`](super::Blocks).
#[derive(Debug)]
pub struct Registered<T> {
    // In this order, so that the registrations go before their memory.
    registrations: Registrations,
    elements: Vec<T>,
}

impl<T: Plain> Registered<T> {
    pub(crate) fn new(windows: &Windows, mut elements: Vec<T>) -> Result<Self, Error> {
        // SAFETY: the vector never grows, and is dropped after the registrations.
        let registrations = unsafe { windows.register_locally(room_of(&mut elements)) }?;
        Ok(Self { registrations, elements })
    }
}

impl<T> Registered<T> {
    /// Ends the registration.
    pub fn into_vec(self) -> Vec<T> {
        self.elements
    }
}

impl<T> Deref for Registered<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.elements
    }
}

impl<T> DerefMut for Registered<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.elements
    }
}

// SAFETY: as for a vector.
unsafe impl<T: Plain> SendBuffer for Registered<T> {
    const IS_FLAT: bool = false;

    fn bytes(&self) -> NonNull<[u8]> {
        bytes_of(self)
    }

    fn gather(&self, list: &mut Sgl) -> Result<(), Error> {
        // SAFETY: a list that an operation uses is dropped before its buffer, and no other is followed.
        unsafe { list.set_registrations(self.registrations.clone()) };
        list.push(self.bytes())
    }
}

// SAFETY: as above, and any bytes make an element.
unsafe impl<T: Plain> RecvBuffer for Registered<T> {
    const HAS_FLAT_ROOM: bool = false;
    const ELEMENT: usize = element_size::<T>();

    fn room(&mut self) -> NonNull<[u8]> {
        room_of(self)
    }

    fn scatter(&mut self, list: &mut Sgl) -> Result<(), Error> {
        // SAFETY: a list that an operation uses is dropped before its buffer, and no other is followed.
        unsafe { list.set_registrations(self.registrations.clone()) };
        list.push(self.room())
    }

    unsafe fn set_received(&mut self, len: usize) -> Result<(), Error> {
        check_whole::<T>(len)
    }
}
