//! The Unix socket of a link, and the two messages that set the link up.
//!
//! The active side sends a [`ConnRequest`] with the link's memory and its own doorbell. It may
//! write to its ring at once: the kernel keeps the descriptors even if it exits. The passive side
//! sends a [`ConnReply`] with its doorbell. After that, any byte is a wakeup.
//!
//! A side that is short of descriptors says that it closes the socket, which makes the link lean.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, ReturnFlags, SendFlags, SocketAddrUnix};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SocketFlags, SocketType};
use uct_api::{Error, ErrorKind, WorkerId};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Covers these messages, the address, and the layout of rings and doorbells.
pub(crate) const VERSION: u8 = 5;
/// What both messages start with, in every version.
pub(crate) const MAGIC: [u8; 8] = [b'u', b'c', b'x', b'-', b's', b'h', b'm', VERSION];

pub(crate) const OTHER_VERSION: Error =
    Error::new(ErrorKind::Incompatible, "the peer's shared-memory transport has another version");

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct ConnRequest {
    pub(crate) magic: [u8; 8],
    pub(crate) to: u64,
    pub(crate) secret: [u8; 16],
    pub(crate) from: u64,
    pub(crate) ticket: u64,
    /// The bit to set in the doorbell that comes with the message.
    pub(crate) bell: u64,
    /// Not zero if the socket is closed already, so that the reply belongs in the link's memory.
    pub(crate) is_lean: u64,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct ConnReply {
    magic: [u8; 8],
    status: u64,
    pub(crate) bell: u64,
    /// Not zero if the socket is being closed, and the link goes on.
    pub(crate) is_lean: u64,
}

/// The outcome of a connection request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Accepted = 0,
    WrongSecret = 1,
    Declined = 2,
    Unusable = 3,
}

impl ConnReply {
    pub(crate) fn new(status: Status, bell: usize) -> Self {
        Self { magic: MAGIC, status: status as u64, bell: bell as u64, is_lean: 0 }
    }

    /// Its form in the link's memory, which is not zero.
    pub(crate) fn to_word(self) -> u64 {
        self.bell << 8 | (self.status + 1)
    }

    pub(crate) fn from_word(word: u64) -> Option<Self> {
        Some(Self {
            magic: MAGIC,
            status: (word & 0xff).checked_sub(1)?,
            bell: word >> 8,
            is_lean: 1,
        })
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let rejected = |cause| Err(Error::new(ErrorKind::Rejected, cause));
        match self.status {
            _ if self.magic != MAGIC => Err(OTHER_VERSION),
            0 => Ok(()),
            1 => rejected("the address has the wrong secret"),
            2 => rejected("the peer takes no more links"),
            _ => rejected("the peer could not map the link's memory"),
        }
    }
}

pub(crate) const WORKER_GONE: Error = Error::new(ErrorKind::Refused, "the worker no longer exists");

pub(crate) const SOCKET_FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

pub(crate) fn socket() -> Result<OwnedFd, Error> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SOCKET_FLAGS, None)
        .map_err(|error| Error::os("creating a Unix socket", error))
}

/// The abstract name at which a worker listens.
pub(crate) fn name_of(worker: WorkerId) -> SocketAddrUnix {
    SocketAddrUnix::new_abstract_name(format!("ucx-shm-{worker}").as_bytes())
        .expect("the name is short")
}

/// Sends one message with up to two descriptors.
pub(crate) fn send(
    socket: &OwnedFd,
    message: &[u8],
    files: &[BorrowedFd<'_>],
) -> Result<(), Errno> {
    send_to(socket, None, message, files)
}

pub(crate) fn send_to(
    socket: &OwnedFd,
    name: Option<&SocketAddrUnix>,
    message: &[u8],
    files: &[BorrowedFd<'_>],
) -> Result<(), Errno> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !files.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(files));
    }
    let message = [IoSlice::new(message)];
    match name {
        Some(name) => {
            net::sendmsg_addr(socket, name, &message, &mut control, SendFlags::NOSIGNAL).map(drop)
        }
        None => net::sendmsg(socket, &message, &mut control, SendFlags::NOSIGNAL).map(drop),
    }
}

/// Wakes the peer. If its socket is full or gone, it is awake or dead already.
#[cold]
pub(crate) fn wake(socket: &OwnedFd) {
    let _ = net::send(socket, &[0], SendFlags::NOSIGNAL);
}

/// Discards one message, such as a wakeup.
pub(crate) fn discard_one(socket: &OwnedFd) {
    let _ = net::recv(socket, &mut [0; 1], RecvFlags::empty());
}

/// The result of reading a handshake message.
#[derive(Debug)]
pub(crate) enum Received<T> {
    /// A message of the right size, and its descriptors.
    Message(T, Vec<OwnedFd>),
    /// A message of another size.
    Other,
    Nothing,
    /// Our descriptor table is full. The message is still there.
    NoDescriptors,
    Disconnected,
}

pub(crate) fn receive<T: FromBytes>(socket: &OwnedFd) -> Received<T> {
    let mut bytes = [0; 2 * size_of::<ConnRequest>()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    // Descriptors that do not fit are lost with the message, so peek first.
    let flags = RecvFlags::PEEK | RecvFlags::CMSG_CLOEXEC;
    let mut peek = || net::recvmsg(socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, flags);
    // A reset is reported once, ahead of any message that the peer left.
    let peeked =
        peek().or_else(|error| if error == Errno::CONNRESET { peek() } else { Err(error) });
    let message = match peeked {
        Ok(message) if message.bytes > 0 => message,
        Err(Errno::AGAIN | Errno::INTR) => return Received::Nothing,
        _ => return Received::Disconnected,
    };
    let mut files = Vec::new();
    for part in control.drain() {
        if let RecvAncillaryMessage::ScmRights(passed) = part {
            files.extend(passed);
        }
    }
    if message.flags.contains(ReturnFlags::CTRUNC) && files.len() < 2 {
        return Received::NoDescriptors;
    }
    discard_one(socket);
    match bytes.get(..message.bytes).map(T::read_from_bytes) {
        Some(Ok(message)) => Received::Message(message, files),
        _ => Received::Other,
    }
}
