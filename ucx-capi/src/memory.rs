//! Mapped memory, and keys to that of peers.

use std::cmp::Ordering;
use std::ffi::{c_int, c_uint};
use std::ptr;

use ucx_facade::transport::Sgl;
use ucx_facade::{ErrorKind, RemoteWindow, Rights, Window, raw};

use crate::abi::*;
use crate::context::{Context, check_memory_type};
use crate::endpoint::{Endpoint, Serial, on_endpoint};
use crate::failure::{Failure, Result, guard};
use crate::pointers::{Handle, Masked, Memory, Object, Out, copy_out, free, hand_out};
use crate::worker::{Lock, Worker};

const NO_EXPORT: &str = "memory handles cannot be exported to other processes; pack an rkey";

/// `ucp_mem_h`.
pub(crate) struct Mapping {
    window: Window,
    /// An empty window, whose key is handed out if peers may do nothing.
    decoy: Option<Window>,
    /// Whether the context has a device that would otherwise register the memory for each operation.
    is_on_device: bool,
    /// Last, so that all access has ended before it goes.
    _pages: Option<Pages>,
}

impl Object for Mapping {
    const NOUN: &str = "memory handle";
}

/// Anonymous pages at an address of the program's choice.
struct Pages(Opaque, usize);

impl Pages {
    fn map(address: Opaque, len: usize) -> Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: it replaces nothing.
        match unsafe { libc::mmap(address, len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) }
        {
            libc::MAP_FAILED => Err(Failure::os("mapping memory at the given address")),
            start => Ok(Self(start, len)),
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: they are ours, and their window is gone.
        unsafe { libc::munmap(self.0, self.1) };
    }
}

/// Unmaps a range if the program has only reserved it, with no access. Gives its address.
fn release_reservation(start: *mut u8, len: usize) -> usize {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let is_in_use = |line: &str| {
        let (range, rest) = line.split_once(' ')?;
        let (first, end) = range.split_once('-')?;
        let [first, end] = [first, end].map(|hex| usize::from_str_radix(hex, 16).ok());
        Some(
            first? < start.addr().saturating_add(len)
                && start.addr() < end?
                && !rest.starts_with("---"),
        )
    };
    if !maps.is_empty()
        && String::from_utf8_lossy(&maps).lines().all(|line| is_in_use(line) == Some(false))
    {
        // SAFETY: the program has asked us to replace these pages, and nothing can be using them.
        unsafe { libc::munmap(start.cast(), len) };
    }
    start.addr()
}

