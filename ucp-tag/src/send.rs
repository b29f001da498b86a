//! The sending side: the choice of protocol, and the eager ones.

use ucp_core::{Admission, Class, Id, Kind, Lane, MAX_EAGER, Op, Port, Work};
use uct_api::Busy;

/// How a queued send goes out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// With [`eager`]. It completes once its bytes are copied.
    Eager,
    /// With [`eager_sync`]. It completes when the receiver reports a match.
    EagerSync,
    /// As an offer, in a message of this kind.
    Rendezvous(Kind),
    /// Not yet: the lane waits for credit.
    Wait,
}

/// Chooses the protocol for the send at the front of a lane. Messages up to the port's
/// [eager limit](Port::eager_limit) do not wait for their receive.
pub fn choose(lane: &mut Lane, port: &Port, op: &Op) -> Protocol {
    if op.sent() > 0 {
        return Protocol::Eager;
    }
    let (eager, deferred, limit) = match op.work() {
        Work::SendSync => {
            let limit = port.short_limit().min(port.attributes.max_message - 8);
            (Protocol::EagerSync, Kind::DeferredSync, limit)
        }
        _ => (Protocol::Eager, Kind::Deferred, port.eager_limit()),
    };
    match lane.admission(Class::Tagged) {
        _ if op.capacity() > limit => Protocol::Rendezvous(Kind::Offer),
        Admission::Eager if op.capacity() <= MAX_EAGER => eager,
        Admission::Wait if op.capacity() <= MAX_EAGER => Protocol::Wait,
        _ => Protocol::Rendezvous(deferred),
    }
}

/// Sends a message that fits one of the transport's, on a lane that has credit.
#[inline]
pub fn short(lane: &mut Lane, port: &mut Port, tag: u64, data: &[u8]) -> Result<(), Busy> {
    port.transport.send(lane.id(), Kind::Eager.header(tag), data)?;
    lane.spend(Class::Tagged, data.len());
    Ok(())
}

/// How much room in a transport a message of `len` bytes takes at most, if it goes in fragments.
pub fn fragmented_len(len: usize) -> usize {
    len + 8
}

/// Sends the rest of `op`, in as many fragments as it takes. After [`Busy`], call it again.
pub fn eager(lane: &mut Lane, port: &mut Port, op: &mut Op) -> Result<(), Busy> {
    let (len, fragment) = (op.capacity(), port.attributes.max_message);
    if op.sent() == 0 {
        if len <= fragment {
            return short(lane, port, op.tag(), op.data());
        }
        // Whole cache lines, so that the later fragments are as well aligned as the buffer.
        let first = &op.data()[..(fragment - 8) / 64 * 64];
        let header = Kind::EagerFirst.header(op.tag());
        port.transport.send_with(lane.id(), header, 8 + first.len(), &mut |slot| {
            slot.put_word(len as u64);
            slot.put(first);
        })?;
        lane.spend(Class::Tagged, len);
        op.advance(first.len());
    }
    while op.sent() < len {
        let count = fragment.min(len - op.sent());
        let next = &op.data()[op.sent()..][..count];
        port.transport.send(lane.id(), Kind::EagerMore.header(0), next)?;
        op.advance(count);
    }
    Ok(())
}

/// Sends a short synchronous message, which the receiver's answer will name by `id`.
#[inline]
pub fn eager_sync(lane: &mut Lane, port: &mut Port, op: &Op, id: Id) -> Result<(), Busy> {
    let header = Kind::EagerSync.header(op.tag());
    port.transport.send_with(lane.id(), header, 8 + op.capacity(), &mut |slot| {
        slot.put_word(id.to_wire());
        slot.put(op.data());
    })?;
    lane.spend(Class::Tagged, op.capacity());
    Ok(())
}
