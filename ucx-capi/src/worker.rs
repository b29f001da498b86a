//! Workers: their life and progress.

mod wakeup;

use std::cell::{Cell, RefCell};
use std::ffi::c_uint;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::ptr;
use std::rc::Rc;

use slab::Slab;
pub(crate) use ucx_facade::raw::OuterLock as Lock;
use ucx_facade::{Address, MAX_HEADER, Message, Signal, raw};

use self::wakeup::join_event_set;
use crate::abi::*;
use crate::active::AmState;
use crate::context::{Context, name_or};
use crate::datatype::Converters;
use crate::endpoint::Endpoints;
use crate::failure::{Failure, Result, Verdict, guard};
use crate::listener::Listener;
use crate::pointers::{Handle, Masked, Memory, Object, Out, copy_out, free, hand_out};
use crate::request::Hooks;
use crate::usage::Usage;

const MAX_ALIGNMENT: usize = 1 << 20;
/// Room enough for any string of `ucp_request_query`.
const MAX_INFO_STRING: usize = 128;
/// The transports that reach no other host.
pub(crate) const WITHIN_HOST: [&str; 2] = ["self", "shm"];

pub(crate) struct Worker {
    /// First, so that it has let go of all buffers before the requests that own some are dropped.
    pub(crate) engine: ucx_facade::Worker,
    pub(crate) endpoints: Endpoints,
    pub(crate) listeners: RefCell<Vec<Rc<Listener>>>,
    /// The messages that probes have removed.
    pub(crate) probed: RefCell<Slab<Message>>,
    pub(crate) am: AmState,
    pub(crate) converters: Converters,
    pub(crate) hooks: Hooks,
    pub(crate) usage: Usage,
    pub(crate) lock: Lock,
    pub(crate) context: ucx_facade::Context,
    pub(crate) client_id: u64,
    pub(crate) name: Name,
    thread_mode: c_uint,
    signal: Signal,
    descriptor: RawFd,
    /// Whether the program sleeps on an epoll set of its own.
    has_event_set: bool,
    idle_polls: Cell<u32>,
    idle_limit: u32,
}

impl Object for Worker {
    const NOUN: &str = "worker";
}

/// Runs the body of an exported function, with the worker to itself.
#[inline(always)]
pub(crate) fn on_worker<T: Verdict>(
    name: &'static str,
    worker: Handle<Worker>,
    body: impl FnOnce(&Worker) -> Result<T>,
) -> T {
    guard(
        name,
        #[inline(always)]
        || {
            let worker = worker.get()?;
            let _lock = worker.lock.hold();
            body(worker)
        },
    )
}

impl Worker {
    fn new(context: &Context, params: Masked<ucp_worker_params_t>) -> Result<Self> {
        let params = params.fields(WORKER_PARAMS)?;
        let thread_mode = field!(params, UCP_WORKER_PARAM_FIELD_THREAD_MODE, thread_mode);
        let thread_mode = thread_mode.unwrap_or(UCS_THREAD_MODE_SINGLE);
        let is_shared = match thread_mode {
            UCS_THREAD_MODE_SINGLE | UCS_THREAD_MODE_SERIALIZED => false,
            UCS_THREAD_MODE_MULTI => true,
            _ => return Err(Failure::invalid("there is no such thread mode")),
        };
        let alignment =
            field!(params, UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT, am_alignment).unwrap_or(1);
        if !alignment.is_power_of_two() || alignment > MAX_ALIGNMENT {
            return Err(Failure::invalid("am_alignment is not a power of two of at most 1 MiB"));
        }
        let engine = context.engine.worker()?;
        ucx_facade::raw::loosen_endpoints(&engine);
        let lock = if is_shared { Lock::shared() } else { Lock::NONE };
        let descriptor = engine.as_fd().as_raw_fd();
        let event_set = field!(params, UCP_WORKER_PARAM_FIELD_EVENT_FD, event_fd);
        if let Some(set) = event_set {
            let user_data = field!(params, UCP_WORKER_PARAM_FIELD_USER_DATA, user_data);
            let events = field!(params, UCP_WORKER_PARAM_FIELD_EVENTS, events).unwrap_or(0);
            join_event_set(set, descriptor, events, user_data.unwrap_or(ptr::null_mut()))?;
        }
        Ok(Self {
            name: name_or(field!(params, UCP_WORKER_PARAM_FIELD_NAME, name), engine.id()),
            client_id: field!(params, UCP_WORKER_PARAM_FIELD_CLIENT_ID, client_id).unwrap_or(0),
            signal: engine.signal(),
            hooks: Hooks(context.area, raw::Areas::of(&engine)),
            engine,
            endpoints: Endpoints::default(),
            listeners: RefCell::default(),
            probed: RefCell::default(),
            am: AmState::new(alignment),
            converters: Converters::default(),
            usage: Usage::new(context.engine.settings().usage_log()),
            lock,
            context: context.engine.clone(),
            thread_mode,
            descriptor,
            has_event_set: event_set.is_some(),
            idle_polls: Cell::new(0),
            idle_limit: context.idle_polls,
        })
    }

