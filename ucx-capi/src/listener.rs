//! Listeners, and the clients that wait at them.

use std::ptr::{self, NonNull};
use std::rc::Rc;

use ucx_facade::{ConnectionRequest, Referral};

use crate::abi::*;
use crate::endpoint::{Endpoint, Sockets};
use crate::failure::{Failure, Result, Verdict, guard};
use crate::pointers::{Handle, Masked, Object, Out, hand_out};
use crate::socket;
use crate::worker::{Worker, on_worker};

pub(crate) struct Listener {
    engine: ucx_facade::Listener,
    worker: NonNull<Worker>,
    handler: extern "C" fn(Opaque, Opaque),
    argument: Opaque,
    /// Whether the handler wants endpoints rather than requests.
    accepts_all: bool,
}

impl Object for Listener {
    const NOUN: &str = "listener";
}

/// `ucp_conn_request_h`. It shares nothing with its worker, so any thread's worker can accept it.
pub(crate) struct ConnRequest {
    pub(crate) referral: Referral,
    pub(crate) sockets: Sockets,
    client_id: u64,
}

impl Object for ConnRequest {
    const NOUN: &str = "connection request";
}

impl Listener {
    /// Has progress serve the next client, and so on until the listener is destroyed.
    fn watch(self: &Rc<Self>, worker: &Worker) {
        let this = Rc::downgrade(self);
        worker.after(self.engine.ready(), move |worker, end| {
            let Some(listener) = this.upgrade().filter(|_| end.status == UCS_OK) else { return };
            let client = listener.engine.try_next();
            listener.watch(worker);
            if let Some(Err(failure)) = client.map(|client| listener.serve(worker, client)) {
                failure.report("accepting a client");
            }
        });
    }

    fn serve(&self, worker: &Worker, client: ConnectionRequest) -> Result<()> {
        let sockets =
            Sockets { local: Some(self.engine.address()), remote: client.client_address() };
        let handle = if self.accepts_all {
            Endpoint::adopt(worker, client.accept()?, Some(sockets), None).handle()
        } else {
            let client_id = client.private_data().try_into().map_or(0, u64::from_le_bytes);
            hand_out(ConnRequest { referral: client.refer(), sockets, client_id })
        };
        (self.handler)(handle, self.argument);
        Ok(())
    }
}

fn on_listener<T: Verdict>(
    name: &'static str,
    listener: Handle<Listener>,
    body: impl FnOnce(&Worker) -> Result<T>,
) -> T {
    guard(name, || {
        // SAFETY: the worker owns its listeners.
        let worker = unsafe { listener.get()?.worker.as_ref() };
        let _lock = worker.lock.hold();
        body(worker)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_listener_create(
    worker: Handle<Worker>,
    params: Masked<ucp_listener_params_t>,
    listener: Out<Opaque>,
) -> Status {
    on_worker("ucp_listener_create", worker, |worker| {
        let (params, set) = (params.fields(LISTENER_PARAMS)?, listener.setter()?);
        let address =
            socket::from_c(required!(params, UCP_LISTENER_PARAM_FIELD_SOCK_ADDR, sockaddr)?)?;
        let (handler, argument, accepts_all) = match (
            field!(params, UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER, accept_handler),
            field!(params, UCP_LISTENER_PARAM_FIELD_CONN_HANDLER, conn_handler),
        ) {
            (Some(ucp_listener_accept_handler_t { cb: Some(cb), arg }), None) => (cb, arg, true),
            (None, Some(ucp_listener_conn_handler_t { cb: Some(cb), arg })) => (cb, arg, false),
            _ => return Err(Failure::invalid("it takes one of accept_handler and conn_handler")),
        };
        let engine = worker.engine.listen(address)?;
        let listener =
            Rc::new(Listener { engine, worker: worker.into(), handler, argument, accepts_all });
        listener.watch(worker);
        set(Rc::as_ptr(&listener).cast_mut().cast());
        worker.listeners.borrow_mut().push(listener);
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_listener_destroy(listener: Handle<Listener>) {
    on_listener("ucp_listener_destroy", listener, |worker| {
        let address = ptr::from_ref(listener.get()?);
        worker.listeners.borrow_mut().retain(|other| Rc::as_ptr(other) != address);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_listener_query(
    listener: Handle<Listener>,
    attr: Masked<ucp_listener_attr_t>,
) -> Status {
    on_listener("ucp_listener_query", listener, |_| {
        let (attr, address) = (attr.fields(LISTENER_ATTRS)?, listener.get()?.engine.address());
        answer!(attr, UCP_LISTENER_ATTR_FIELD_SOCKADDR, sockaddr = socket::to_c(address));
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_listener_reject(listener: Handle<Listener>, call: Handle<ConnRequest>) -> Status {
    on_listener("ucp_listener_reject", listener, |_| {
        // SAFETY: this is a call that destroys it.
        listener.get()?.engine.reject(unsafe { call.take() }?.referral);
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_conn_request_query(
    call: Handle<ConnRequest>,
    attr: Masked<ucp_conn_request_attr_t>,
) -> Status {
    guard("ucp_conn_request_query", || {
        let (call, attr) = (call.get()?, attr.fields(CALL_ATTRS)?);
        let client = socket::to_c(call.sockets.remote);
        answer!(attr, UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR, client_address = client);
        answer!(attr, UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID, client_id = call.client_id);
        Ok(UCS_OK)
    })
}
