//! Unexpected messages whose bytes a receive is bringing into memory that is not their final place.
//!
//! That is a [deferred](crate::deferred) send which is being fetched, or the message of a receive that the
//! program has dropped. Either stands in the unexpected queue as any other does. A receive that takes it
//! waits here until the bytes have come.

use ucp_core::{Class, Control, Core, Envelope, Id, Keeper, Kind, Op, Place};
use uct_api::{Error, LinkId};

use crate::Tags;
use crate::arrival::{Arrival, Claim, Content};
use crate::matching::Bookmark;

/// Stands for the link of a message that was given back. It counts against no lane, since the program
/// chose its size and its sender has been answered.
const NO_LINK: LinkId = LinkId::new(u32::MAX, 0);

#[derive(Debug)]
pub(crate) struct Transit {
    /// The lane that it counts against.
    link: LinkId,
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
        link: LinkId,
        envelope: Envelope,
        sync: Option<Id>,
        at: Option<Bookmark>,
    ) -> Self {
        Self { link, envelope, sync, bookmark: at, state: State::Arriving(None) }
    }
}

impl Tags {
    /// Makes the message that a dropped receive had matched the next receive's. Its bytes must follow
    /// through [`on_kept`](Self::on_kept).
    pub fn give_back(&mut self, core: &mut Core, sequence: u64, envelope: Envelope) -> Keeper {
        let key = self.transits.insert(Transit::new(NO_LINK, envelope, None, None));
        self.match_again(core, key, sequence);
        Keeper::Tagged(key)
    }

    fn match_again(&mut self, core: &mut Core, key: Id, sequence: u64) {
        let Some(transit) = self.transits.get_mut(key) else { return };
        let envelope @ Envelope { tag, len, source, .. } = transit.envelope;
        let arrival = Arrival { link: transit.link, content: Content::InTransit { key, len } };
        if let Some(receive) = self.posted.take(tag, source) {
            // Only an offer leads to a rendezvous.
            let _ = self.receive_claimed(core, Claim { envelope, sequence, arrival }, receive.0);
        } else {
            transit.bookmark = Some(self.unexpected.put_back(tag, source, sequence, arrival));
            self.tell_probes(core, envelope);
        }
    }

    /// The bytes of a message in transit have come, or as many as will.
    pub fn on_kept(&mut self, core: &mut Core, key: Id, bytes: Vec<u8>, result: Result<(), Error>) {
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
            op.set_place(Place::Awaiting(key));
            *receive = Some(op);
            return;
        }
        let Some(Transit { link, envelope, sync, state: State::Arrived(bytes, result), .. }) =
            self.transits.remove(key)
        else {
            unreachable!("a message stays in the table until its one receive has it");
        };
        op.fill_anew(bytes[..].into());
        match result {
            Ok(()) => core.requests.received(op, envelope),
            Err(error) => {
                op.set_envelope(envelope);
                op.set_place(Place::Assembling(link));
                core.requests.fail(op, error);
            }
        }
        if let Some(id) = sync {
            core.lanes.reply(link, Control::new(Kind::Done, id.to_wire()));
        }
        core.lanes.release(link, Class::Tagged, envelope.len);
    }

    /// Withdraws the receive that waits for this message, which goes to the next.
    pub(crate) fn withdraw_from_transit(&mut self, core: &mut Core, key: Id) -> Option<Op> {
        let State::Arriving(receive) = &mut self.transits.get_mut(key)?.state else { return None };
        let op = receive.take()?;
        self.match_again(core, key, op.sequence());
        Some(op)
    }
}
