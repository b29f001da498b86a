//! The system calls that `rustix` and `socket2` do not offer.

use crate::net::sys::mem::MaybeUninit;
use std::ffi::{CStr, c_int};
use std::net::IpAddr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;
use std::{io, mem, ptr};

use uct_api::Error;
use uct_api::Scatter;

use super::host::Interface;
use super::liveness::AckState;

/// From Linux 6.15.
const TCP_RTO_MAX_MS: c_int = 44;
/// Which 32-bit word of `struct tcp_info` is `tcpi_snd_wnd`, from Linux 5.4. Not every libc has it.
const TCPI_SND_WND: usize = 57;

fn check(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Each IP address of each interface that is up.
pub(crate) fn interfaces() -> Result<Vec<Interface>, Error> {
    let mut list = ptr::null_mut();
    // SAFETY: `list` is a place for the result.
    let listed = check(unsafe { libc::getifaddrs(&mut list) });
    listed.map_err(|error| Error::os("listing network interfaces", error))?;
    let (mut interfaces, mut next) = (Vec::new(), list);
    // SAFETY: until it is freed, the list's entries are valid, their names are C strings, and their
    // addresses are null or as long as their families say. Nothing that is kept points into it.
    unsafe {
        while let Some(entry) = next.as_ref() {
            next = entry.ifa_next;
            let has = |flag: c_int| entry.ifa_flags & flag as u32 != 0;
            if let Some((ip, scope)) = read_address(entry.ifa_addr).filter(|_| has(libc::IFF_UP)) {
                interfaces.push(Interface {
                    name: CStr::from_ptr(entry.ifa_name).to_string_lossy().into_owned(),
                    ip,
                    mask: read_address(entry.ifa_netmask).map(|(mask, _)| mask),
                    scope,
                    is_loopback: has(libc::IFF_LOOPBACK),
                    nic: Default::default(),
                });
            }
        }
        libc::freeifaddrs(list);
    }
    Ok(interfaces)
}

/// An IP address and its scope.
///
/// # Safety
/// `address` is null, or points to a socket address that is as long as its family says.
unsafe fn read_address(address: *const libc::sockaddr) -> Option<(IpAddr, u32)> {
    // SAFETY: each arm reads the type that the family names.
    unsafe {
        match c_int::from(address.as_ref()?.sa_family) {
            libc::AF_INET => {
                let address = address.cast::<libc::sockaddr_in>().read_unaligned();
                Some((address.sin_addr.s_addr.to_ne_bytes().into(), 0))
            }
            libc::AF_INET6 => {
                let address = address.cast::<libc::sockaddr_in6>().read_unaligned();
                Some((address.sin6_addr.s6_addr.into(), address.sin6_scope_id))
            }
            _ => None,
        }
    }
}

/// How many of the bytes that were written the peer's kernel has not acknowledged.
pub(crate) fn unacknowledged(fd: BorrowedFd<'_>) -> io::Result<u64> {
    let mut bytes: c_int = 0;
    // SAFETY: on a socket this request is `SIOCOUTQ`, which writes one `int`.
    check(unsafe { libc::ioctl(fd.as_raw_fd(), libc::TIOCOUTQ, &mut bytes) })?;
    Ok(bytes.unsigned_abs().into())
}

/// Throws away the input that has arrived, without copying it, and says how much that was.
pub(super) fn discard(fd: BorrowedFd<'_>) -> io::Result<usize> {
    // SAFETY: with `MSG_TRUNC`, TCP writes nothing, and the kernel checks the pointer if it would.
    let len = unsafe { libc::recv(fd.as_raw_fd(), ptr::null_mut(), 1 << 26, libc::MSG_TRUNC) };
    usize::try_from(len).map_err(|_| io::Error::last_os_error())
}

/// The front of `struct tcp_info`. What the kernel does not have is zero.
///
/// # Safety
/// `T` consists of integers.
unsafe fn tcp_info<T>(fd: BorrowedFd<'_>) -> io::Result<T> {
    // SAFETY: any bytes are a `T`, and the call writes at most `len`, which is its size.
    unsafe {
        let (mut info, mut len) = (mem::zeroed::<T>(), size_of::<T>() as libc::socklen_t);
        let to = ptr::from_mut(&mut info).cast();
        check(libc::getsockopt(fd.as_raw_fd(), libc::SOL_TCP, libc::TCP_INFO, to, &mut len))?;
        Ok(info)
    }
}

pub(crate) fn ack_state(fd: BorrowedFd<'_>) -> io::Result<AckState> {
    // SAFETY: the structure is all integers.
    let info: libc::tcp_info = unsafe { tcp_info(fd) }?;
    Ok(AckState {
        silence: Duration::from_millis(info.tcpi_last_ack_recv.into()),
        data_unacked: info.tcpi_unacked > 0 && info.tcpi_last_data_sent <= info.tcpi_last_ack_recv,
        keepalives_unacked: info.tcpi_probes,
    })
}

/// The peer's rwnd, or 0 if the kernel does not tell.
pub(crate) fn peer_rwnd(fd: BorrowedFd<'_>) -> io::Result<u64> {
    // SAFETY: the array is all integers.
    unsafe { tcp_info::<[u32; TCPI_SND_WND + 1]>(fd) }.map(|info| info[TCPI_SND_WND].into())
}

/// Bounds the time between retransmissions, and between keepalives for a zero rwnd.
pub(super) fn set_max_backoff(fd: BorrowedFd<'_>, time: Duration) -> io::Result<()> {
    set_option(fd, libc::SOL_TCP, TCP_RTO_MAX_MS, time.as_millis().clamp(1000, 120_000) as c_int)
}

/// Sets `SO_RCVLOWAT`.
pub(super) fn set_low_water_mark(fd: BorrowedFd<'_>, bytes: usize) -> io::Result<()> {
    set_option(fd, libc::SOL_SOCKET, libc::SO_RCVLOWAT, bytes.try_into().unwrap_or(c_int::MAX))
}

fn set_option(fd: BorrowedFd<'_>, level: c_int, name: c_int, value: c_int) -> io::Result<()> {
    let (from, len) = (ptr::from_ref(&value).cast(), size_of::<c_int>() as libc::socklen_t);
    // SAFETY: the call reads `len` bytes, which is the size of `value`.
    check(unsafe { libc::setsockopt(fd.as_raw_fd(), level, name, from, len) })
}

/// `readv` into as many of the pieces as one call takes. They need not be initialised, which rustix's would demand.
pub(super) fn read_scattered(
    socket: BorrowedFd<'_>,
    target: Scatter<'_>,
) -> Result<usize, rustix::io::Errno> {
    let mut iovecs = [const { MaybeUninit::uninit() }; libc::UIO_MAXIOV as usize];
    let mut count = 0;
    for (iovec, piece) in iovecs.iter_mut().zip(target.pieces()) {
        iovec.write(libc::iovec { iov_base: piece.as_ptr().cast(), iov_len: piece.len() });
        count += 1;
    }
    // SAFETY: so many iovecs are initialised, and they describe room that is ours to write.
    let len =
        unsafe { libc::readv(socket.as_raw_fd(), iovecs.as_ptr().cast::<libc::iovec>(), count) };
    usize::try_from(len).map_err(|_| {
        rustix::io::Errno::from_io_error(&std::io::Error::last_os_error())
            .unwrap_or(rustix::io::Errno::IO)
    })
}
