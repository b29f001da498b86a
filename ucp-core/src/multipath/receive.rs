//! The receiving end: what the lanes bring, and acknowledging it.

use uct_api::Scatter;
use uct_api::{Error, Flow, Header, LaneUse, LinkId, Payload, Sink, Token};

use super::member::Check;
use super::reorder::Piece;
use super::wire::{self, MALFORMED, Purpose, WINDOW};
use super::{Multipath, News, Pending};

/// A lane acknowledges at least once in so many bytes.
const ACK_EVERY: u64 = 64 << 10;
const ACK_EARLY: u64 = 512;

impl Multipath {
    /// The peer, or at least its host, has answered on this lane.
    #[inline]
    fn hear(&mut self, lane: usize, pending: &mut Pending) {
        let member = &mut self.members[lane];
        if !std::mem::replace(&mut member.is_heard, true) {
            pending.news.push_back((self.ep, News::Heard(member.id)));
        }
    }

    #[inline]
    pub(super) fn on_message(
        &mut self,
        lane: usize,
        header: Header,
        payload: Payload<'_>,
        pending: &mut Pending,
        sink: &mut dyn Sink,
    ) -> Result<Flow, Error> {
        self.hear(lane, pending);
        let inflow = &mut self.members[lane].inflow;
        match header.kind {
            wire::DATA => {
                let (header, _) = inflow
                    .bulk
                    .filter(|&(_, end)| inflow.position + payload.len() as u64 <= end)
                    .ok_or(MALFORMED)?;
                self.on_piece(lane, Piece { header, is_bulk: true, bytes: payload }, pending, sink)
            }
            wire::ACK..=wire::BYE => {
                self.on_control(lane, header, payload, pending).map(|()| Flow::Continue)
            }
            _ if inflow.parts.is_empty() => {
                self.on_piece(lane, Piece { header, is_bulk: false, bytes: payload }, pending, sink)
            }
            _ => {
                let mut whole = std::mem::take(&mut inflow.parts);
                payload.append_to(&mut whole);
                self.on_piece(
                    lane,
                    Piece { header, is_bulk: false, bytes: whole[..].into() },
                    pending,
                    sink,
                )
            }
        }
    }

    #[inline(never)]
    fn on_control(
        &mut self,
        lane: usize,
        Header { kind, word }: Header,
        mut payload: Payload<'_>,
        pending: &mut Pending,
    ) -> Result<(), Error> {
        let (member, bytes) = (&mut self.members[lane], payload);
        let mut next = || payload.take_word().ok_or(MALFORMED);
        match kind {
            wire::SEEK | wire::BULK if word > self.reorder.delivered + 2 * WINDOW => {
                return Err(MALFORMED);
            }
            wire::SEEK | wire::BULK => {
                member.inflow.position = word;
                member.inflow.parts = Vec::new();
                member.inflow.bulk = None;
                if kind == wire::BULK {
                    let (end, word, kind) = (next()?, next()?, next()? as u8);
                    member.inflow.bulk = Some((Header::new(kind, word), end));
                }
            }
            wire::PART if member.inflow.parts.len() + bytes.len() > wire::MAX_MESSAGE => {
                return Err(MALFORMED);
            }
            wire::PART => bytes.append_to(&mut member.inflow.parts),
            wire::PROBE => member.owed.ack = true,
            wire::ACK => {
                if member.check != Check::Flushing {
                    member.check = Check::None;
                }
                self.on_ack(word, (lane, next()?))?;
            }
            wire::USE => {
                let usage = *wire::USES.get(word as usize).ok_or(MALFORMED)?;
                member.bandwidth = next()?.clamp(1, u64::MAX >> 16);
                pending.news.push_back((self.ep, News::Chosen(member.id, usage)));
                // The peer may have stopped reading our ordered lane.
                if usage == LaneUse::Ordered && member.usage != usage {
                    self.outflow.distrust_flushes();
                }
            }
            _ => {
                self.on_ack(next()?, (lane, 0))?;
                // Otherwise more may be on its way over another lane, and the end shows when all have failed.
                if word == self.reorder.delivered {
                    pending.news.push_back((self.ep, News::Bye));
                }
            }
        }
        self.schedule(pending);
        Ok(())
    }

