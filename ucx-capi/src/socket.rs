//! Socket addresses in C's form.

use std::net::SocketAddr;

use libc::sockaddr_storage;
use socket2::{SockAddr, SockAddrStorage};

use crate::abi::ucs_sock_addr_t;
use crate::failure::{Failure, Result};

pub(crate) fn from_c(address: ucs_sock_addr_t) -> Result<SocketAddr> {
    let len = (address.addrlen as usize).min(size_of::<sockaddr_storage>());
    let (bytes, mut storage) = (address.addr.bytes(len)?, SockAddrStorage::zeroed());
    // SAFETY: any bytes are a valid storage, and what the program has left out is zero.
    let address = unsafe {
        storage.view_as::<[u8; size_of::<sockaddr_storage>()]>()[..len].copy_from_slice(bytes);
        SockAddr::new(storage, len as _)
    };
    let whole = address.as_socket().filter(|&socket| SockAddr::from(socket).len() <= address.len());
    whole.ok_or_else(|| Failure::invalid("the socket address is not a whole one of IPv4 or IPv6"))
}

pub(crate) fn to_c(address: SocketAddr) -> sockaddr_storage {
    let mut storage = SockAddr::from(address).as_storage();
    // SAFETY: that is the type of the storage.
    *unsafe { storage.view_as() }
}
