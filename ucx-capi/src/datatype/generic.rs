//! Generic datatypes: the program's own pack and unpack functions.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;
use slab::Slab;
use ucx_facade::raw::InPlace;
use ucx_facade::{Error, ErrorKind, Pack, Unpack};

use crate::abi::*;
use crate::failure::{Failure, Result, guard};
use crate::pointers::{Memory, Out};

/// Their handles are small numbers, because MPICH does not destroy one that has bit 31 set.
static GENERICS: RwLock<Slab<Generic>> = RwLock::new(Slab::new());
/// How many were destroyed. A handle means the same for as long as this does not change.
static DESTROYED: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
struct Generic {
    operations: ucp_generic_dt_ops_t,
    context: Opaque,
}

// SAFETY: the context is only passed back to the program, which says what threads may use the datatype.
unsafe impl Send for Generic {}
// SAFETY: as above.
unsafe impl Sync for Generic {}

/// Each thread remembers its latest, since the lock costs as much as the rest of a short send.
fn look_up(datatype: u64) -> Option<Generic> {
    thread_local!(static LATEST: Cell<Option<((u64, u64), Generic)>> = const { Cell::new(None) });
    let key = (datatype, DESTROYED.load(Ordering::Acquire));
    let known = LATEST.get().filter(|latest| latest.0 == key).map(|latest| latest.1);
    known.or_else(|| {
        let generic = *GENERICS.read().get((datatype >> UCP_DATATYPE_SHIFT) as usize)?;
        LATEST.set(Some((key, generic)));
        Some(generic)
    })
}

fn missing(function: &str) -> Failure {
    Failure::invalid(format_args!("the generic datatype has no {function} function"))
}

fn unknown() -> Failure {
    Failure::invalid("there is no such generic datatype")
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    Pack,
    Unpack,
    /// The same for a tagged receive.
    UnpackTagged,
}

/// One operation's state. Dropping it finishes it.
pub(super) struct State {
    operations: ucp_generic_dt_ops_t,
    state: Opaque,
    pub(super) len: usize,
    /// What its unpack function has returned.
    pub(super) status: Status,
}

// SAFETY: its functions run only within the program's calls on the worker, as UCX's would.
unsafe impl Send for State {}

impl State {
    pub(super) fn start(datatype: u64, buffer: Memory, count: usize, way: Way) -> Result<Self> {
        let Generic { operations, context } = look_up(datatype).ok_or_else(unknown)?;
        let start = if way == Way::Pack { operations.start_pack } else { operations.start_unpack };
        let state = start.ok_or_else(|| missing("start"))?(context, buffer, count);
        let mut this = Self { operations, state, len: 0, status: UCS_OK };
        this.len = operations.packed_size.ok_or_else(|| missing("packed_size"))?(state);
        Ok(this)
    }
}

impl Pack for State {
    fn packed_len(&self) -> usize {
        self.len
    }

    fn pack(&mut self, offset: usize, piece: &mut [u8]) -> Result<usize, Error> {
        let pack = self.operations.pack.ok_or(Error::new(
            ErrorKind::InvalidInput,
            "the generic datatype has no pack function",
        ))?;
        Ok(pack(self.state, offset, piece.as_mut_ptr(), piece.len()))
    }
}

impl Unpack for State {
    fn capacity(&self) -> usize {
        self.len
    }

    fn unpack(&mut self, offset: usize, piece: &[u8]) -> Result<(), Error> {
        // SAFETY: a slice is readable.
        unsafe { self.unpack_from(offset, piece) }
    }
}

// SAFETY: UCX's manual has a pack function return what it has written.
unsafe impl InPlace for State {
    unsafe fn pack_to(&mut self, offset: usize, room: *mut [u8]) -> usize {
        self.operations.pack.map_or(0, |pack| pack(self.state, offset, room.cast(), room.len()))
    }

    unsafe fn unpack_from(&mut self, offset: usize, bytes: *const [u8]) -> Result<(), Error> {
        let unpack = self.operations.unpack.ok_or(Error::new(
            ErrorKind::InvalidInput,
            "the generic datatype has no unpack function",
        ))?;
        self.status = unpack(self.state, offset, bytes.cast(), bytes.len()).min(UCS_OK);
        // The program hears of its own status, which is no news to log.
        if self.status == UCS_OK {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::Cancelled, "the unpack function has failed"))
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.operations.finish.inspect(|finish| finish(self.state));
    }
}

#[unsafe(no_mangle)]
extern "C" fn ucp_dt_create_generic(
    operations: Memory,
    context: Opaque,
    datatype: Out<u64>,
) -> Status {
    guard("ucp_dt_create_generic", || {
        let (set, generic) =
            (datatype.setter()?, Generic { operations: operations.read()?, context });
        set((GENERICS.write().insert(generic) as u64) << UCP_DATATYPE_SHIFT | UCP_DATATYPE_GENERIC);
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_dt_destroy(datatype: u64) {
    guard("ucp_dt_destroy", || {
        if datatype & UCP_DATATYPE_CLASS_MASK == UCP_DATATYPE_GENERIC {
            let mut generics = GENERICS.write();
            generics.try_remove((datatype >> UCP_DATATYPE_SHIFT) as usize).ok_or_else(unknown)?;
            // Under the lock, so that it comes before the handle's next use. Acquired in `look_up`.
            DESTROYED.fetch_add(1, Ordering::Release);
        }
        Ok(())
    })
}
