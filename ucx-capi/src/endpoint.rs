//! Endpoints: making, watching, asking and closing them.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_uint;
use std::net::SocketAddr;
use std::ptr::{self, NonNull};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::time::Instant;

use ucx_facade::ErrorKind;
use ucx_facade::raw::{self, PairId, Pairing};

use crate::abi::*;
use crate::context::name_or;
use crate::failure::{Failure, Reply, Result, Verdict, guard};
use crate::pointers::{Fields, Handle, Masked, Object, Out};
use crate::request::{End, Kind};
use crate::request::{Epilogue, Options};
use crate::usage::Usage;
use crate::worker::{Worker, on_worker, read_address};
use crate::{listener, socket};

/// As long as our listeners let a client wait. One of C UCX's neither answers nor hangs up.
const DIAL_TIME: Duration = Duration::from_secs(300);
/// See [`Endpoint::await_wireup`].
const WIREUP_WAIT: Duration = Duration::from_millis(100);

type Params = Fields<ucp_ep_params_t>;
type ErrorHandler = extern "C" fn(Opaque, Opaque, Status);

/// Names an endpoint for the life of the process. The program's own come before those for replies,
/// and older ones first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Serial(u64);

impl Serial {
    fn next(is_for_replies: bool) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self(COUNT.fetch_add(1, Ordering::Relaxed) | u64::from(is_for_replies) << 63)
    }
}

pub(crate) struct Endpoint {
    /// It changes when one for replies becomes the program's own, so that its rkeys are unpacked anew.
    pub(crate) serial: Cell<Serial>,
    /// The program's own, if it has made one.
    own: OnceCell<ucx_facade::Endpoint>,
    /// What an endpoint that began as one for replies had then.
    reply: Option<Box<ucx_facade::Endpoint>>,
    worker: NonNull<Worker>,
    pub(crate) name: Cell<Name>,
    /// Also the argument of the error handler.
    pub(crate) user_data: Cell<Opaque>,
    handler: Cell<Option<ErrorHandler>>,
    error_mode: Cell<c_uint>,
    /// Those of a client or a server.
    pub(crate) sockets: Option<Box<Sockets>>,
    is_watched: Cell<bool>,
    /// Whether a flush has waited for its wireup.
    was_awaited: Cell<bool>,
    /// Whether the program has ever read its stream.
    pub(crate) has_read: Cell<bool>,
    /// How many bytes its stream had when a poll last listed it, or 0 after a read.
    pub(crate) listed: Cell<usize>,
}

#[derive(Clone, Copy)]
pub(crate) struct Sockets {
    /// Unknown to a client of rdmacm.
    pub(crate) local: Option<SocketAddr>,
    pub(crate) remote: SocketAddr,
}

impl Object for Endpoint {
    const NOUN: &str = "endpoint";
}

/// A worker's endpoints.
#[derive(Default)]
pub(crate) struct Endpoints(RefCell<BTreeMap<(PairId, Serial), Rc<Endpoint>>>);

impl Endpoints {
    /// The first of this pair, and that `suits`.
    pub(crate) fn find(
        &self,
        pair: PairId,
        suits: impl Fn(&Endpoint) -> bool,
    ) -> Option<Rc<Endpoint>> {
        let all = self.0.borrow();
        let from_here = all.range((pair, Serial(0))..).take_while(|(key, _)| key.0 == pair);
        from_here.map(|(_, endpoint)| endpoint).find(|endpoint| suits(endpoint)).cloned()
    }

    pub(crate) fn await_wireup(&self) {
        let deadline = Instant::now() + WIREUP_WAIT;
        let new: Vec<_> =
            self.0.borrow().values().filter(|it| !it.was_awaited.get()).cloned().collect();
        new.iter().for_each(|endpoint| endpoint.await_wireup(deadline));
    }

    /// Whether any is a client's or a server's.
    pub(crate) fn has_sockets(&self) -> bool {
        self.0.borrow().values().any(|endpoint| endpoint.sockets.is_some())
    }

    pub(crate) fn note_transports(&self, usage: &Usage) {
        self.0.borrow().values().for_each(|endpoint| usage.connect(endpoint.engine().transport()));
    }
}

