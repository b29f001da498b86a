//! Gets and puts by the devices, each split over the rails by their speed.
//!
//! They are no part of the sequence. One whose lane fails is given back, for its protocol to repeat with messages.

use std::collections::VecDeque;
use std::ptr::NonNull;

use slab::Slab;
use uct_api::BufferDesc;
use uct_api::{
    Busy, DeviceAtomic, Error, ErrorKind, LaneId, LaneUse, LinkId, Refusal, RemoteAddress, Rkey,
    Sink, Token, Transport,
};

use super::Multipath;
use super::rkeys::Rkeys;
use super::wire::Purpose;
use crate::Interface;
use crate::dispatch::REPEAT;

/// Below this, a second rail saves less time than its work request takes.
pub(super) const MIN_STRIPED: usize = 256 << 10;
/// Parts are multiples of this, so that each starts as well aligned as the buffer.
const GRAIN: usize = 4 << 10;

/// What a device is to do with a buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Work {
    Put(RemoteAddress),
    Get(RemoteAddress),
    /// The buffer is an aligned word, for the old value.
    Atomic(RemoteAddress, DeviceAtomic),
    /// From this offset on.
    RndvGet(Rkey, usize),
}

impl Work {
    fn at(mut self, offset: usize) -> Self {
        match &mut self {
            Self::Put(place) | Self::Get(place) | Self::Atomic(place, _) => {
                place.address = place.address.wrapping_add(offset as u64)
            }
            Self::RndvGet(_, start) => *start += offset,
        }
        self
    }

    /// # Safety
    /// As the method of [`Transport`] that it stands for.
    pub(crate) unsafe fn start(
        self,
        transport: &mut dyn Transport,
        link: LinkId,
        buffer: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Put(to) => transport.put(link, buffer, to, token),
                Self::Get(from) => transport.get(link, from, buffer, token),
                Self::Atomic(at, operation) => {
                    transport.atomic(link, at, operation, buffer.first_piece().cast(), token)
                }
                Self::RndvGet(rkey, offset) => {
                    transport.rndv_get(link, rkey, offset, buffer, token)
                }
            }
        }
    }
}

#[derive(Debug)]
struct Transfer {
    token: Token,
    parts: usize,
    result: Result<(), Error>,
}

#[derive(Debug)]
struct Part {
    transfer: usize,
    lane: LaneId,
    work: Work,
    buffer: BufferDesc,
    /// A put is over once the target's device has the bytes, so a message on another lane could overtake them. A put
    /// on a rail is therefore followed by a get of its last byte, into this.
    read_back: Option<Vec<u8>>,
}

#[derive(Debug, Default)]
pub(super) struct Transfers {
    pub(super) rkeys: Rkeys,
    open: Slab<Transfer>,
    parts: Slab<Part>,
    /// The parts that no transport has taken yet, and the transfers that have none left.
    queued: VecDeque<usize>,
    over: Vec<usize>,
}

impl Transfers {
    pub(super) fn is_waiting(&self) -> bool {
        !self.open.is_empty()
    }

    fn end_part(&mut self, index: usize, result: Result<(), Error>) {
        let Some(Part { transfer: index, .. }) = self.parts.try_remove(index) else { return };
        let transfer = &mut self.open[index];
        match result {
            Err(error) if error.kind() == ErrorKind::Access => transfer.result = result,
            _ => transfer.result = transfer.result.and(result.map_err(|_| REPEAT)),
        }
        transfer.parts -= 1;
        if transfer.parts == 0 {
            self.over.push(index);
        }
    }

    pub(super) fn complete(&mut self, link: LinkId, sink: &mut dyn Sink) {
        for index in self.over.drain(..) {
            let Transfer { token, result, .. } = self.open.remove(index);
            sink.completed(link, token, result);
        }
    }
}

impl Multipath {
    /// # Safety
    /// As [`Transport::rndv_get`].
    pub(crate) unsafe fn rndv_get(
        &mut self,
        all: &mut [Interface],
        (rkey, offset): (Rkey, usize),
        target: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        let transfers = self.transfers.get_or_insert_default();
        let rkeys: Vec<Rkey> = transfers.rkeys.of_peer(rkey).collect();
        let ways = rkeys
            .into_iter()
            .filter_map(|rkey| Some((self.position(rkey.lane)?, Work::RndvGet(rkey, offset))))
            .collect();
        // SAFETY: the caller's promise.
        unsafe { self.transfer(all, ways, target, token) }
    }

