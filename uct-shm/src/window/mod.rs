//! Memory that peers map: windows, and buffers to send from.
//!
//! Each allocation is a sealed `memfd`: a page with the [`Header`], and then the bytes. Its key is the
//! owner's descriptor number and the header's nonce. A peer opens it through `/proc`, and so needs no
//! help from the owner, who may be stopped. Pages are never reused: the file dies with its last mapping.
//!
//! A window over the program's own memory cannot be mapped. It is listed in a [`directory`], and peers have the
//! kernel copy to and from it.

mod attached;
mod directory;
mod export;
mod import;
mod readable;

pub(crate) use attached::Directories;
pub(crate) use export::Domain;
pub(crate) use import::{Owner, open, open_doorbell, reach};
pub(crate) use readable::find;
use uct_api::Rights;
use zerocopy::{FromBytes, Immutable, IntoBytes};

const FILE_NAME: &str = "ucx-window";
const RIGHTS: [Rights; 3] = [Rights::Read, Rights::Write, Rights::ReadWrite];

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    /// Random, and zero once the owner has dropped the window.
    nonce: u64,
    len: u64,
    /// A position in [`RIGHTS`].
    rights: u64,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Key {
    descriptor: u64,
    nonce: u64,
}
