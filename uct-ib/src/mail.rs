//! Sending letters.

use std::collections::VecDeque;

use smallvec::SmallVec;
use zerocopy::IntoBytes;

use crate::carrier::{Channel, FRONT, LinkKey, Peer};
use crate::verbs::Verbs;
use crate::wire::{Letter, Mailbox, Verb};

/// How many letters may wait for room. Further ones are dropped, as the network might have done.
const MAX_WAITING: usize = 1 << 14;

/// Those of resets and credit updates, which come by the thousand, are short.
type Body = SmallVec<[u8; 16]>;

#[derive(Debug)]
pub(crate) struct Mail<V: Verbs> {
    carrier: u8,
    ours: Mailbox,
    waiting: VecDeque<(Peer<V>, Letter, Body)>,
}

impl<V: Verbs> Mail<V> {
    pub(crate) fn new(carrier: u8, ours: Mailbox) -> Self {
        Self { carrier, ours, waiting: VecDeque::new() }
    }

    pub(crate) fn send(
        &mut self,
        channel: &mut Channel<V>,
        (from, to): (LinkKey, &Peer<V>),
        verb: Verb,
        body: &[u8],
    ) {
        let letter = Letter::new(verb, self.carrier, self.ours, [from, to.key]);
        let posted = self.waiting.is_empty() && post(channel, to, &letter, body);
        if !posted && self.waiting.len() < MAX_WAITING {
            self.waiting.push_back((to.clone(), letter, body.into()));
        }
    }

    #[inline]
    pub(crate) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// Sends those that there is room for now.
    pub(crate) fn catch_up(&mut self, channel: &mut Channel<V>) {
        while self.waiting.front().is_some_and(|(to, letter, body)| post(channel, to, letter, body))
        {
            self.waiting.pop_front();
        }
        if self.waiting.is_empty() {
            self.waiting = VecDeque::new();
        }
    }
}

/// Says whether the letter has had its turn.
fn post<V: Verbs>(channel: &mut Channel<V>, to: &Peer<V>, letter: &Letter, body: &[u8]) -> bool {
    if channel.room() == 0 {
        return false;
    }
    if size_of::<Letter>() + body.len() <= FRONT {
        // SAFETY: there is room, and all of it is copied.
        unsafe { channel.stage(letter.as_bytes(), body, None) };
        channel.post(to, None, true);
    // Stopped peers may hold all buffers for long, and other letters must not wait behind this one.
    } else if channel.has_buffer()
        && let Some((buffer, len)) = channel.fill_buffer(body.len(), |slot| slot.put(body))
    {
        // SAFETY: there is room, and the buffer is not reused until the posting is over.
        let posting = unsafe { channel.stage(letter.as_bytes(), &[], Some(buffer.segment(len))) };
        channel.post(to, None, true);
        channel.give_back(buffer, posting);
    }
    true
}
