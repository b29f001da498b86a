//! librdmacm's channel and identifiers, behind safe calls.

use std::ffi::c_int;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::{io, slice};

use rdma_core_sys::*;
use socket2::SockAddr;

use crate::handle::{Handle, check, configure};

/// How long the kernel looks for an address, and then for a route.
const LOOKUP_MS: c_int = 5000;

/// The owner's name for an [`Id`], which comes back in its events.
pub(super) type Key = usize;

/// A copy of an event. The original is acknowledged, since destroying an identifier waits for that.
pub(super) struct Event {
    /// Whose it is. A SIDR request is its listener's.
    pub(super) key: Key,
    pub(super) kind: rdma_cm_event_type,
    /// A negative error number, or the status of a reply.
    pub(super) status: c_int,
    pub(super) data: Vec<u8>,
    /// With a SIDR request, the new identifier that answers it.
    pub(super) client: Option<Id>,
}

#[derive(Debug)]
pub(super) struct Channel {
    library: &'static Rdmacm,
    channel: NonNull<rdma_event_channel>,
}

// SAFETY: librdmacm may be called from any thread.
unsafe impl Send for Channel {}
// SAFETY: a channel is only a descriptor.
unsafe impl Sync for Channel {}

impl Channel {
    pub(super) fn new(library: &'static Rdmacm) -> io::Result<Arc<Self>> {
        // SAFETY: it has no preconditions.
        let channel = NonNull::new(unsafe { (library.rdma_create_event_channel)() });
        let channel = Self { library, channel: channel.ok_or_else(io::Error::last_os_error)? };
        configure(channel.as_fd())?;
        Ok(Arc::new(channel))
    }

    pub(super) fn create_id(self: &Arc<Self>, key: Key) -> io::Result<Id> {
        let (mut id, context) = (ptr::null_mut(), ptr::without_provenance_mut(key));
        // SAFETY: the channel is live, and the identifier is new.
        unsafe {
            check((self.library.rdma_create_id)(
                self.channel.as_ptr(),
                &mut id,
                context,
                RDMA_PS_UDP,
            ))?;
            self.adopt(id)
        }
    }

    /// # Safety
    /// `id` must be of this channel, and have no owner.
    unsafe fn adopt(self: &Arc<Self>, id: *mut rdma_cm_id) -> io::Result<Id> {
        // SAFETY: the caller hands it over.
        let handle = unsafe { Handle::new(id, self.library.rdma_destroy_id) }?;
        Ok(Id { handle, channel: self.clone() })
    }

    pub(super) fn next_event(self: &Arc<Self>) -> io::Result<Event> {
        let mut original = ptr::null_mut();
        // SAFETY: the event and what it points to last until it is acknowledged. Its identifiers have
        // no connection, so its parameters are those of datagrams. A SIDR request's identifier is new.
        unsafe {
            check((self.library.rdma_get_cm_event)(self.channel.as_ptr(), &mut original))?;
            let rdma_cm_event { id, listen_id, event: kind, status, param } = original.read();
            let is_request = kind == RDMA_CM_EVENT_CONNECT_REQUEST;
            let key = (*if is_request { listen_id } else { id }).context.addr();
            let data = match param.ud.private_data.cast::<u8>() {
                data if data.is_null() => Vec::new(),
                data => slice::from_raw_parts(data, param.ud.private_data_len.into()).to_vec(),
            };
            (self.library.rdma_ack_cm_event)(original);
            let client = is_request.then(|| {
                // It has inherited the listener's key, and its events must not pass for the listener's.
                (*id).context = ptr::null_mut();
                self.adopt(id)
            });
            Ok(Event { key, kind, status, data, client: client.transpose()? })
        }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open for as long as the channel.
        unsafe { BorrowedFd::borrow_raw(self.channel.as_ref().fd) }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: each identifier has kept the channel, so none is left.
        unsafe { (self.library.rdma_destroy_event_channel)(self.channel.as_ptr()) }
    }
}

