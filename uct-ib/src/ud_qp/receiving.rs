//! The receives of the UD QP.

use uct_api::Payload;

use super::{REPOST, UdQp};
use crate::Mishap;
use crate::request_id::Queue;
use crate::verbs::{Completion, GRH, RecvRequest};
use crate::verbs::{Status, Verbs};

impl<V: Verbs> UdQp<V> {
    pub(super) fn receive(&self, index: u32) -> RecvRequest {
        let id = Queue::DatagramReceive.id(u64::from(self.epoch) << 32 | u64::from(index));
        let buffer = self.receives.piece(index as usize, self.receive_size);
        RecvRequest { id, segment: buffer.segment(self.receive_size) }
    }

    /// Handles a receive's completion, and returns the datagram.
    ///
    /// # Safety
    /// It must not be used after the next [`repost`](Self::repost) or [`restart`](Self::restart).
    #[inline]
    pub(crate) unsafe fn on_received<'a>(
        &mut self,
        number: u64,
        completion: &Completion,
    ) -> Option<Payload<'a>> {
        let index = number as u32;
        if number >> 32 != u64::from(self.epoch) || index >= self.receive_count {
            return None;
        }
        if completion.status != Status::SUCCESS {
            if completion.status == Status::LOCAL_LENGTH {
                self.device.note(Mishap::Malformed);
            }
            self.broken = true;
            return None;
        }
        let buffer = self.receives.piece(index as usize, self.receive_size);
        self.spent
            .push(RecvRequest { id: completion.id, segment: buffer.segment(self.receive_size) });
        // SAFETY: the device has written that much, and the caller keeps to the rest.
        Some(unsafe { buffer.payload(GRH, completion.len as usize) })
    }

    #[inline]
    pub(crate) fn repost(&mut self) {
        if self.spent.len() >= REPOST
            && let Some(qp) = &mut self.qp
        {
            // SAFETY: the buffers outlive the QP, and their datagrams have been handled.
            self.broken |= unsafe { self.device.verbs().post_recv(qp, &self.spent) }.is_err();
            self.spent.clear();
        }
    }
}
