//! The sending side: the choice between eager and rendezvous, and the eager sends.

use ucp_core::{
    Admission, Announcement, Core, Endpoint, Lane, MAX_EAGER, Mode, Op, OpState, ProtocolId,
    Started, Transports,
};
use uct_api::{Busy, Header};

use crate::{Tags, kind};

/// The longest synchronous message that is eager. From here on, the round trip of a rendezvous is a small part of the time.
const MAX_EAGER_SYNC: usize = 64 << 10;

/// The state with which a tagged send is [submitted](Core::submit).
#[derive(Clone, Copy, Debug)]
pub struct TagSend {
    /// Its tag.
    pub tag: u64,
    /// Whether it completes only once a receive has matched it.
    pub is_sync: bool,
}

impl OpState for TagSend {
    const PROTOCOL: ProtocolId = Tags::ID;
}

/// Messages up to the [eager limit](ucp_core::Interface::eager_limit) do not wait for their receive.
#[inline]
pub(crate) fn start(core: &mut Core, lane: &mut Lane<'_>, mut op: Op) -> Started {
    let (Some(endpoint), Some(&TagSend { tag, is_sync })) =
        (core.endpoints.live(lane.ep), op.state())
    else {
        return Started::NoRoom(op);
    };
    let (len, interface) = (op.capacity(), lane.interface());
    let (limit, deferred) = match is_sync {
        true => (
            interface.eager_limit().min(MAX_EAGER_SYNC).min(interface.rkey_from.saturating_sub(1)),
            kind::DEFERRED_SYNC,
        ),
        false => (interface.eager_limit(), kind::DEFERRED),
    };
    let announce = |op, kind, mode| {
        Started::Announce(
            op,
            Announcement { header: Header::new(kind, tag), mode, is_sync, is_tagged: true },
        )
    };
    match endpoint.admission(Tags::ID) {
        _ if op.has_begun() => {}
        _ if len > limit => return announce(op, kind::RTS, Mode::OnMatch),
        _ if len >= interface.rkey_from || len > MAX_EAGER => {
            return announce(op, deferred, Mode::Deferred);
        }
        Admission::Throttled => return announce(op, deferred, Mode::Deferred),
        Admission::Wait => return Started::Waiting(op),
        Admission::Eager if is_sync && len <= lane.max_message() - 8 => {
            return announce(op, kind::SYNC, Mode::Inline);
        }
        Admission::Eager => {}
    }
    if Tags::send_eager(endpoint, lane, TagSend { tag, is_sync }, &mut op).is_err() {
        return Started::NoRoom(op);
    } else if is_sync {
        return announce(op, kind::LAST_SYNC, Mode::Inline);
    }
    core.requests.succeed(op);
    Started::Yes
}

impl Tags {
    /// Sends a message at once if it fits one of the transport's, and the [direct](Endpoint::is_direct) endpoint
    /// has credit and room.
    #[inline(always)]
    pub fn send_short(
        endpoint: &mut Endpoint,
        interfaces: &mut Transports,
        tag: u64,
        data: &[u8],
    ) -> bool {
        endpoint.spend_now(interfaces, Header::new(kind::EAGER, tag), (&[], data), 0)
    }

    /// Whether the endpoint has credit for an eager message of `len` bytes, and its transport room for all the
    /// fragments, as far as that can tell.
    pub fn has_room(endpoint: &mut Endpoint, lane: &mut Lane<'_>, len: usize) -> bool {
        endpoint.admission(Self::ID) == Admission::Eager
            && (len <= lane.max_message() || lane.reserve(len + 8).is_ok())
    }

    /// Sends the rest of `op`, which has at most [`MAX_EAGER`] bytes, in as many fragments as it takes. After [`Busy`], call it again.
    /// A synchronous one has more than fits its announcement, and keeps the last bytes for that.
    ///
    /// # Errors
    /// `Busy` if the lane has no room for what must be sent.
    pub fn send_eager(
        endpoint: &mut Endpoint,
        lane: &mut Lane<'_>,
        TagSend { tag, is_sync }: TagSend,
        op: &mut Op,
    ) -> Result<(), Busy> {
        let (len, fragment) = (op.capacity(), lane.max_message());
        if !op.has_begun() {
            // Whole cache lines, so that the later fragments are as well aligned as the buffer.
            let first = op.unsent().take_up_to(if len <= fragment && !is_sync {
                len
            } else {
                (fragment - 8) / 64 * 64
            });
            if first.len() == len {
                lane.send_gathered(Header::new(kind::EAGER, tag), &[], first)?;
            } else {
                lane.send_with(kind::FIRST, tag, 8 + first.len(), |slot| {
                    slot.gather(first);
                    slot.put_word(len as u64);
                })?;
            }
            endpoint.spend(Self::ID, len);
            op.advance(first.len());
        }
        let kept = if is_sync { fragment - 8 } else { 0 };
        while len - op.sent() > kept {
            let count = fragment.min(len - op.sent() - usize::from(is_sync));
            lane.send_gathered(Header::new(kind::MORE, 0), &[], op.unsent().take_up_to(count))?;
            op.advance(count);
        }
        Ok(())
    }
}
