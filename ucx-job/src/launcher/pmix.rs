//! PMIx, through the system's library. Its layouts are those of the PMIx standard's ABI.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;
use std::time::Instant;

use libloading::Library;
use ucp_worker::Address;

use super::{Launcher, Place, parse_address, poll};
use crate::JobError;

const LIBRARY: &str = "libpmix.so.2";
const KEY: &CStr = c"ucx.job.root";
const WHOLE_JOB: u32 = u32::MAX - 1;
const GLOBAL: u8 = 3;
const STRING: u16 = 3;
const INT: u16 = 6;
const UINT32: u16 = 14;

#[derive(Clone, Copy)]
#[repr(C)]
struct Proc {
    namespace: [u8; 256],
    rank: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
union Data {
    int: c_int,
    uint32: u32,
    string: *const c_char,
    size: [u64; 3],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

pub(super) struct Pmix {
    us: Proc,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    get: unsafe extern "C" fn(
        *const Proc,
        *const c_char,
        *const Info,
        usize,
        *mut *mut Value,
    ) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
}

fn check(call: &str, status: c_int) -> Result<(), JobError> {
    (status == 0).then_some(()).ok_or_else(|| {
        JobError::Setup(format!("{call} of {LIBRARY} has failed with status {status}"))
    })
}

impl Pmix {
    pub(super) fn start() -> Result<(Place, Self), JobError> {
        let missing = |error| {
            JobError::Setup(format!(
                "the launcher speaks PMIx, so {LIBRARY} must be on the library path: {error}"
            ))
        };
        let mut us = Proc { namespace: [0; 256], rank: 0 };
        // SAFETY: those are the types of the functions. The library is never unloaded, since it may leave threads.
        let this = unsafe {
            let library: &Library = Box::leak(Box::new(Library::new(LIBRARY).map_err(missing)?));
            let init: unsafe extern "C" fn(*mut Proc, *const Info, usize) -> c_int =
                *library.get("PMIx_Init").map_err(missing)?;
            let (put, commit) = (
                *library.get("PMIx_Put").map_err(missing)?,
                *library.get("PMIx_Commit").map_err(missing)?,
            );
            let (get, finalize) = (
                *library.get("PMIx_Get").map_err(missing)?,
                *library.get("PMIx_Finalize").map_err(missing)?,
            );
            check("PMIx_Init", init(&mut us, ptr::null(), 0))?;
            Self { us, put, commit, get, finalize }
        };
        let size = this
            .get(WHOLE_JOB, c"pmix.job.size", UINT32)
            .ok_or_else(|| JobError::Setup("PMIx does not know the job's size".into()))?;
        // SAFETY: it is of that kind.
        Ok((Place { rank: us.rank as usize, size: unsafe { size.uint32 } as usize }, this))
    }

    /// Waits a second at most.
    fn get(&self, rank: u32, key: &CStr, kind: u16) -> Option<Data> {
        let mut timeout =
            Info { key: [0; 512], flags: 0, value: Value { kind: INT, data: Data { int: 1 } } };
        timeout.key[..12].copy_from_slice(b"pmix.timeout");
        let mut found = ptr::null_mut();
        // SAFETY: all pointers are to locals. The value is ours, from `malloc`.
        unsafe {
            let status =
                (self.get)(&Proc { rank, ..self.us }, key.as_ptr(), &timeout, 1, &mut found);
            let value = *found.as_ref().filter(|_| status == 0)?;
            libc::free(found.cast());
            (value.kind == kind).then_some(value.data)
        }
    }
}

impl Launcher for Pmix {
    fn publish(&mut self, address: &Address) -> Result<(), JobError> {
        let text = CString::new(address.to_string()).expect("an address's text has no zero");
        // SAFETY: the call copies the key and the value.
        unsafe {
            check(
                "PMIx_Put",
                (self.put)(
                    GLOBAL,
                    KEY.as_ptr(),
                    &Value { kind: STRING, data: Data { string: text.as_ptr() } },
                ),
            )?;
            check("PMIx_Commit", (self.commit)())
        }
    }

    fn look_up(&mut self, deadline: Instant) -> Result<Option<Address>, JobError> {
        let Some(found) = poll(deadline, || Ok(self.get(0, KEY, STRING)))? else { return Ok(None) };
        // SAFETY: it is a string of ours, from `malloc`.
        let text = unsafe {
            let text = (!found.string.is_null())
                .then(|| CStr::from_ptr(found.string).to_string_lossy().into_owned());
            libc::free(found.string.cast_mut().cast());
            text
        };
        parse_address(&text.unwrap_or_default()).map(Some)
    }
}

/// The launcher takes a process that ends without this for one that has crashed.
impl Drop for Pmix {
    fn drop(&mut self) {
        // SAFETY: it was initialised, and is not used again.
        unsafe { (self.finalize)(ptr::null(), 0) };
    }
}
