//! The pointers that C programs pass.
//!
//! A value of one of these types is null, or else is what UCX's manual demands of that parameter, for as
//! long as it demands it. They come only from C or from an `unsafe` constructor, so their methods are
//! safe. Lengths, indices and types must be those that the program passed with them.

mod text;

use std::marker::PhantomData;
use std::ops::BitAnd;
use std::ptr::{self, NonNull};

use ucx_facade::raw::RawBuffer;

pub(crate) use self::text::{Stream, Text, name_from};
use crate::abi::Opaque;
use crate::failure::{Failure, Result};

/// A field of [`Fields`], if its bit is in the mask.
macro_rules! field {
    ($fields:expr, $bit:expr, $name:ident) => {
        // SAFETY: the program has set every field whose bit is in the mask.
        $fields.with($bit).map(|fields| unsafe { (*fields).$name })
    };
}

/// The same for a field that must be there.
macro_rules! required {
    ($fields:expr, $bit:ident, $name:ident) => {
        field!($fields, $bit, $name).ok_or_else(|| {
            $crate::failure::Failure::invalid(concat!(stringify!($bit), " is not set"))
        })
    };
}

/// Sets a field of [`Fields`], if its bit is in the mask.
macro_rules! answer {
    ($fields:expr, $bit:expr, $name:ident = $value:expr) => {
        if let Some(fields) = $fields.with($bit) {
            let value = $value;
            // SAFETY: the program has room for every field whose bit is in the mask.
            unsafe { (*fields).$name = value };
        }
    };
}

#[cold]
fn null(what: &str) -> Failure {
    Failure::invalid(format_args!("the {what} is null"))
}

/// What a program has a [`Handle`] to.
pub(crate) trait Object {
    const NOUN: &str;
}

/// An object that we have handed out, and that the program has not destroyed.
#[repr(transparent)]
pub(crate) struct Handle<T>(Option<NonNull<T>>);

impl<T: Object> Handle<T> {
    pub(crate) const NULL: Self = Self(None);

    #[inline(always)]
    pub(crate) fn get<'a>(self) -> Result<&'a T> {
        self.optional().ok_or_else(|| null(T::NOUN))
    }

    #[inline(always)]
    pub(crate) fn optional<'a>(self) -> Option<&'a T> {
        // SAFETY: it lives until the program destroys it, and is changed only through cells.
        self.0.map(|object| unsafe { object.as_ref() })
    }

    /// Takes the object back from the program.
    ///
    /// # Safety
    /// It must come from [`hand_out`], and this call must be one that destroys it.
    pub(crate) unsafe fn take(self) -> Result<Box<T>> {
        // SAFETY: the caller's promise.
        self.0.map(|object| unsafe { Box::from_raw(object.as_ptr()) }).ok_or_else(|| null(T::NOUN))
    }
}

/// Gives an object to the program.
pub(crate) fn hand_out<T: Object>(object: T) -> Opaque {
    Box::into_raw(Box::new(object)).cast()
}

/// Where a result goes.
#[repr(transparent)]
pub(crate) struct Out<T>(Option<NonNull<T>>);

impl<T> Out<T> {
    /// A function that stores the result. Asking for it first keeps a null pointer from losing one.
    #[inline]
    pub(crate) fn setter(self) -> Result<impl FnOnce(T)> {
        let target = self.0.ok_or_else(|| null("pointer for the result"))?;
        // SAFETY: the program has room there.
        Ok(move |value| unsafe { target.write(value) })
    }

    #[inline]
    pub(crate) fn set_if_wanted(self, value: T) {
        // SAFETY: the program has room there.
        self.0.into_iter().zip([value]).for_each(|(target, value)| unsafe { target.write(value) });
    }
}

/// A structure that starts with a mask of its valid fields. One from an older header is shorter than `T`.
#[repr(transparent)]
pub(crate) struct Masked<T>(Option<NonNull<T>>);

impl<T> Masked<T> {
    /// As in UCX, bits other than `all` count for nothing: a newer header has more.
    #[inline(always)]
    pub(crate) fn optional<B: Copy + BitAnd<Output = B>>(self, all: B) -> Option<Fields<T, B>> {
        // SAFETY: the mask comes first, and has the type of its bits.
        self.0.map(|start| Fields { start, mask: unsafe { start.cast::<B>().read() } & all })
    }

    /// The same for one that must not be null.
    #[inline(always)]
    pub(crate) fn fields<B: Copy + BitAnd<Output = B>>(self, all: B) -> Result<Fields<T, B>> {
        self.optional(all).ok_or_else(|| null("structure of parameters or attributes"))
    }
}

/// A structure whose mask was checked.
#[derive(Clone, Copy)]
pub(crate) struct Fields<T, B = u64> {
    start: NonNull<T>,
    mask: B,
}

