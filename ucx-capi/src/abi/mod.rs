//! The types and constants of UCX 1.22's public headers, under their C names.

#![allow(non_camel_case_types)]

/// Defines constants and `repr(C)` structures, and lists them all for the test against the real
/// headers. `as NAME` also defines the union of a group's bits.
macro_rules! definitions {
    (
        $(constants: $kind:ty $(as $all:ident)? { $($constant:ident = $value:expr,)* })*
        $(struct $name:ident { $($field:ident: $type:ty,)* })*
    ) => {
        $(
            $(pub(crate) const $constant: $kind = $value;)*
            definitions!(@union $kind, $($all)?, $($constant)*);
        )*
        $(
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub(crate) struct $name { $(pub(crate) $field: $type,)* }
        )*

        #[cfg(test)]
        pub(super) fn claim(claims: &mut super::tests::Claims) {
            $($(claims.constant(stringify!($constant), $constant.into());)*)*
            $(
                claims.structure::<$name>(stringify!($name));
                $(claims.field::<$type>(
                    (stringify!($name), stringify!($field)),
                    std::mem::offset_of!($name, $field),
                );)*
            )*
        }
    };
    (@union $kind:ty, $all:ident, $($constant:ident)*) => {
        pub(crate) const $all: $kind = $($constant)|*;
    };
    (@union $kind:ty, , $($constant:ident)*) => {};
}

mod context;
mod endpoint;
mod memory;
mod request;
mod status;
mod worker;

pub(crate) use self::context::*;
pub(crate) use self::endpoint::*;
pub(crate) use self::memory::*;
pub(crate) use self::request::*;
pub(crate) use self::status::*;
pub(crate) use self::worker::*;

/// A pointer that we pass on and do not follow.
pub(crate) type Opaque = *mut std::ffi::c_void;

/// The name of a context, a worker or an endpoint, ended by a zero byte.
pub(crate) type Name = [u8; 32];

#[cfg(test)]
mod tests;
