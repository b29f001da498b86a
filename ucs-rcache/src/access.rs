//! The rights of a registration, and which rights can serve a lookup for which.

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

    pub(crate) fn lets_peers_modify(self) -> bool {
        self.intersects(Self::REMOTE_WRITE | Self::REMOTE_ATOMIC)
    }

    /// Below [`Self::COMBINATIONS`], unless there are undefined bits.
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.bits().into()
    }

    /// The rights that may answer a lookup for these, the narrowest first. The caller may pass the
    /// region's key to a peer, so none adds a right to modify.
    pub(crate) fn served_by(self) -> impl Iterator<Item = Self> {
        let (write, read) = (Self::LOCAL_WRITE, Self::REMOTE_READ);
        let extras = [Self::empty(), write, read, write | read].into_iter();
        extras.filter(move |&extra| !self.intersects(extra)).map(move |extra| self | extra)
    }
}
