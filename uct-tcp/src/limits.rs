//! The transport's limits.
//!
//! A *stranger* is an accepted socket, on a worker's port or a listener, that has not finished its
//! handshake. It holds at most one handshake message, of up to
//! [`MAX_PRIVATE_DATA`](uct_api::MAX_PRIVATE_DATA) bytes. A dialler whose socket is evicted is told
//! to retry, so being stopped for a while does not fail its links.

use std::time::Duration;

/// The longest message. It takes one write, and is whole before it is delivered.
pub const MAX_MESSAGE: usize = 256 << 10;

/// The most that a zero-copy send writes before the connection's other links get a turn. An abort
/// copies at most this much of its source.
pub const MAX_CHUNK: usize = 1 << 20;

/// A connection's links are busy while it holds this many bytes that the kernel has not taken.
pub const BUSY_BACKLOG: usize = 256 << 10;

/// How many unread bytes a peer's kernel is trusted to hold, whatever its rwnd. A connection's
/// links are busy once both are used up.
pub const PEER_BUFFER: usize = 512 << 10;

/// A connection fails if its peer opens a link while leaving this many bytes unread.
pub const MAX_BACKLOG: usize = 16 << 20;

/// How long a connection that has lost its last link waits for the peer to close it too.
pub const LINGER: Duration = Duration::from_secs(10);

/// The most IP addresses in a worker's address.
pub const MAX_ADDRESSES: usize = 32;

/// The most interfaces of a worker that are paths of their own. All others together are one more.
pub const MAX_INTERFACES: usize = 7;

/// The most socket addresses that one dial tries. A link-local address is one for each interface.
pub const MAX_PATHS: usize = 64;

/// How long a path may stay silent before the next is tried beside it.
pub const PATH_DELAY: Duration = Duration::from_millis(100);

/// How often a link is set up afresh because the peer asked for that.
pub const MAX_RETRIES: u32 = 12;

/// The most unfinished handshakes on one port. Further clients wait in the kernel's backlog until
/// one finishes, or is past its grace period and can be evicted.
pub const MAX_STRANGERS: usize = 256;

/// The grace period of a socket that has not sent its hello.
pub const SILENT_GRACE: Duration = Duration::from_millis(25);

/// The grace period of a socket that has sent its hello, and needs a round trip to go on.
pub const HELLO_GRACE: Duration = Duration::from_secs(1);

/// How long after its grace period an unfinished handshake is dropped, even if there is room.
pub const STRANGER_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a connection request waits to be accepted or rejected.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(300);
