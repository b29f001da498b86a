//! What an operation reads or writes.

use std::ptr::NonNull;

use uct_api::Sgl;

use super::{Direction, Pipeline};

/// How the pointer of a [`Data`] is to be taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Flat,
    Listed,
    Pipelined,
}

/// An operation's buffer: contiguous bytes, an [`Sgl`], or a [`Pipeline`]. It owns none of them.
#[derive(Clone, Copy, Debug)]
pub struct Data {
    pub(super) form: Form,
    /// The bytes, or else the address of the list or the pipeline with the number of bytes.
    pub(super) raw: NonNull<[u8]>,
}

impl From<NonNull<[u8]>> for Data {
    #[inline(always)]
    fn from(raw: NonNull<[u8]>) -> Self {
        Self { form: Form::Flat, raw }
    }
}

impl From<&[u8]> for Data {
    #[inline(always)]
    fn from(bytes: &[u8]) -> Self {
        NonNull::from(bytes).into()
    }
}

impl From<&mut [u8]> for Data {
    #[inline(always)]
    fn from(bytes: &mut [u8]) -> Self {
        NonNull::from(bytes).into()
    }
}

impl Data {
    /// The bytes of a list, which counts as part of the buffer.
    pub fn of_list(list: &Sgl) -> Self {
        // SAFETY: the descriptor is not kept.
        match unsafe { uct_api::BufferDesc::of_list(list) }.contiguous() {
            Some(bytes) if list.registrations().is_none() => bytes.into(),
            _ => Self {
                form: Form::Listed,
                raw: NonNull::slice_from_raw_parts(NonNull::from(list).cast(), list.len()),
            },
        }
    }

    pub(super) fn of_pipeline(pipeline: &mut Pipeline, len: usize) -> Self {
        Self {
            form: Form::Pipelined,
            raw: NonNull::slice_from_raw_parts(NonNull::from(pipeline).cast(), len),
        }
    }

    /// The number of bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.raw.len()
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes, if they are contiguous and there is nothing more to know of them.
    #[inline(always)]
    pub fn flat(self) -> Option<NonNull<[u8]>> {
        (self.form == Form::Flat).then_some(self.raw)
    }

    /// Whether the bytes pass through the program's functions.
    pub fn is_pipelined(&self) -> bool {
        self.form == Form::Pipelined
    }

    /// The first `len` bytes, or all if there are fewer.
    #[inline(always)]
    #[must_use]
    pub fn prefix(self, len: usize) -> Self {
        Self { raw: NonNull::slice_from_raw_parts(self.raw.cast(), len.min(self.len())), ..self }
    }
}

/// A [`Direction`] and a [`Form`] in one byte, so that the short path tests both at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Shape {
    None,
    Out,
    In,
    ListOut,
    ListIn,
    Packing,
    Unpacking,
}

impl Shape {
    #[inline(always)]
    pub(super) fn new(direction: Direction, form: Form) -> Self {
        match (direction, form) {
            (Direction::None, _) => Self::None,
            (Direction::Out, Form::Flat) => Self::Out,
            (Direction::In, Form::Flat) => Self::In,
            (Direction::Out, Form::Listed) => Self::ListOut,
            (Direction::In, Form::Listed) => Self::ListIn,
            (Direction::Out, Form::Pipelined) => Self::Packing,
            (Direction::In, Form::Pipelined) => Self::Unpacking,
        }
    }

    #[inline(always)]
    pub(super) fn direction(self) -> Direction {
        match self {
            Self::None => Direction::None,
            Self::Out | Self::ListOut | Self::Packing => Direction::Out,
            Self::In | Self::ListIn | Self::Unpacking => Direction::In,
        }
    }

    #[inline(always)]
    pub(super) fn form(self) -> Form {
        match self {
            Self::None | Self::Out | Self::In => Form::Flat,
            Self::ListOut | Self::ListIn => Form::Listed,
            Self::Packing | Self::Unpacking => Form::Pipelined,
        }
    }
}