/// Runs the body of an exported function, with the endpoint's worker to itself.
#[inline(always)]
pub(crate) fn on_endpoint<T: Verdict>(
    name: &'static str,
    endpoint: Handle<Endpoint>,
    body: impl FnOnce(&Endpoint, &Worker) -> Result<T>,
) -> T {
    guard(
        name,
        #[inline(always)]
        || {
            let endpoint = endpoint.get()?;
            let worker = endpoint.worker();
            let _lock = worker.lock.hold();
            body(endpoint, worker)
        },
    )
}

impl Endpoint {
    /// Makes the program's own, which the worker keeps until it is closed. As in UCX, an endpoint that
    /// handlers have got for replies to the same pair becomes it.
    pub(crate) fn adopt(
        worker: &Worker,
        engine: ucx_facade::Endpoint,
        sockets: Option<Sockets>,
        params: Option<Params>,
    ) -> Rc<Self> {
        worker.usage.connect(engine.transport());
        let is_for_replies = |it: &Self| it.own.get().is_none() && !it.is_watched.get();
        let endpoint = match worker.endpoints.find(raw::pair(&engine), is_for_replies) {
            Some(reply) => worker.endpoints.0.borrow_mut().remove(&reply.key()).unwrap_or(reply),
            None => Rc::new(Self::new(worker, None, sockets)),
        };
        endpoint.serial.set(Serial::next(false));
        let name = params.and_then(|params| field!(params, UCP_EP_PARAM_FIELD_NAME, name));
        endpoint.name.set(name_or(name, engine.peer()));
        endpoint.error_mode.set(params.and_then(error_mode).unwrap_or(UCP_ERR_HANDLING_MODE_NONE));
        endpoint.own.get_or_init(|| engine);
        worker.endpoints.0.borrow_mut().insert(endpoint.key(), endpoint.clone());
        if let Some(params) = params {
            endpoint.adjust(params);
        }
        endpoint
    }

    /// Makes one for a handler's replies.
    pub(crate) fn for_replies(worker: &Worker, engine: ucx_facade::Endpoint) -> Rc<Self> {
        worker.usage.connect(engine.transport());
        let name = name_or(None, engine.peer());
        let endpoint = Rc::new(Self::new(worker, Some(Box::new(engine)), None));
        endpoint.name.set(name);
        worker.endpoints.0.borrow_mut().insert(endpoint.key(), endpoint.clone());
        endpoint
    }

    fn new(
        worker: &Worker,
        reply: Option<Box<ucx_facade::Endpoint>>,
        sockets: Option<Sockets>,
    ) -> Self {
        Self {
            serial: Cell::new(Serial::next(true)),
            own: OnceCell::new(),
            reply,
            worker: worker.into(),
            name: Cell::new(worker.name),
            user_data: Cell::new(ptr::null_mut()),
            handler: Cell::new(None),
            error_mode: Cell::new(UCP_ERR_HANDLING_MODE_NONE),
            sockets: sockets.map(Box::new),
            is_watched: Cell::new(false),
            was_awaited: Cell::new(false),
            has_read: Cell::new(false),
            listed: Cell::new(0),
        }
    }

    /// Programs flush a new endpoint to have it wired up. MPICH then makes no progress on its worker, so such a flush
    /// must be over when its call returns. The peer's helper answers at once, unless that peer is stopped.
    fn await_wireup(&self, deadline: Instant) {
        if !self.was_awaited.replace(true)
            && self.sockets.is_none()
            && raw::is_unused(self.engine())
        {
            self.engine().connected().completes_by(deadline);
        }
    }

    /// What it sends through.
    #[inline(always)]
    pub(crate) fn engine(&self) -> &ucx_facade::Endpoint {
        match self.own.get() {
            Some(own) => own,
            None => self.reply.as_deref().expect("it is made with one or the other"),
        }
    }

    pub(crate) fn handle(&self) -> Opaque {
        ptr::from_ref(self).cast_mut().cast()
    }

    #[inline(always)]
    pub(crate) fn worker<'a>(&self) -> &'a Worker {
        // SAFETY: the worker owns its endpoints, and the program does not destroy it within a call.
        unsafe { self.worker.as_ref() }
    }

    fn key(&self) -> (PairId, Serial) {
        (raw::pair(self.engine()), self.serial.get())
    }

