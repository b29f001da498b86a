//! The sending end: taking messages, bulk data and flushes, and getting them to the peer over whichever lanes work.

use std::collections::VecDeque;

use uct_api::BufferDesc;
use uct_api::{Busy, Error, Header, LaneUse, MAX_RESERVE, Sink, Slot, Token};

use super::log::{Log, Unsent};
use super::share::MEMORY;
use super::wire::{MALFORMED, Purpose, WINDOW};
use super::{Multipath, Pending};
use crate::Interface;

/// The bounds on a chunk of bulk data that is striped. Shorter ones even the lanes out better, and cost more calls.
const MIN_CHUNK: usize = 64 << 10;
const MAX_CHUNK: usize = 512 << 10;
/// The most in one zero-copy send over a single lane. An ack waits behind that much.
const LONE_CHUNK: usize = 1 << 20;

/// Which lanes a message may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spread {
    OrderedLane,
    AnyRail,
}

#[derive(Debug)]
struct Flush {
    position: u64,
    token: Token,
}

/// What is sent, and who waits for its arrival.
#[derive(Debug, Default)]
pub(super) struct Outflow {
    pub(super) log: Log,
    /// By rising position.
    flushes: VecDeque<Flush>,
    /// The position that the ordered lane is flushing, and the serial number of that flush.
    flushing: Option<u64>,
    serial: u64,
    /// Up to where it has flushed.
    flushed: u64,
    /// The end of what has gone over a rail. The ordered lane's flush does not cover that.
    striped: u64,
    /// Bulk data that the peer has, by its start. A transport may still be reading it.
    acked_bulk: Vec<(u64, Token)>,
    /// Whether the core is owed a `writable`.
    pub(super) was_busy: bool,
}

impl Outflow {
    pub(super) fn is_waiting(&self) -> bool {
        self.log.acked < self.log.end || !self.flushes.is_empty()
    }

    pub(super) fn distrust_flushes(&mut self) {
        self.flushing = None;
        self.flushed = 0;
    }

    pub(super) fn trim(&mut self) {
        self.log.trim();
        self.flushes.shrink_to_fit();
        self.acked_bulk.shrink_to_fit();
    }
}

impl Multipath {
    /// The ordered lane, if something new could go out at once.
    #[inline]
    pub(super) fn admit(&self) -> Result<usize, Busy> {
        let log = &self.outflow.log;
        self.ordered
            .filter(|_| log.is_sent() && log.end - log.acked < WINDOW)
            .map(usize::from)
            .ok_or(Busy)
    }

    /// The lane that would deliver `len` more bytes first, among those that take messages of `fitting` bytes.
    fn soonest(&self, all: &[Interface], len: usize, fitting: usize) -> Option<usize> {
        let fit = self
            .members
            .iter()
            .enumerate()
            .filter(|(_, member)| member.max_message(all) >= fitting);
        fit.filter_map(|(index, member)| Some((member.share.as_ref()?.finish(len), index)))
            .min()
            .map(|best| best.1)
    }

    pub(crate) fn send(
        &mut self,
        all: &mut [Interface],
        (header, spread): (Header, Spread),
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        let ordered = self.admit()?;
        let rail =
            (spread == Spread::AnyRail).then(|| self.soonest(all, capacity, capacity)).flatten();
        let (member, outflow) = (&mut self.members[rail.unwrap_or(ordered)], &mut self.outflow);
        let log = &mut outflow.log;
        member.seek(all, log.end)?;
        member.transport(all).send_with(member.link, header, capacity, &mut |slot| {
            slot.put(log.push(header, capacity, &mut *fill))
        })?;
        self.moved += log.end - log.sent;
        log.advance(log.end);
        member.advance(log.end);
        if member.usage == LaneUse::Rail {
            outflow.striped = log.end;
        }
        Ok(())
    }

    pub(crate) fn reserve(&mut self, all: &mut [Interface], len: usize) -> Result<(), Busy> {
        let ordered = self.admit()?;
        let (member, log) = (&mut self.members[ordered], &self.outflow.log);
        if log.end - log.acked + 2 * len.min(MAX_RESERVE) as u64 >= WINDOW {
            return Err(Busy);
        }
        member.seek(all, log.end)?;
        member.transport(all).reserve(member.link, len)
    }

    /// # Safety
    /// As [`Transport::send_zcopy`](uct_api::Transport::send_zcopy).
    pub(crate) unsafe fn send_zcopy(
        &mut self,
        all: &mut [Interface],
        header: Header,
        source: BufferDesc,
        token: Token,
    ) -> Result<(), Busy> {
        self.admit()?;
        self.outflow.log.push_bulk(header, source, token);
        self.moved += source.len() as u64;
        for share in self.members.iter_mut().filter_map(|member| member.share.as_mut()) {
            share.on_bulk(source.len());
        }
        self.push(all);
        Ok(())
    }

