//! Strings, and the streams that they are printed to.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::ptr::NonNull;

use super::null;
use crate::abi::Name;
use crate::failure::{Failure, Result};

/// A C string.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Text(*const c_char);

impl Text {
    pub(crate) fn optional<'a>(self) -> Option<Cow<'a, str>> {
        // SAFETY: it ends with a zero byte, and stays during the call.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_string_lossy())
    }

    pub(crate) fn get<'a>(self) -> Result<Cow<'a, str>> {
        self.optional().ok_or_else(|| null("string"))
    }
}

/// As much of `text` as fits.
pub(crate) fn name_from(text: &str) -> Name {
    let mut name = Name::default();
    name.iter_mut().take(size_of::<Name>() - 1).zip(text.bytes()).for_each(|(to, from)| *to = from);
    name
}

/// An open `FILE`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Stream(Option<NonNull<libc::FILE>>);

impl Stream {
    pub(crate) fn print(self, text: &str) -> Result<()> {
        let file = self.0.ok_or_else(|| null("stream"))?;
        // SAFETY: the stream is open, and the text is as long as we say.
        match unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), file.as_ptr()) } {
            written if written == text.len() => Ok(()),
            _ => Err(Failure::os("printing")),
        }
    }
}
