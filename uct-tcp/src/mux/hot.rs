//! The connection that has had the latest traffic.
//!
//! Once it has been the only busy one for a while, it leaves the epoll set and each poll reads it. That saves
//! a system call per message, and the kernel a wake-up per packet.

use super::Mux;
use crate::backoff::Traffic;
use crate::net::ConnectionId;

/// After this many empty polls, a connection is no longer hot.
const MAX_EMPTY_POLLS: u32 = 1024;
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
            None => Traffic::Idle,
            Some(_) if self.hot.is_detached() => Traffic::Single,
            Some(_) => Traffic::Mixed,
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
        if self.hot.misses >= MAX_EMPTY_POLLS {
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

    /// Updates a connection's epoll interest. If that fails the connection would hang, so it ends.
    pub(super) fn watch(&mut self, id: ConnectionId) {
        if let Some(Err(error)) = self.connections.get_mut(id).map(|connection| connection.watch())
        {
            self.end_connection(id, error);
        }
    }
}
