//! An operation's `ucp_request_param_t`.

use std::ptr::{self, NonNull};

use ucx_facade::raw::{Cookie, RawRequest};

use super::{Callback, End, HEADER_SIZE, Header, Kind};
use crate::abi::*;
use crate::context::check_memory_type;
use crate::datatype::element_size;
use crate::failure::{Failure, Result};
use crate::memory::Mapping;
use crate::pointers::{Fields, Masked, Memory};

/// Up to so many bytes go through buffers that are registered already.
const ALWAYS_COPIED: usize = 8 << 10;

/// Marks the parameters of a function of `ucp_compat.h`. No program can set it.
const OLD: u32 = 1 << 31;

/// It is two words, and its fields are read only where they are needed.
#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub(crate) fields: Fields<ucp_request_param_t, u32>,
}

impl Options {
    #[inline(always)]
    pub(crate) fn new(params: Masked<ucp_request_param_t>) -> Result<Self> {
        Self { fields: params.fields(OP_ATTRS)? }.checked()
    }

    /// # Safety
    /// `params` must outlive the result, and hold what a program would have to pass.
    #[inline(always)]
    pub(crate) unsafe fn old(params: &ucp_request_param_t) -> Result<Self> {
        // SAFETY: the caller's promise.
        Self { fields: unsafe { Fields::of(params, params.op_attr_mask | OLD) } }.checked()
    }

    /// The same options for a buffer of bytes, and the length of `count` elements. It gives `None` unless those are
    /// contiguous and need no registration, and the operation may take its time.
    #[inline(always)]
    pub(super) fn of_bytes(
        params: Masked<ucp_request_param_t>,
        count: usize,
    ) -> Option<(Self, usize)> {
        const OF_BUFFER: u32 =
            UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_MEMH;
        const RARE: u32 = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
        let (options, mut len) = (Self { fields: params.optional(OP_ATTRS)? }, count);
        if let Some(datatype) = options.given_datatype() {
            len = count.checked_mul(element_size(datatype)?)?;
        }
        if options
            .fields
            .has(OF_BUFFER & !UCP_OP_ATTR_FIELD_DATATYPE | RARE | UCP_OP_ATTR_FIELD_REQUEST)
        {
            let is_host = matches!(options.memory_type(), None | Some(UCS_MEMORY_TYPE_HOST));
            if !is_host
                || options.is_forced()
                || !options.has_room()
                || options.mapping(len).is_some()
            {
                return None;
            }
        }
        Some((Self { fields: options.fields.without(OF_BUFFER | RARE) }, len))
    }

    /// Whether an operation's end must be written to the caller's room, or told to a callback.
    #[inline(always)]
    pub(crate) fn needs_tracking(&self) -> bool {
        self.fields.has(UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_REQUEST)
    }

    #[inline(always)]
    fn checked(self) -> Result<Self> {
        check_memory_type(self.memory_type())?;
        match self.has_room() {
            true => Ok(self),
            false => Err(Failure::invalid("the request is null, or not aligned to 8 bytes")),
        }
    }

    #[inline(always)]
    fn has_room(&self) -> bool {
        self.storage()
            .is_none_or(|request| !request.is_null() && request.cast::<Header>().is_aligned())
    }

    #[inline(always)]
    fn memory_type(&self) -> Option<u32> {
        field!(self.fields, UCP_OP_ATTR_FIELD_MEMORY_TYPE, memory_type)
    }

    /// The request, if the caller has allocated it.
    #[inline(always)]
    pub(super) fn storage(&self) -> Option<Opaque> {
        field!(self.fields, UCP_OP_ATTR_FIELD_REQUEST, request)
    }

    /// Where that request's header belongs.
    #[inline(always)]
    pub(super) fn room(&self) -> Option<NonNull<Header>> {
        NonNull::new(self.storage()?.wrapping_byte_sub(HEADER_SIZE).cast())
    }

    /// What the engine's request is tracked by: the place of its header.
    #[inline(always)]
    pub(crate) fn cookie(&self, raw: &RawRequest) -> Cookie {
        self.room().map_or(raw.area().cast(), NonNull::cast)
    }

    /// The program's registration of the buffer, if that is so long that a device would use one.
    #[inline(always)]
    pub(crate) fn mapping<'a>(&self, len: usize) -> Option<&'a Mapping> {
        field!(self.fields, UCP_OP_ATTR_FIELD_MEMH, memh)
            .filter(|_| len > ALWAYS_COPIED)?
            .optional()
    }

    #[inline(always)]
    pub(crate) fn flags(&self) -> u32 {
        field!(self.fields, UCP_OP_ATTR_FIELD_FLAGS, flags).unwrap_or(0)
    }

    #[inline(always)]
    pub(crate) fn datatype(&self) -> u64 {
        self.given_datatype().unwrap_or(1 << UCP_DATATYPE_SHIFT)
    }

    #[inline(always)]
    pub(crate) fn given_datatype(&self) -> Option<u64> {
        field!(self.fields, UCP_OP_ATTR_FIELD_DATATYPE, datatype)
    }

    /// Whether the operation must be over when its call returns, or else not start.
    #[inline(always)]
    pub(crate) fn is_forced(&self) -> bool {
        self.fields.has(UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)
    }

    #[inline(always)]
    pub(super) fn callback(&self) -> Callback {
        let user_data = field!(self.fields, UCP_OP_ATTR_FIELD_USER_DATA, user_data);
        Callback {
            function: field!(self.fields, UCP_OP_ATTR_FIELD_CALLBACK, cb).flatten(),
            user_data: user_data.unwrap_or(ptr::null_mut()),
            is_old: self.fields.has(OLD),
        }
    }

    /// Tells what a receive has got, where no request will.
    #[inline(always)]
    pub(super) fn tell(&self, kind: Kind, end: End) -> Result<()> {
        match (kind, field!(self.fields, UCP_OP_ATTR_FIELD_RECV_INFO, recv_info)) {
            (_, Some(Memory::NULL)) => Ok(()),
            (Kind::Tagged, Some(info)) => info.write(end.info()),
            (Kind::Data, Some(length)) => length.write(end.len),
            _ => Ok(()),
        }
    }
}