    fn adjust(&self, params: Params) {
        if let Some(handler) = field!(params, UCP_EP_PARAM_FIELD_ERR_HANDLER, err_handler) {
            self.handler.set(handler.cb);
            self.user_data.set(handler.arg);
        }
        field!(params, UCP_EP_PARAM_FIELD_USER_DATA, user_data)
            .inspect(|&data| self.user_data.set(data));
        if self.handler.get().is_some() && !self.is_watched.replace(true) {
            crate::failure::HAS_ERROR_HANDLER.store(true, Ordering::Relaxed);
            let worker = self.worker();
            let this = Rc::downgrade(&worker.endpoints.0.borrow()[&self.key()]);
            worker.after(self.engine().closed(), move |_, end| {
                this.upgrade().inspect(|endpoint| endpoint.ended(end.status));
            });
        }
    }

    /// It has ended, and the program has not closed it.
    fn ended(&self, status: Status) {
        // A peer that leaves in good order is news only to a program that follows its peers.
        let follows = self.sockets.is_some() || self.error_mode.get() != UCP_ERR_HANDLING_MODE_NONE;
        if let Some(handler) = self.handler.get().filter(|_| status != UCS_OK || follows) {
            let status = if status == UCS_OK { UCS_ERR_CONNECTION_RESET } else { status };
            handler(self.user_data.get(), self.handle(), status);
        }
    }
}

fn error_mode(params: Params) -> Option<c_uint> {
    field!(params, UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE, err_mode)
}