fn page_size() -> usize {
    // SAFETY: it has no demands.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

impl Mapping {
    fn new(
        context: &ucx_facade::Context,
        start: *mut u8,
        len: usize,
        flags: c_uint,
        prot: c_uint,
    ) -> Result<Self> {
        let [may_read, may_write] = [UCP_MEM_MAP_PROT_REMOTE_READ, UCP_MEM_MAP_PROT_REMOTE_WRITE]
            .map(|bit| prot & bit != 0);
        let rights = match (may_read, may_write) {
            (true, true) => Rights::ReadWrite,
            (false, true) => Rights::Write,
            (_, false) => Rights::Read,
        };
        // SAFETY: the program, or `Pages`, keeps the memory until it is unmapped, and shares it with peers.
        let map = |start, len| unsafe { raw::map_window(context, start, len, rights) };
        let mut pages = None;
        let window = match (flags & UCP_MEM_MAP_ALLOCATE != 0, flags & UCP_MEM_MAP_FIXED != 0) {
            (false, true) => {
                return Err(Failure::invalid("UCP_MEM_MAP_FIXED needs UCP_MEM_MAP_ALLOCATE"));
            }
            (_, true) if start.is_null() || !start.addr().is_multiple_of(page_size()) => {
                return Err(Failure::invalid(
                    "UCP_MEM_MAP_FIXED needs an address that is aligned to a page",
                ));
            }
            _ if len == 0 => map(start, 0),
            (false, false) if start.is_null() => {
                return Err(Failure::invalid("there is no address, and no UCP_MEM_MAP_ALLOCATE"));
            }
            (false, false) => map(start, len),
            (true, false) => context.allocate_window(len, rights),
            (true, true) => {
                match raw::allocate_window_at(context, release_reservation(start, len), len, rights)
                {
                    Err(error) if error.kind() == ErrorKind::Unsupported => {
                        map(pages.insert(Pages::map(start.cast(), len)?).0.cast(), len)
                    }
                    allocated => allocated,
                }
            }
        }?;
        let decoy = (!may_read && !may_write).then(|| map(ptr::null_mut(), 0)).transpose()?;
        let is_on_device = context
            .transports()
            .iter()
            .any(|presence| ["rc", "ud", "dc"].contains(&presence.transport));
        Ok(Self { window, decoy, is_on_device, _pages: pages })
    }

    /// Has an operation on these bytes use this registration, and says whether that is of any use.
    pub(crate) fn lend_to(&self, list: &mut Sgl) -> bool {
        if self.is_on_device {
            // SAFETY: the program does not unmap a handle that an open operation names, and the list goes when that ends.
            unsafe { list.set_registrations(self.window.registrations().clone()) };
        }
        self.is_on_device
    }

    fn pack(&self, buffer: Out<Opaque>, len: Out<usize>) -> Result {
        let (key, set_len) = (self.decoy.as_ref().unwrap_or(&self.window).key(), len.setter()?);
        buffer.setter()?(copy_out(key)?);
        set_len(key.len());
        Ok(UCS_OK)
    }
}

/// `ucp_rkey_h`.
pub(crate) struct Rkey {
    pub(crate) window: RemoteWindow,
    /// The endpoint that it was unpacked on, which may be gone.
    pub(crate) endpoint: Serial,
    pub(crate) packed: Box<[u8]>,
    lock: Lock,
}

impl Object for Rkey {
    const NOUN: &str = "rkey";
}

#[unsafe(no_mangle)]
extern "C" fn ucp_mem_map(
    context: Handle<Context>,
    params: Masked<ucp_mem_map_params_t>,
    mapping: Out<Opaque>,
) -> Status {
    guard("ucp_mem_map", || {
        let (context, params, set) =
            (context.get()?, params.fields(MAP_PARAMS)?, mapping.setter()?);
        check_memory_type(field!(params, UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE, memory_type))?;
        if params.has(UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER) {
            return Err(Failure::unsupported(NO_EXPORT));
        }
        let start =
            field!(params, UCP_MEM_MAP_PARAM_FIELD_ADDRESS, address).unwrap_or(Memory::NULL);
        let len = required!(params, UCP_MEM_MAP_PARAM_FIELD_LENGTH, length)?;
        let flags = field!(params, UCP_MEM_MAP_PARAM_FIELD_FLAGS, flags).unwrap_or(0);
        let prot = field!(params, UCP_MEM_MAP_PARAM_FIELD_PROT, prot).unwrap_or(PROTECTIONS);
        if len > isize::MAX as usize {
            return Err(Failure::no_memory(len));
        }
        set(hand_out(Mapping::new(&context.engine, start.as_ptr(), len, flags, prot)?));
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_mem_unmap(context: Handle<Context>, mapping: Handle<Mapping>) -> Status {
    // SAFETY: this is the call that destroys it.
    guard("ucp_mem_unmap", || context.get().and_then(|_| unsafe { mapping.take() }).map(|_| UCS_OK))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_mem_query(mapping: Handle<Mapping>, attr: Masked<ucp_mem_attr_t>) -> Status {
    guard("ucp_mem_query", || {
        let (window, attr) = (&mapping.get()?.window, attr.fields(MEM_ATTRS)?);
        let start = if window.is_empty() { ptr::null_mut() } else { window.as_ptr().cast() };
        answer!(attr, UCP_MEM_ATTR_FIELD_ADDRESS, address = start);
        answer!(attr, UCP_MEM_ATTR_FIELD_LENGTH, length = window.len());
        answer!(attr, UCP_MEM_ATTR_FIELD_MEM_TYPE, mem_type = UCS_MEMORY_TYPE_HOST);
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_mem_advise(
    context: Handle<Context>,
    mapping: Handle<Mapping>,
    params: Masked<ucp_mem_advise_params_t>,
) -> Status {
    guard("ucp_mem_advise", || {
        let (_, window, params) =
            (context.get()?, &mapping.get()?.window, params.fields(ADVISE_PARAMS)?);
        let start = required!(params, UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS, address)?;
        let len = required!(params, UCP_MEM_ADVISE_PARAM_FIELD_LENGTH, length)?;
        let advice = match required!(params, UCP_MEM_ADVISE_PARAM_FIELD_ADVICE, advice)? {
            UCP_MADV_NORMAL => libc::MADV_NORMAL,
            UCP_MADV_WILLNEED => libc::MADV_WILLNEED,
            _ => return Err(Failure::invalid("there is no such advice")),
        };
        let offset = start.addr().checked_sub(window.as_ptr().addr());
        if offset.and_then(|offset| offset.checked_add(len)).is_none_or(|end| end > window.len()) {
            return Err(Failure::invalid("the range is not within the mapped memory"));
        }
        let within = start.addr() % page_size();
        // SAFETY: neither advice changes the contents. It is a hint, so a refusal is no error.
        unsafe { libc::madvise(start.wrapping_byte_sub(within), within + len, advice) };
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_memh_pack(
    mapping: Handle<Mapping>,
    params: Masked<ucp_memh_pack_params_t>,
    buffer: Out<Opaque>,
    len: Out<usize>,
) -> Status {
    guard("ucp_memh_pack", || {
        let (mapping, params) = (mapping.get()?, params.fields(PACK_PARAMS)?);
        let flags = field!(params, UCP_MEMH_PACK_PARAM_FIELD_FLAGS, flags).unwrap_or(0);
        match flags & UCP_MEMH_PACK_FLAG_EXPORT {
            0 => mapping.pack(buffer, len),
            _ => Err(Failure::unsupported(NO_EXPORT)),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_rkey_pack(
    context: Handle<Context>,
    mapping: Handle<Mapping>,
    buffer: Out<Opaque>,
    len: Out<usize>,
) -> Status {
    guard("ucp_rkey_pack", || context.get().and_then(|_| mapping.get()?.pack(buffer, len)))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_memh_buffer_release(buffer: Memory, _: Opaque) {
    guard("ucp_memh_buffer_release", || free(buffer))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_rkey_buffer_release(buffer: Memory) {
    guard("ucp_rkey_buffer_release", || free(buffer))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_rkey_unpack(
    endpoint: Handle<Endpoint>,
    packed: Memory,
    rkey: Out<Opaque>,
) -> Status {
    on_endpoint("ucp_ep_rkey_unpack", endpoint, |endpoint, worker| {
        let (set, len) = (rkey.setter()?, raw::key_len(packed.read()?));
        let packed =
            packed.bytes(len.ok_or_else(|| {
                Failure::invalid("these bytes are not an rkey of this library")
            })?)?;
        let window = endpoint.engine().remote_window(packed)?;
        let (endpoint, lock) = (endpoint.serial.get(), worker.lock.clone());
        set(hand_out(Rkey { window, endpoint, packed: packed.into(), lock }));
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_rkey_destroy(rkey: Handle<Rkey>) {
    guard("ucp_rkey_destroy", || {
        // SAFETY: this is the call that destroys it.
        let Rkey { window, lock, .. } = *unsafe { rkey.take() }?;
        let _lock = lock.hold();
        drop(window);
        Ok(())
    })
}

/// Clients ask in order to choose their way, so "unreachable" is not logged.
#[unsafe(no_mangle)]
extern "C" fn ucp_rkey_ptr(rkey: Handle<Rkey>, address: u64, pointer: Out<Opaque>) -> Status {
    guard("ucp_rkey_ptr", || {
        let (window, set) = (&rkey.get()?.window, pointer.setter()?);
        let Some(bytes) = raw::mapped(window) else { return Ok(UCS_ERR_UNREACHABLE) };
        let offset = address.wrapping_sub(window.address());
        if offset >= bytes.len() as u64 {
            return Err(Failure::new(
                UCS_ERR_INVALID_ADDR,
                "the address is outside the rkey's memory",
            ));
        }
        set(bytes.as_ptr().cast::<u8>().wrapping_add(offset as usize).cast());
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_rkey_compare(
    worker: Handle<Worker>,
    first: Handle<Rkey>,
    second: Handle<Rkey>,
    params: Masked<ucp_rkey_compare_params_t>,
    result: Out<c_int>,
) -> Status {
    guard("ucp_rkey_compare", || {
        if worker.get().and(params.fields(u64::MAX))?.has(u64::MAX) {
            return Err(Failure::invalid("the field mask must be 0"));
        }
        let order: Ordering = first.get()?.packed.cmp(&second.get()?.packed);
        result.setter()?(order as c_int);
        Ok(UCS_OK)
    })
}
