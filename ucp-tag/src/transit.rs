//! Unexpected messages whose bytes a receive is bringing into memory that is not their final place.
//!
//! That is a [deferred](crate::deferred) send which is being fetched, or the message of a receive that the
//! program has dropped. Either stands in the unexpected queue as any other does. A receive that takes it
//! waits here until the bytes have come.

use ucp_core::{Answer, Core, Envelope, Handle, Id, Keeper, Kept, Op};
use uct_api::{EndpointId, Error, ErrorKind};

use crate::Tags;
use crate::arrival::{Arrival, Claim, Content};
use crate::matching::Bookmark;
use crate::tags::Stage;

#[derive(Debug)]
pub(crate) struct Transit {
    /// The endpoint that it counts against. A message that was given back has none, since the program chose its
    /// size and its sender has been answered.
    ep: EndpointId,
    envelope: Envelope,
    /// The send to answer at the match.
    sync: Option<Id>,
    bookmark: Option<Bookmark>,
    state: State,
}

#[derive(Debug)]
enum State {
    /// With the receive that has taken it, if one has.
    Arriving(Option<Op>),
    /// It was claimed before its bytes came, or they have not all come.
    Arrived(Vec<u8>, Result<(), Error>),
}

impl Transit {
    pub(crate) fn new(
        ep: EndpointId,
        envelope: Envelope,
        sync: Option<Id>,
        at: Option<Bookmark>,
    ) -> Self {
        Self { ep, envelope, sync, bookmark: at, state: State::Arriving(None) }
    }
}

impl Tags {
    /// Makes the message that a dropped receive had matched the next receive's. Its bytes must be
    /// [handed](ucp_core::Requests::hand_bytes_to) to the keeper.
    pub fn give_back(&mut self, core: &mut Core, sequence: u64, envelope: Envelope) -> Keeper {
        let key = self.transits.insert(Transit::new(EndpointId::NONE, envelope, None, None));
        self.match_again(core, key, sequence);
        Keeper { protocol: Self::ID, key }
    }

    fn match_again(&mut self, core: &mut Core, key: Id, sequence: u64) {
        let Some(transit) = self.transits.get_mut(key) else { return };
        let envelope @ Envelope { tag, len, source, .. } = transit.envelope;
        let arrival = Arrival { ep: transit.ep, content: Content::InTransit { key, len } };
        if let Some(receive) = self.posted.take(tag, source) {
            self.receive_claimed(core, Claim { envelope, sequence, arrival }, receive.0);
        } else {
            transit.bookmark = Some(self.unexpected.put_back(tag, source, sequence, arrival));
            self.tell_probes(core, envelope);
        }
    }

    /// The bytes of a message in transit have come, or as many as will.
    pub(crate) fn end_transit(&mut self, core: &mut Core, kept: Kept) {
        let Kept { keeper: Keeper { key, .. }, bytes, result } = kept;
        let Some(transit) = self.transits.get_mut(key) else { return };
        let queued = transit.bookmark.and_then(|bookmark| self.unexpected.at(bookmark));
        if let Some(entry) = queued.filter(|_| result.is_ok()) {
            entry.message.content = Content::whole(bytes, transit.sync);
            self.transits.remove(key);
        } else if let State::Arriving(Some(op)) =
            std::mem::replace(&mut transit.state, State::Arrived(bytes, result))
        {
            self.await_transit(core, key, op);
        }
    }

    /// Has `op` receive the message as soon as its bytes are there.
    pub(crate) fn await_transit(&mut self, core: &mut Core, key: Id, mut op: Op) {
        if let Some(State::Arriving(receive)) = self.transits.get_mut(key).map(|t| &mut t.state) {
            op.set_state(Stage::InTransit(key));
            *receive = Some(op);
            return;
        }
        let Some(Transit { ep, envelope, sync, state: State::Arrived(bytes, result), .. }) =
            self.transits.remove(key)
        else {
            let cause = "the message was claimed from another worker";
            return core.requests.fail(op, Error::new(ErrorKind::InvalidInput, cause));
        };
        op.fill_anew(bytes[..].into());
        match result {
            Ok(()) => core.requests.received(op, envelope),
            Err(error) => core.requests.fail(op, error),
        }
        if let Some(id) = sync {
            core.answer(ep, id, Answer::Ats);
        }
        core.endpoints.release(ep, Self::ID, envelope.len);
    }

    /// Withdraws a matched receive whose bytes are going to another buffer. The next receive gets them.
    pub fn withdraw_from_transit(&mut self, core: &mut Core, handle: &Handle) -> Option<Op> {
        let (_, Stage::InTransit(key)) =
            core.requests.state(handle).filter(|_| !handle.is_complete())?
        else {
            return None;
        };
        let State::Arriving(receive) = &mut self.transits.get_mut(key)?.state else { return None };
        let mut op = receive.take()?;
        op.clear_match();
        self.match_again(core, key, op.sequence());
        Some(op)
    }
}