/// A listener, a SIDR request of ours or one of a client. Its drop takes back its unread events.
#[derive(Debug)]
pub(super) struct Id {
    handle: Handle<rdma_cm_id>,
    channel: Arc<Channel>,
}

impl Id {
    fn parts(&self) -> (&'static Rdmacm, *mut rdma_cm_id) {
        (self.channel.library, self.handle.get())
    }

    pub(super) fn listen(&mut self, address: SocketAddr, backlog: c_int) -> io::Result<()> {
        let ((library, id), address) = (self.parts(), SockAddr::from(address));
        // SAFETY: the identifier is live, and the address is only read.
        unsafe {
            check((library.rdma_bind_addr)(id, address.as_ptr().cast_mut().cast()))?;
            check((library.rdma_listen)(id, backlog))
        }
    }

    pub(super) fn resolve_address(&mut self, address: SocketAddr) -> io::Result<()> {
        let ((library, id), address) = (self.parts(), SockAddr::from(address));
        let to = address.as_ptr().cast_mut().cast();
        // SAFETY: the identifier is live, and the address is only read.
        check(unsafe { (library.rdma_resolve_addr)(id, ptr::null_mut(), to, LOOKUP_MS) })
    }

    pub(super) fn resolve_route(&mut self) -> io::Result<()> {
        let (library, id) = self.parts();
        // SAFETY: the identifier is live.
        check(unsafe { (library.rdma_resolve_route)(id, LOOKUP_MS) })
    }

    pub(super) fn connect(&mut self, data: &[u8]) -> io::Result<()> {
        let (library, id) = self.parts();
        // SAFETY: the identifier is live, and the data is copied.
        check(unsafe { (library.rdma_connect)(id, &mut parameters(data)) })
    }

    pub(super) fn accept(self, data: &[u8]) -> io::Result<()> {
        let (library, id) = self.parts();
        // SAFETY: the identifier is live, and the data is copied.
        check(unsafe { (library.rdma_accept)(id, &mut parameters(data)) })
    }

    pub(super) fn reject(self, data: &[u8]) -> io::Result<()> {
        let ((library, id), data) = (self.parts(), parameters(data));
        // SAFETY: the identifier is live, and the data is copied.
        check(unsafe { (library.rdma_reject)(id, data.private_data, data.private_data_len) })
    }

    pub(super) fn local_address(&self) -> Option<SocketAddr> {
        // SAFETY: the identifier is live, and the union is as large as its storage.
        unsafe { socket_address(&(*self.handle.get()).route.addr.__bindgen_anon_1.src_storage) }
    }

    pub(super) fn peer_address(&self) -> Option<SocketAddr> {
        // SAFETY: the identifier is live, and the union is as large as its storage.
        unsafe { socket_address(&(*self.handle.get()).route.addr.__bindgen_anon_2.dst_storage) }
    }
}

fn parameters(data: &[u8]) -> rdma_conn_param {
    let private_data_len = data.len().try_into().unwrap_or(u8::MAX);
    rdma_conn_param { private_data: data.as_ptr().cast(), private_data_len, ..Default::default() }
}

fn socket_address(storage: &sockaddr_storage) -> Option<SocketAddr> {
    let address = ptr::from_ref(storage);
    match c_int::from(storage.ss_family) {
        libc::AF_INET => {
            // SAFETY: the storage holds what its family says.
            let v4 = unsafe { address.cast::<libc::sockaddr_in>().read() };
            let ip = Ipv4Addr::from(u32::from_be(v4.sin_addr.s_addr));
            Some((ip, u16::from_be(v4.sin_port)).into())
        }
        libc::AF_INET6 => {
            // SAFETY: the storage holds what its family says.
            let v6 = unsafe { address.cast::<libc::sockaddr_in6>().read() };
            let (ip, port) = (Ipv6Addr::from(v6.sin6_addr.s6_addr), u16::from_be(v6.sin6_port));
            Some(SocketAddrV6::new(ip, port, 0, v6.sin6_scope_id).into())
        }
        _ => None,
    }
}