    pub(crate) fn flush(&mut self, all: &mut [Interface], token: Token, pending: &mut Pending) {
        self.outflow.flushes.push_back(Flush { position: self.outflow.log.end, token });
        self.push(all);
        self.schedule(pending);
    }

    /// Sends what the lanes have room for of the log, and has the ordered lane confirm what a flush waits for.
    pub(super) fn push(&mut self, all: &mut [Interface]) {
        let Some(ordered) = self.ordered.map(usize::from) else { return };
        while let Ok(Some((member, end))) = self.send_next(all, ordered) {
            self.outflow.log.advance(end);
            if member != ordered {
                self.outflow.striped = self.outflow.striped.max(end);
            }
        }
        let Outflow { log, flushes, flushing, serial, flushed, .. } = &mut self.outflow;
        let last =
            flushes.iter().rev().map(|flush| flush.position).find(|&position| position <= log.sent);
        if let Some(position) =
            last.filter(|&position| flushing.is_none() && position > log.acked.max(*flushed))
        {
            let member = &self.members[ordered];
            *flushing = Some(position);
            *serial += 1;
            member.transport(all).flush(member.link, Purpose::Flush(*serial).into());
        }
    }

    /// Returns the lane that has taken the next piece, and where that ends.
    fn send_next(
        &mut self,
        all: &mut [Interface],
        ordered: usize,
    ) -> Result<Option<(usize, u64)>, Busy> {
        let log = &self.outflow.log;
        let position = log.sent;
        match log.unsent().filter(|_| position - log.acked < WINDOW) {
            None => Ok(None),
            Some(Unsent::Message(header, payload)) => Ok(Some((
                ordered,
                self.members[ordered].send_message(all, position, header, payload)?,
            ))),
            Some(Unsent::Bulk(header, source, start)) => {
                let chunk =
                    (source.len() / 32).clamp(MIN_CHUNK, MAX_CHUNK).next_multiple_of(MIN_CHUNK);
                let (index, most) = self
                    .soonest(all, chunk, 0)
                    .map_or((ordered, LONE_CHUNK), |index| (index, chunk));
                // SAFETY: `complete_sends` keeps the token until no lane has borrowed the source.
                let end = unsafe {
                    self.members[index].send_bulk(all, (header, source, start), position, most)
                }?;
                Ok(Some((index, end)))
            }
        }
    }

    /// A lane that may have had some of the log is no longer used, so all of that goes again.
    pub(super) fn rewind(&mut self) {
        self.outflow.log.rewind();
        self.outflow.distrust_flushes();
        self.outflow.striped = 0;
        for member in &mut self.members {
            member.rewind();
        }
    }

    /// The peer has delivered all before `position`, and has got all before `reached` of one lane's pieces.
    pub(super) fn on_ack(
        &mut self,
        position: u64,
        (lane, reached): (usize, u64),
    ) -> Result<(), Error> {
        let Outflow { log, acked_bulk, .. } = &mut self.outflow;
        if position > log.end {
            return Err(MALFORMED);
        }
        log.acknowledge(position, |start, token| acked_bulk.push((start, token)));

        let mut shares = self.members.iter().filter_map(|member| member.share.as_ref());
        let is_old = shares.clone().map(|share| share.weight).sum::<u64>() > MEMORY;
        let all_are_busy = shares.all(|share| share.in_flight > 0);
        for (index, member) in self.members.iter_mut().enumerate() {
            let Some(share) = &mut member.share else { continue };
            let bytes =
                share.acknowledge(if index == lane { reached.max(position) } else { position });
            share.weight =
                share.weight.div_ceil(1 + u64::from(is_old)) + if all_are_busy { bytes } else { 0 };
        }
        Ok(())
    }

    /// A transport has confirmed a flush. One from before a rewind counts for nothing.
    pub(super) fn on_flushed(&mut self, serial: u64) {
        let outflow = &mut self.outflow;
        if let Some(position) = outflow.flushing.take_if(|_| serial == outflow.serial) {
            outflow.flushed = position;
        }
    }

    /// Completes the bulk sends and the flushes that are over.
    pub(super) fn complete_sends(&mut self, sink: &mut dyn Sink) {
        let Outflow { log, flushes, flushed, striped, acked_bulk, .. } = &mut self.outflow;
        let safe = if *striped <= log.acked { log.acked.max(*flushed) } else { log.acked };
        let is_free = |bulk: &mut (u64, Token)| {
            self.members.iter().all(|member| !member.borrowed.contains(&bulk.0))
        };
        for (_, token) in acked_bulk.extract_if(.., is_free) {
            sink.completed(self.link, token, Ok(()));
        }
        while let Some(flush) =
            flushes.front().filter(|flush| self.was_used && flush.position <= safe)
        {
            sink.completed(self.link, flush.token, Ok(()));
            flushes.pop_front();
        }
    }
}