    /// Accesses a window over the lanes for which `locate` knows how: with `stripes` all that are in use, and
    /// otherwise the ordered one.
    ///
    /// # Safety
    /// As [`Work::start`].
    pub(crate) unsafe fn access(
        &mut self,
        all: &mut [Interface],
        stripes: bool,
        mut locate: impl FnMut(&mut Interface, LinkId) -> Option<Work>,
        buffer: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        let ordered = self.ordered.map(usize::from).ok_or(Busy)?;
        let rails = (0..self.members.len()).filter(|&index| {
            stripes && buffer.len() >= MIN_STRIPED && self.members[index].usage == LaneUse::Rail
        });
        let way = |index: usize| {
            let member = &self.members[index];
            Some((index, locate(&mut all[member.transport.index()], member.link)?))
        };
        let ways = [ordered].into_iter().chain(rails).filter_map(way).collect();
        // SAFETY: the caller's promise.
        unsafe { self.transfer(all, ways, buffer, token) }
    }

    /// # Safety
    /// As [`Work::start`].
    unsafe fn transfer(
        &mut self,
        all: &mut [Interface],
        mut ways: Vec<(usize, Work)>,
        buffer: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        let transfers = self.transfers.get_or_insert_default();
        if ways.is_empty() {
            return Err(Refusal::Unsupported);
        }
        if !transfers.queued.is_empty() {
            return Err(Refusal::Busy);
        }
        if buffer.len() < MIN_STRIPED {
            ways.truncate(1);
        }
        let transfer = transfers.open.insert(Transfer { token, parts: 0, result: Ok(()) });
        let mut speed: u128 =
            ways.iter().map(|way| u128::from(self.members[way.0].bandwidth)).sum();
        let mut offset = 0;
        for (index, work) in ways {
            let (member, rest) = (&self.members[index], buffer.len() - offset);
            let len = ((rest as u128 * u128::from(member.bandwidth) / speed) as usize)
                .next_multiple_of(GRAIN)
                .min(rest);
            speed -= u128::from(member.bandwidth);
            if len == 0 {
                continue;
            }
            let buffer = buffer.part(offset..offset + len);
            let read_back =
                (matches!(work, Work::Put(_)) && member.usage == LaneUse::Rail).then(|| vec![0]);
            let part = Part { transfer, lane: member.id, work: work.at(offset), buffer, read_back };
            transfers.queued.push_back(transfers.parts.insert(part));
            transfers.open[transfer].parts += 1;
            offset += len;
        }
        self.moved += buffer.len() as u64;
        self.start_parts(all);
        Ok(())
    }

    /// Hands the queued parts to the transports that have room.
    pub(super) fn start_parts(&mut self, all: &mut [Interface]) {
        let Some(transfers) = &mut self.transfers else { return };
        for _ in 0..transfers.queued.len() {
            let Some(index) = transfers.queued.pop_front() else { break };
            let part = &transfers.parts[index];
            let member =
                self.members.iter().find(|member| member.id == part.lane && !member.is_aborted);
            let started = member.map_or(Err(Refusal::Unsupported), |member| {
                // SAFETY: the transfer's token completes only after its last part, or once all lanes have drained.
                unsafe {
                    part.work.start(
                        member.transport(all),
                        member.link,
                        part.buffer,
                        Purpose::Part(index).into(),
                    )
                }
            });
            match started {
                Ok(()) => {}
                Err(Refusal::Busy) => transfers.queued.push_back(index),
                Err(Refusal::Unsupported) => transfers.end_part(index, Err(REPEAT)),
            }
        }
    }

    pub(super) fn has_transfer_to_complete(&self) -> bool {
        self.transfers.as_ref().is_some_and(|transfers| !transfers.over.is_empty())
    }

    pub(super) fn on_part_done(&mut self, index: usize, result: Result<(), Error>) {
        let Some(transfers) = &mut self.transfers else { return };
        match transfers.parts.get_mut(index) {
            Some(Part { work: work @ Work::Put(_), buffer, read_back: Some(byte), .. })
                if result.is_ok() =>
            {
                if let Work::Put(last) = work.at(buffer.len() - 1) {
                    *work = Work::Get(last);
                }
                *buffer = NonNull::from(&mut byte[..]).into();
                transfers.queued.push_back(index);
            }
            _ => transfers.end_part(index, result),
        }
    }
}