fn connect(worker: &Worker, params: Params) -> Result<(ucx_facade::Endpoint, Option<Sockets>)> {
    let flags = field!(params, UCP_EP_PARAM_FIELD_FLAGS, flags).unwrap_or(0);

    if !matches!(
        error_mode(params),
        None | Some(
            UCP_ERR_HANDLING_MODE_NONE
                | UCP_ERR_HANDLING_MODE_PEER
                | UCP_ERR_HANDLING_MODE_FAILOVER
        )
    ) {
        return Err(Failure::invalid("there is no such mode of error handling"));
    }
    let handler =
        field!(params, UCP_EP_PARAM_FIELD_ERR_HANDLER, err_handler).and_then(|handler| handler.cb);
    let is_patient =
        handler.is_none() && matches!(error_mode(params), None | Some(UCP_ERR_HANDLING_MODE_NONE));
    let settle = |endpoint| {
        if is_patient {
            raw::be_patient(&endpoint);
        }
        endpoint
    };
    if flags & UCP_EP_PARAMS_FLAGS_CLIENT_SERVER != 0 {
        let remote = socket::from_c(required!(params, UCP_EP_PARAM_FIELD_SOCK_ADDR, sockaddr)?)?;
        let id = worker.client_id.to_le_bytes();
        let id = if flags & UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID != 0 { &id[..] } else { &[] };
        let local = field!(params, UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR, local_sockaddr)
            .map(socket::from_c)
            .transpose()?;
        let (endpoint, local) =
            raw::dial_from(&worker.engine, (local, remote), id, DIAL_TIME.into())?;
        Ok((settle(endpoint), Some(Sockets { local, remote })))
    } else if let Some(call) = field!(params, UCP_EP_PARAM_FIELD_CONN_REQUEST, conn_request) {
        // SAFETY: accepting a connection request destroys it.
        let listener::ConnRequest { referral, sockets, .. } = *unsafe { call.take() }?;
        Ok((settle(worker.engine.accept(referral)?), Some(sockets)))
    } else {
        let address = read_address(required!(params, UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, address)?)?;
        let no_loopback = flags & UCP_EP_PARAMS_FLAGS_NO_LOOPBACK != 0;
        let pairing = if no_loopback { Pairing::NoLoopback } else { Pairing::Loopback };
        match raw::connect(&worker.engine, &address, raw::Options { pairing, is_patient }) {
            Ok(endpoint) if !raw::has_peer_gone(&endpoint) => Ok((endpoint, None)),
            Err(error) if error.kind() != ErrorKind::Refused => Err(error.into()),
            _ => Err(Failure::new(
                UCS_ERR_SHMEM_SEGMENT,
                "the worker of that address no longer exists",
            )),
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_create(
    worker: Handle<Worker>,
    params: Masked<ucp_ep_params_t>,
    endpoint: Out<Opaque>,
) -> Status {
    on_worker("ucp_ep_create", worker, |worker| {
        let (params, set) = (params.fields(EP_PARAMS)?, endpoint.setter()?);
        let (engine, sockets) = connect(worker, params)?;
        set(Endpoint::adopt(worker, engine, sockets, Some(params)).handle());
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_modify_nb(
    endpoint: Handle<Endpoint>,
    params: Masked<ucp_ep_params_t>,
) -> Reply {
    on_endpoint("ucp_ep_modify_nb", endpoint, |endpoint, _| {
        let params = params.fields(EP_PARAMS)?;
        if params.has(UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_SOCK_ADDR)
            || error_mode(params).is_some_and(|mode| mode != endpoint.error_mode.get())
        {
            return Err(Failure::invalid(
                "the peer and the mode of error handling cannot be changed",
            ));
        }
        endpoint.adjust(params);
        Ok(Reply::DONE)
    })
}

/// Closes an endpoint, which the program may not use again.
pub(crate) fn close(endpoint: Handle<Endpoint>, options: Options) -> Result<Reply> {
    let worker = endpoint.get()?.worker();
    let _lock = worker.lock.hold();
    let by_force = options.flags() & UCP_EP_CLOSE_FLAG_FORCE != 0;
    let owned = worker.endpoints.0.borrow_mut().remove(&endpoint.get()?.key());
    let owned = owned.ok_or_else(|| Failure::invalid("the endpoint was closed already"))?;
    worker.usage.connect(owned.engine().transport());
    if owned.has_read.get() {
        raw::cancel_reads(owned.engine());
    }
    owned.handler.set(None);
    if by_force {
        let closed = owned.engine().force_close();
        if closed.is_complete() && !worker.has_news_for_the_program() {
            return worker.conclude(options, Kind::Plain, None, End::new(UCS_OK, 0));
        }
        return worker.launch_last(options, None, closed);
    }
    if owned.sockets.is_some() {
        return hang_up(owned, options);
    }
    // The engine's own close would wait for long messages that nobody receives, and UCX's does not. So it
    // is left to the background, which dropping the endpoint does.
    let flush = owned.engine().flush();
    let drop_endpoint = Epilogue::new(move |_, end| {
        if owned.engine().error().is_some_and(|error| error.kind() == ErrorKind::PeerClosed) {
            end.status = UCS_OK;
        }
    });
    worker.launch_last(options, Some(drop_endpoint), flush)
}

/// Closes a client's or a server's endpoint: it flushes, and is over once the peer has ended its own.
fn hang_up(endpoint: Rc<Endpoint>, options: Options) -> Result<Reply> {
    let (worker, engine) = (endpoint.worker(), endpoint.engine());
    if engine.error().is_some() {
        return worker.launch_last(options, None, engine.flush());
    }
    let flushed = Rc::new(Cell::new(UCS_OK));
    let (closing, status) = (endpoint.clone(), flushed.clone());
    worker.after(engine.flush(), move |_, end| {
        if closing.engine().error().is_none_or(|error| error.kind() != ErrorKind::PeerClosed) {
            status.set(end.status);
        }
        raw::hang_up(closing.engine());
    });
    let ended = raw::ended(engine);
    let report = Epilogue::new(move |_, end| {
        end.status = flushed.get();
        drop(endpoint);
    });
    worker.launch_last(options, Some(report), ended)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_close_nbx(
    endpoint: Handle<Endpoint>,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    guard("ucp_ep_close_nbx", || close(endpoint, Options::new(params)?))
}

pub(crate) fn flush(endpoint: &Endpoint, options: Options) -> Result<Reply> {
    endpoint.await_wireup(Instant::now() + WIREUP_WAIT);
    if endpoint.sockets.is_none() && raw::is_unused(endpoint.engine()) {
        return endpoint.worker().conclude(options, Kind::Plain, None, End::new(UCS_OK, 0));
    }
    endpoint.worker().launch_last(options, None, endpoint.engine().flush())
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_flush_nbx(
    endpoint: Handle<Endpoint>,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    on_endpoint("ucp_ep_flush_nbx", endpoint, |endpoint, _| flush(endpoint, Options::new(params)?))
}