    /// One round, with its callbacks. It takes the lock, and does not yield while it has that.
    #[inline(always)]
    pub(crate) fn progress(&self) -> usize {
        if self.lock.exists() {
            return self.progress_locked();
        }
        let events = self.round();
        if self.should_yield(events) {
            std::thread::yield_now();
        }
        events
    }

    #[inline(never)]
    fn progress_locked(&self) -> usize {
        let lock = self.lock.hold();
        let events = self.round();
        if events > 0 {
            raw::announce(&self.engine);
        }
        let should_yield = self.should_yield(events);
        drop(lock);
        if should_yield {
            std::thread::yield_now();
        }
        events
    }

    #[inline(always)]
    fn round(&self) -> usize {
        raw::progress(
            &self.engine,
            #[inline(always)]
            |arrival| self.show_in_place(arrival),
            #[inline(always)]
            |cookie| self.complete(cookie),
        )
    }

    /// Counts a round.
    #[inline(always)]
    fn should_yield(&self, events: usize) -> bool {
        if events > 0 {
            self.idle_polls.set(0);
            return false;
        }
        let idle_polls = self.idle_polls.get() + 1;
        let should_yield = idle_polls >= self.idle_limit;
        self.idle_polls.set(if should_yield { 0 } else { idle_polls });
        should_yield
    }
}

/// Reads an address that was passed with no length.
pub(crate) fn read_address(address: Memory) -> Result<Address> {
    let len = Address::packed_len(address.bytes(Address::PREFIX_LEN)?)?;
    Ok(Address::from_bytes(address.bytes(len)?)?)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_create(
    context: Handle<Context>,
    params: Masked<ucp_worker_params_t>,
    worker: Out<Opaque>,
) -> Status {
    guard("ucp_worker_create", || {
        worker.setter()?(hand_out(Worker::new(context.get()?, params)?));
        Ok(UCS_OK)
    })
}

/// It waits for the linger to deliver what was sent, and calls no callback.
#[unsafe(no_mangle)]
extern "C" fn ucp_worker_destroy(worker: Handle<Worker>) {
    guard("ucp_worker_destroy", || {
        // SAFETY: this is the call that destroys it.
        let worker = unsafe { worker.take() }?;
        let lock = worker.lock.clone();
        let _lock = lock.hold();
        worker.endpoints.note_transports(&worker.usage);
        drop(worker);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_query(worker: Handle<Worker>, attr: Masked<ucp_worker_attr_t>) -> Status {
    on_worker("ucp_worker_query", worker, |worker| {
        let attr = attr.fields(WORKER_ATTRS)?;
        if attr.has(UCP_WORKER_ATTR_FIELD_ADDRESS) {
            let flags =
                field!(attr, UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS, address_flags).unwrap_or(0);
            let is_net_only = flags & UCP_WORKER_ADDRESS_FLAG_NET_ONLY != 0;
            let address =
                worker.engine.address().without(if is_net_only { &WITHIN_HOST } else { &[] });
            answer!(attr, UCP_WORKER_ATTR_FIELD_ADDRESS, address = copy_out(address.as_bytes())?);
            answer!(attr, UCP_WORKER_ATTR_FIELD_ADDRESS, address_length = address.as_bytes().len());
        }
        answer!(attr, UCP_WORKER_ATTR_FIELD_THREAD_MODE, thread_mode = worker.thread_mode);
        answer!(attr, UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER, max_am_header = MAX_HEADER);
        answer!(attr, UCP_WORKER_ATTR_FIELD_NAME, name = worker.name);
        answer!(attr, UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING, max_debug_string = MAX_INFO_STRING);
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_get_address(
    worker: Handle<Worker>,
    address: Out<Opaque>,
    len: Out<usize>,
) -> Status {
    on_worker("ucp_worker_get_address", worker, |worker| {
        let (bytes, set_len) = (worker.engine.address().as_bytes(), len.setter()?);
        address.setter()?(copy_out(bytes)?);
        set_len(bytes.len());
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_release_address(_: Handle<Worker>, address: Memory) {
    guard("ucp_worker_release_address", || free(address))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_address_query(
    address: Memory,
    attr: Masked<ucp_worker_address_attr_t>,
) -> Status {
    guard("ucp_worker_address_query", || {
        let (attr, id) = (attr.fields(ADDRESS_ATTRS)?, read_address(address)?.worker());
        answer!(attr, UCP_WORKER_ADDRESS_ATTR_FIELD_UID, worker_uid = id.get());
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_progress(worker: Handle<Worker>) -> c_uint {
    crate::failure::guard_hot("ucp_worker_progress", || Ok(worker.get()?.progress() as c_uint))
}
