//! The rights of a registration, and which may stand in for which.

bitflags::bitflags! {
    /// What a device may do with registered memory. It may always read it for local use, so
    /// `Access::empty()` is enough for a send buffer.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Access: u8 {
        /// The local device writes it.
        const LOCAL_WRITE = 1;
        /// Peers read it.
        const REMOTE_READ = 1 << 1;
        /// Peers write it.
        const REMOTE_WRITE = 1 << 2;
        /// Peers run atomic operations on it.
        const REMOTE_ATOMIC = 1 << 3;
    }
}

impl Access {
    /// How many sets of rights there are.
    pub(crate) const COMBINATIONS: usize = Self::all().bits() as usize + 1;

    const PEERS_MODIFY: Self = Self::REMOTE_WRITE.union(Self::REMOTE_ATOMIC);

    pub(crate) fn lets_peers_modify(self) -> bool {
        self.intersects(Self::PEERS_MODIFY)
    }

    /// Whether a region with these rights may answer a lookup for `wanted`. The caller may pass
    /// the region's key to a peer, so it must not come with a right to modify as a bonus.
    #[inline]
    pub(crate) fn serves(self, wanted: Self) -> bool {
        self.intersection(wanted.union(Self::PEERS_MODIFY)) == wanted
    }
}
