//! Every WR of a worker's reliable send queues, with what it keeps alive.
//!
//! A link's WRs are over in the order posted, so each link has a list through one table. The table
//! is no larger than the CQ, which so has room even if every WR is flushed.

use std::ptr::NonNull;

use uct_api::{LinkId, Token};

use uct_ib::ops::{Buffer, Pinned, Queue};
use uct_ib::verbs::{Status, Verbs};

/// How many WRs there can be.
pub(crate) const ENTRIES: usize = 3072;

/// What is left to do when an access has succeeded on the wire.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Last {
    Nothing,
    /// Copy the buffer here.
    CopyTo(NonNull<[u8]>),
    /// Report this instead: an earlier piece has failed, and so the last is only flushed.
    Fail(Status),
}

// SAFETY: the memory is the operation's until its token completes, on whichever thread.
unsafe impl Send for Last {}

/// What a WR owns. One that owns anything is signalled.
#[derive(Debug)]
pub(crate) enum Work<V: Verbs> {
    Nothing,
    /// A WR of an access, other than the last. It owns nothing.
    Piece,
    Packet(Buffer),
    /// A packet of a zero-copy send, other than the last.
    InPlace {
        buffer: Buffer,
        _pinned: Option<Pinned<V>>,
    },
    /// The last WR of an access, which owns the memory of them all.
    Access {
        token: Token,
        pinned: Option<Pinned<V>>,
        buffer: Option<Buffer>,
        last: Last,
    },
    /// A step of the get that has this index.
    RndvGet(usize),
}

#[derive(Debug)]
struct Entry<V: Verbs> {
    link: LinkId,
    /// Changes when the entry is freed, so that a completion from a destroyed QP finds nothing.
    generation: u32,
    next: u16,
    work: Work<V>,
}

/// One link's WRs.
#[derive(Debug, Default)]
pub(crate) struct List {
    oldest: u16,
    newest: u16,
    /// How many have ever been added and taken, modulo 2¹⁶.
    pub(crate) added: u16,
    pub(crate) taken: u16,
}

impl List {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.added.wrapping_sub(self.taken).into()
    }
}

#[derive(Debug)]
pub(crate) struct Ledger<V: Verbs> {
    entries: Vec<Entry<V>>,
    free: Vec<u16>,
}

impl<V: Verbs> Ledger<V> {
    pub(crate) fn new() -> Self {
        Self { entries: Vec::new(), free: Vec::new() }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.entries.len() - self.free.len()
    }

    /// Adds a WR to a link's list, and returns its id. There must be fewer than [`ENTRIES`].
    #[inline(always)]
    pub(crate) fn add(&mut self, link: LinkId, list: &mut List, work: Work<V>) -> u64 {
        let index = self.free.pop().unwrap_or_else(|| {
            self.entries.push(Entry { link, generation: 0, next: 0, work: Work::Nothing });
            self.entries.len() as u16 - 1
        });
        match list.len() {
            0 => list.oldest = index,
            _ => self.entries[usize::from(list.newest)].next = index,
        }
        list.newest = index;
        list.added = list.added.wrapping_add(1);
        let entry = &mut self.entries[usize::from(index)];
        entry.link = link;
        entry.work = work;
        Queue::ReliableSend.id(u64::from(entry.generation) << 16 | u64::from(index))
    }

    /// The link and the work of the WR with this number, unless that has been taken.
    #[inline]
    pub(crate) fn find(&self, number: u64) -> Option<(LinkId, &Work<V>)> {
        let entry = self.entries.get(number as u16 as usize)?;
        (u64::from(entry.generation) == number >> 16).then_some((entry.link, &entry.work))
    }

    /// Takes a list's oldest WR, and returns it with its number.
    #[inline]
    pub(crate) fn take(&mut self, list: &mut List) -> Option<(u64, Work<V>)> {
        let index = (list.len() > 0).then_some(list.oldest)?;
        let entry = &mut self.entries[usize::from(index)];
        let number = u64::from(entry.generation) << 16 | u64::from(index);
        list.oldest = entry.next;
        list.taken = list.taken.wrapping_add(1);
        entry.generation = entry.generation.wrapping_add(1);
        self.free.push(index);
        Some((number, std::mem::replace(&mut entry.work, Work::Nothing)))
    }

    /// A piece of the list's oldest access has failed.
    #[cold]
    pub(crate) fn blame_access(&mut self, list: &List, status: Status) {
        let mut index = list.oldest;
        for _ in 0..list.len() {
            let entry = &mut self.entries[usize::from(index)];
            if let Work::Access { last, .. } = &mut entry.work {
                *last = Last::Fail(status);
                return;
            }
            index = entry.next;
        }
    }

    /// The links that have had WRs lately, some several times.
    pub(crate) fn recent_owners(&self) -> Vec<LinkId> {
        self.entries.iter().map(|entry| entry.link).collect()
    }
}
