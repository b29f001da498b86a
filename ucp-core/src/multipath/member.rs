//! One lane of a multipath endpoint, and sending pieces of the sequence on it.

use uct_api::BufferDesc;
use uct_api::Gather;
use uct_api::{Busy, Header, LaneId, LaneUse, LinkId, Refusal, Slot, Transport, TransportId};

use super::share::Share;
use super::wire::{self, OVERHEAD, Purpose};
use crate::Interface;

/// The receiver's position on the lane is not known, so the next piece must name its own.
const UNKNOWN: u64 = u64::MAX;

/// How far the peer's sequence has come on one lane.
#[derive(Debug, Default)]
pub(super) struct Inflow {
    pub(super) position: u64,
    /// The header and the end of the bulk data that is coming.
    pub(super) bulk: Option<(Header, u64)>,
    /// The parts of the next message.
    pub(super) parts: Vec<u8>,
    /// How much has come since our last ack.
    pub(super) unacked: u64,
}

/// The messages that wait for room on a lane. They go before the sequence.
#[derive(Debug, Default)]
pub(super) struct Owed {
    pub(super) ack: bool,
    pub(super) probe: bool,
    pub(super) usage: bool,
}

/// How far a check of the lane has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Check {
    None,
    /// The peer has been asked to answer.
    Probed,
    /// It has not, so the next probe is flushed: the kernel or the device of a stopped peer still confirms that.
    WantsFlush,
    Flushing,
}

#[derive(Debug)]
pub(super) struct Member {
    pub(super) id: LaneId,
    pub(super) link: LinkId,
    pub(super) transport: TransportId,
    pub(super) bandwidth: u64,
    pub(super) usage: LaneUse,
    pub(super) is_aborted: bool,
    /// Whether the worker has been told that the peer answers here, since the last sample or probe.
    pub(super) is_heard: bool,
    pub(super) check: Check,
    pub(super) owed: Owed,
    pub(super) inflow: Inflow,
    /// What the peer takes for the position of our next piece, and for the end of our bulk data.
    position: u64,
    bulk_end: u64,
    /// How much of the message at that position has gone as parts.
    parted: usize,
    /// The starts of the bulk data that the transport is reading.
    pub(super) borrowed: Vec<u64>,
    /// There is one while the endpoint stripes over this lane.
    pub(super) share: Option<Box<Share>>,
}

impl Member {
    pub(super) fn new(id: LaneId, link: LinkId, transport: TransportId, bandwidth: u64) -> Self {
        Self {
            id,
            link,
            transport,
            bandwidth,
            usage: LaneUse::Standby,
            is_aborted: false,
            is_heard: false,
            check: Check::None,
            owed: Owed::default(),
            inflow: Inflow::default(),
            position: 0,
            bulk_end: 0,
            parted: 0,
            borrowed: Vec::new(),
            share: None,
        }
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.usage != LaneUse::Standby
    }

    #[inline]
    pub(super) fn transport<'i>(&self, all: &'i mut [Interface]) -> &'i mut dyn Transport {
        &mut *all[self.transport.index()].transport
    }

    pub(super) fn max_message(&self, all: &[Interface]) -> usize {
        all[self.transport.index()].attributes.max_message
    }

    pub(super) fn send_words(
        &self,
        all: &mut [Interface],
        kind: u8,
        word: u64,
        words: &[u64],
    ) -> Result<(), Busy> {
        let fill = &mut |slot: &mut Slot<'_>| words.iter().for_each(|&word| slot.put_word(word));
        self.transport(all).send_with(self.link, Header::new(kind, word), size_of_val(words), fill)
    }

    pub(super) fn send_owed(&mut self, all: &mut [Interface], delivered: u64) -> Result<(), Busy> {
        if self.owed.ack {
            self.send_words(all, wire::ACK, delivered, &[self.inflow.position])?;
            self.owed.ack = false;
            self.inflow.unacked = 0;
        }
        if self.owed.usage {
            let usage = wire::USES.iter().position(|&usage| usage == self.usage).unwrap_or(0);
            self.send_words(all, wire::USE, usage as u64, &[self.bandwidth])?;
            self.owed.usage = false;
        }
        if self.owed.probe {
            self.send_words(all, wire::PROBE, 0, &[])?;
            self.owed.probe = false;
            if self.check == Check::WantsFlush {
                self.transport(all).flush(self.link, Purpose::Probe.into());
                self.check = Check::Flushing;
            }
        }
        Ok(())
    }

    /// The sequence goes on from an earlier position.
    pub(super) fn rewind(&mut self) {
        self.position = UNKNOWN;
        if let Some(share) = &mut self.share {
            share.acknowledge(u64::MAX);
        }
    }

    /// Makes sure that the peer takes the next message for the one at `position`.
    #[inline]
    pub(super) fn seek(&mut self, all: &mut [Interface], position: u64) -> Result<(), Busy> {
        if self.position != position {
            self.send_words(all, wire::SEEK, position, &[])?;
            self.position = position;
            self.bulk_end = 0;
            self.parted = 0;
        }
        Ok(())
    }

    /// Notes that the lane has taken its pieces up to `end`.
    #[inline]
    pub(super) fn advance(&mut self, end: u64) {
        if let Some(share) = &mut self.share {
            share.add(self.position..end);
        }
        self.position = end;
    }

    /// Sends a message from the log, and returns its end.
    pub(super) fn send_message(
        &mut self,
        all: &mut [Interface],
        position: u64,
        header: Header,
        payload: &[u8],
    ) -> Result<u64, Busy> {
        self.seek(all, position)?;
        let (longest, transport) = (self.max_message(all), self.transport(all));
        while payload.len() - self.parted > longest {
            transport.send(
                self.link,
                Header::new(wire::PART, 0),
                &payload[self.parted..][..longest],
            )?;
            self.parted += longest;
        }
        transport.send(self.link, header, &payload[self.parted..])?;
        self.parted = 0;
        self.advance(position + payload.len() as u64 + OVERHEAD);
        Ok(self.position)
    }

    /// Sends at least one and up to `most` bytes from `position` on, of bulk data that has its `source` at `start`.
    /// Returns their end.
    ///
    /// # Safety
    /// The source must stay valid for as long as `start` is in [`borrowed`](Self::borrowed).
    pub(super) unsafe fn send_bulk(
        &mut self,
        all: &mut [Interface],
        (header, source, start): (Header, BufferDesc, u64),
        position: u64,
        most: usize,
    ) -> Result<u64, Busy> {
        let end = start + source.len() as u64;
        if (self.position, self.bulk_end) != (position, end) {
            self.send_words(all, wire::BULK, position, &[end, header.word, header.kind.into()])?;
            self.position = position;
            self.bulk_end = end;
            self.parted = 0;
        }
        let (mut chunk, data) = (
            source.part((position - start) as usize..source.len()).take_up_to(most),
            Header::new(wire::DATA, 0),
        );
        let (longest, transport) = (self.max_message(all), self.transport(all));
        // SAFETY: the caller's promise.
        match unsafe { transport.send_zcopy(self.link, data, chunk, Purpose::Chunk(start).into()) }
        {
            Ok(()) => self.borrowed.push(start),
            Err(Refusal::Busy) => return Err(Busy),
            Err(Refusal::Unsupported) => {
                chunk = chunk.take_up_to(longest);
                // SAFETY: the log has the source, so its token has not completed.
                let bytes = unsafe { Gather::new(chunk) };
                transport
                    .send_with(self.link, data, bytes.len(), &mut |slot| slot.gather(bytes))?;
            }
        }
        self.advance(position + chunk.len() as u64);
        Ok(self.position)
    }
}
