//! Exposing a send's buffer on every rail.
//!
//! The RTS has the rkey of the ordered lane. Those of the other rails go in a message before it, which keeps an
//! unexpected RTS as small as on a single path.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use uct_api::BufferDesc;
use uct_api::{Header, LaneId, LaneUse, LinkId, Payload, Rkey, Slot, Transport};

use super::send::Spread;
use super::transfers::MIN_STRIPED;
use super::{Multipath, wire};
use crate::Interface;

/// For how many of the peer's buffers we keep further rkeys. Any other is read over one lane.
const MAX_KNOWN: usize = 4096;
/// The most further rkeys of one buffer: they fit the shortest message that a transport may have.
const MAX_OTHERS: usize = 5;

/// The further rkeys of buffers, by the lane and the key of their first.
#[derive(Debug, Default)]
pub(super) struct Rkeys {
    ours: BTreeMap<(LaneId, u64), Vec<Rkey>>,
    theirs: BTreeMap<(LaneId, u64), Vec<Rkey>>,
}

fn name(rkey: Rkey) -> (LaneId, u64) {
    (rkey.lane, rkey.key.get())
}

impl Rkeys {
    /// All rkeys for the peer's buffer that has this one.
    pub(super) fn of_peer(&self, first: Rkey) -> impl Iterator<Item = Rkey> {
        [first].into_iter().chain(self.theirs.get(&name(first)).into_iter().flatten().copied())
    }

    pub(super) fn on_message(&mut self, header: Header, mut payload: Payload<'_>) {
        let Some(first) = payload.take_word().map(|lane| (LaneId(lane as u16), header.word)) else {
            return;
        };
        let next = || {
            let (lane, address, key) =
                (payload.take_word()?, payload.take_word()?, payload.take_word()?);
            let mut rkey = Rkey::new(address, NonZeroU64::new(key)?, true);
            rkey.lane = LaneId(lane as u16);
            Some(rkey)
        };
        if header.kind == wire::RELEASED {
            self.theirs.remove(&first);
        } else if self.theirs.len() < MAX_KNOWN {
            self.theirs.insert(first, std::iter::from_fn(next).take(MAX_OTHERS).collect());
        }
    }
}

impl Multipath {
    /// # Safety
    /// As [`Transport::expose`](uct_api::Transport::expose).
    pub(crate) unsafe fn expose(
        &mut self,
        all: &mut [Interface],
        source: BufferDesc,
    ) -> Option<Rkey> {
        let mut expose = |member: &super::member::Member| {
            // SAFETY: the caller's promise. All of the rkeys end together.
            let mut rkey = unsafe { member.transport(all).expose(member.link, source) }?;
            rkey.lane = member.id;
            Some(rkey)
        };
        let first = expose(&self.members[self.admit().ok()?])?;
        self.moved += source.len() as u64;
        let rails = self
            .members
            .iter()
            .filter(|member| member.usage == LaneUse::Rail && source.len() >= MIN_STRIPED);
        let others: Vec<Rkey> = rails.take(MAX_OTHERS).filter_map(expose).collect();
        if others.is_empty() {
            return Some(first);
        }
        let mut fill = |slot: &mut Slot<'_>| {
            slot.put_word(first.lane.0.into());
            for word in
                others.iter().flat_map(|rkey| [rkey.lane.0.into(), rkey.address, rkey.key.get()])
            {
                slot.put_word(word);
            }
        };
        // Without room for this, there is none for the RTS either, and the rkeys are released.
        let _ = self.send(
            all,
            (Header::new(wire::RKEYS, first.key.get()), Spread::OrderedLane),
            8 + 24 * others.len(),
            &mut fill,
        );
        self.transfers.get_or_insert_default().rkeys.ours.insert(name(first), others);
        Some(first)
    }

    /// Calls `end` with each rkey of a buffer whose lane is still there, and says whether all have given true.
    pub(crate) fn end_rkeys(
        &mut self,
        all: &mut [Interface],
        first: Rkey,
        mut end: impl FnMut(&mut dyn Transport, LinkId, Rkey) -> bool,
    ) -> bool {
        let others =
            self.transfers.as_ref().and_then(|transfers| transfers.rkeys.ours.get(&name(first)));
        let mut have_ended = true;
        for rkey in [first].iter().chain(others.into_iter().flatten()) {
            if let Some(member) = self.position(rkey.lane).map(|index| &self.members[index]) {
                let own = Rkey::new(rkey.address, rkey.key, rkey.prefer_get);
                have_ended &= end(member.transport(all), member.link, own);
            }
        }
        have_ended
    }

    /// Tells the peer that the further rkeys of a buffer have been released.
    pub(crate) fn forget_rkeys(&mut self, all: &mut [Interface], first: Rkey) {
        if self
            .transfers
            .as_mut()
            .and_then(|transfers| transfers.rkeys.ours.remove(&name(first)))
            .is_some()
        {
            self.outflow.log.push(Header::new(wire::RELEASED, first.key.get()), 8, |slot| {
                slot.put_word(first.lane.0.into())
            });
            self.push(all);
        }
    }
}
