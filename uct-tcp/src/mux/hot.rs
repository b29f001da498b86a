//! The connection that has had the latest traffic.
//!
//! Once it has been the only busy one for a while, it leaves the epoll set and each poll reads it. That saves
//! a system call per message, and the kernel a wake-up per packet.

use super::Mux;
use crate::net::ConnectionId;
use crate::pace::Traffic;

/// After this many polls in vain, a connection is no longer hot.
const PATIENCE: u32 = 1024;
/// After this many reads that gave bytes, with no sleep between, it leaves the epoll set.
const STREAK: u32 = 16;

#[derive(Default)]
pub(super) struct Hot {
    pub(super) connection: Option<ConnectionId>,
    misses: u32,
    streak: u32,
}

impl Hot {
    /// A message went out, so a reply is likely.
    #[inline]
    pub(super) fn expect_reply(&mut self, id: ConnectionId) {
        if *self.connection.get_or_insert(id) == id {
            self.misses = 0;
        }
    }

    pub(super) fn is_detached(&self) -> bool {
        self.streak >= STREAK
    }

    pub(super) fn release(&mut self, id: ConnectionId) {
        if self.connection == Some(id) {
            *self = Self::default();
        }
    }
}

impl Mux {
    #[inline]
    pub(crate) fn traffic(&self) -> Traffic {
        match self.hot.connection {
            None => Traffic::Nowhere,
            Some(_) if self.hot.is_detached() => Traffic::Focused,
            Some(_) => Traffic::Scattered,
        }
    }

    /// A read gave bytes.
    #[inline]
    pub(super) fn note_hit(&mut self, id: ConnectionId) {
        if self.hot.connection != Some(id) {
            self.attach_hot();
            self.hot.connection = Some(id);
        }
        self.hot.misses = 0;
        self.hot.streak = self.hot.streak.saturating_add(1);
        if self.hot.streak == STREAK {
            self.set_detached(id, true);
        }
    }

    /// A read or epoll gave nothing.
    #[inline]
    pub(super) fn note_miss(&mut self, id: ConnectionId) {
        if self.hot.connection != Some(id) {
            return;
        }
        self.hot.misses += 1;
        if self.hot.misses >= PATIENCE {
            self.attach_hot();
            self.hot.release(id);
        }
    }

    /// Puts the hot connection back into the epoll set.
    pub(super) fn attach_hot(&mut self) {
        if let (Some(id), STREAK..) = (self.hot.connection, std::mem::take(&mut self.hot.streak)) {
            self.set_detached(id, false);
        }
    }

    fn set_detached(&mut self, id: ConnectionId, detached: bool) {
        if let Some(connection) = self.connections.get_mut(id) {
            connection.is_detached = detached;
            self.watch(id);
        }
    }

    /// Brings epoll up to date with a connection. One that cannot be watched would hang, so it ends.
    pub(super) fn watch(&mut self, id: ConnectionId) {
        if let Some(Err(error)) = self.connections.get_mut(id).map(|connection| connection.watch())
        {
            self.end_connection(id, error);
        }
    }
}