impl<T, B: Copy + Into<u64>> Fields<T, B> {
    /// # Safety
    /// The structure must outlive the result, and not be answered into.
    #[inline(always)]
    pub(crate) unsafe fn of(structure: &T, mask: B) -> Self {
        Self { start: structure.into(), mask }
    }

    #[inline(always)]
    pub(crate) fn has(&self, bits: B) -> bool {
        self.mask.into() & bits.into() != 0
    }

    #[inline(always)]
    pub(crate) fn with(&self, bit: B) -> Option<*mut T> {
        self.has(bit).then_some(self.start.as_ptr())
    }
}

impl<T> Fields<T, u32> {
    #[inline(always)]
    pub(crate) fn without(self, bits: u32) -> Self {
        Self { mask: self.mask & !bits, ..self }
    }
}

/// Bytes of the program's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Memory(*mut u8);

impl Memory {
    pub(crate) const NULL: Self = Self(ptr::null_mut());

    /// # Safety
    /// The bytes must be all that the call that is given the result demands.
    pub(crate) unsafe fn new<T>(start: *const T) -> Self {
        Self(start.cast_mut().cast())
    }

    #[inline(always)]
    pub(crate) fn as_ptr(self) -> *mut u8 {
        self.0
    }

    #[inline(always)]
    fn start(self, len: usize) -> Result<NonNull<u8>> {
        match NonNull::new(self.0) {
            _ if len > isize::MAX as usize => {
                Err(Failure::invalid("the length is beyond all memory"))
            }
            Some(start) => Ok(start),
            None if len == 0 => Ok(NonNull::dangling()),
            None => Err(null("buffer")),
        }
    }

    /// The address of `len` bytes, for a list.
    #[inline(always)]
    pub(crate) fn piece(self, len: usize) -> Result<NonNull<[u8]>> {
        Ok(NonNull::slice_from_raw_parts(self.start(len)?, len))
    }

    #[inline(always)]
    pub(crate) fn bytes<'a>(self, len: usize) -> Result<&'a [u8]> {
        // SAFETY: the program has so many bytes there, and leaves them alone during the call.
        Ok(unsafe { NonNull::slice_from_raw_parts(self.start(len)?, len).as_ref() })
    }

    /// The bytes, for an operation that outlasts the call.
    #[inline(always)]
    pub(crate) fn buffer(self, len: usize) -> Result<RawBuffer> {
        // SAFETY: the program leaves them to us until the operation is over.
        Ok(unsafe { RawBuffer::new(self.start(len)?.as_ptr(), len) })
    }

    #[inline]
    pub(crate) fn fill(self, bytes: &[u8]) -> Result<()> {
        let (start, len) = (self.start(bytes.len())?, bytes.len());
        // SAFETY: the program has room there, and `bytes` are ours.
        unsafe { start.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), len) };
        Ok(())
    }

    #[inline]
    pub(crate) fn read<T: Copy>(self) -> Result<T> {
        Array::<T>::from(self).at(0)
    }

    #[inline]
    pub(crate) fn write<T>(self, value: T) -> Result<()> {
        let start = self.start(size_of::<T>())?;
        // SAFETY: the program has room there.
        unsafe { start.cast::<T>().write_unaligned(value) };
        Ok(())
    }

    pub(crate) fn offset(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    pub(crate) fn masked<T>(self) -> Masked<T> {
        Masked(NonNull::new(self.0.cast()))
    }
}

/// Elements of the program's.
#[repr(transparent)]
pub(crate) struct Array<T>(Memory, PhantomData<T>);

impl<T> From<Memory> for Array<T> {
    fn from(memory: Memory) -> Self {
        Self(memory, PhantomData)
    }
}

impl<T: Copy> Array<T> {
    #[inline]
    pub(crate) fn at(self, index: usize) -> Result<T> {
        // SAFETY: the program has an element there.
        Ok(unsafe { self.0.start(1)?.cast::<T>().add(index).read_unaligned() })
    }
}

/// Room for the program, which [`free`] takes back.
pub(crate) fn allocate(len: usize) -> Result<Memory> {
    // SAFETY: it has no demands.
    let start = unsafe { libc::malloc(len.max(1)) };
    if start.is_null() { Err(Failure::no_memory(len)) } else { Ok(Memory(start.cast())) }
}

/// The same, with a copy of `bytes`.
pub(crate) fn copy_out(bytes: &[u8]) -> Result<Opaque> {
    let copy = allocate(bytes.len())?;
    copy.fill(bytes).map(|()| copy.0.cast())
}

/// Frees what [`allocate`] has given.
pub(crate) fn free(copy: Memory) -> Result<()> {
    let start = copy.start(1)?;
    // SAFETY: the program gives back what it got, once.
    unsafe { libc::free(start.as_ptr().cast()) };
    Ok(())
}

/// Pointers are `Copy` whatever they point to.
macro_rules! copy {
    ($($pointer:ident),*) => {$(
        impl<T> Clone for $pointer<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $pointer<T> {}
    )*};
}

copy!(Handle, Out, Masked, Array);