    #[inline]
    fn on_piece(
        &mut self,
        lane: usize,
        piece: Piece<Payload<'_>>,
        pending: &mut Pending,
        sink: &mut dyn Sink,
    ) -> Result<Flow, Error> {
        let (start, extent, had_early) =
            (self.members[lane].inflow.position, piece.extent(), self.reorder.has_early());
        let mut flow = Flow::Continue;
        self.reorder.accept(start, piece, |header, payload| {
            flow = deliver(self.link, &mut self.transfers, header, payload, sink)
        })?;
        self.count_piece(lane, extent, had_early, pending);
        Ok(flow)
    }

    /// The sender needs a prompt ack for the end of bulk data, for what it has striped, and for a gap that closes.
    #[inline]
    fn count_piece(&mut self, lane: usize, extent: u64, had_early: bool, pending: &mut Pending) {
        let member = &mut self.members[lane];
        let inflow = &mut member.inflow;
        inflow.position += extent;
        inflow.unacked += extent;
        self.moved += extent;
        let ends_bulk = inflow.bulk.is_some_and(|(_, end)| inflow.position == end);
        let every = if inflow.position < wire::YOUNG { ACK_EARLY } else { ACK_EVERY };
        if inflow.unacked >= every || ends_bulk || had_early || member.usage != LaneUse::Ordered {
            member.owed.ack = true;
            self.schedule(pending);
        }
    }

    /// Bulk data that is due goes straight to its place.
    pub(super) fn recv_in_place<'s>(
        &self,
        lane: usize,
        header: Header,
        sink: &'s mut dyn Sink,
    ) -> Option<Scatter<'s>> {
        let inflow = &self.members[lane].inflow;
        let (header, end) = inflow
            .bulk
            .filter(|_| header.kind == wire::DATA && inflow.position == self.reorder.delivered)?;
        let mut room = sink.recv_in_place(self.link, header)?;
        let len = end.saturating_sub(inflow.position).min(room.len() as u64);
        Some(room.take_up_to(len as usize))
    }

    pub(super) fn received_in_place(
        &mut self,
        lane: usize,
        len: usize,
        pending: &mut Pending,
        sink: &mut dyn Sink,
    ) -> Flow {
        let Some((header, _)) = self.members[lane].inflow.bulk else { return Flow::Continue };
        self.hear(lane, pending);
        let (flow, had_early) =
            (sink.received_in_place(self.link, header, len), self.reorder.has_early());
        self.reorder.delivered += len as u64;
        self.reorder.release(|header, payload| {
            _ = deliver(self.link, &mut self.transfers, header, payload, sink)
        });
        self.count_piece(lane, len as u64, had_early, pending);
        flow
    }

    pub(super) fn on_completion(
        &mut self,
        lane: usize,
        token: Token,
        result: Result<(), Error>,
        pending: &mut Pending,
    ) {
        let (member, purpose) = (&mut self.members[lane], Purpose::from(token));
        match purpose {
            Purpose::Chunk(start) => {
                if let Some(index) = member.borrowed.iter().position(|&other| other == start) {
                    member.borrowed.swap_remove(index);
                }
            }
            Purpose::Probe => member.check = Check::Probed,
            Purpose::Flush(serial) if result.is_ok() => self.on_flushed(serial),
            Purpose::Flush(_) => {}
            Purpose::Part(index) => self.on_part_done(index, result),
        }
        // A zero-copy send may complete before its bytes have left the host.
        if result.is_ok() && !matches!(purpose, Purpose::Chunk(_)) {
            self.hear(lane, pending);
        }
        self.schedule(pending);
    }
}

#[inline]
fn deliver(
    link: LinkId,
    transfers: &mut Option<Box<super::transfers::Transfers>>,
    header: Header,
    payload: Payload<'_>,
    sink: &mut dyn Sink,
) -> Flow {
    match header.kind {
        wire::RKEYS | wire::RELEASED => {
            transfers.get_or_insert_default().rkeys.on_message(header, payload);
            Flow::Continue
        }
        _ => sink.message(link, header, payload),
    }
}
