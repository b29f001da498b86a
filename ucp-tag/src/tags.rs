//! The tag protocol: its state, and what the program asks of it.

use ucp_core::Mode;
use ucp_core::{
    Awaited, Buffers, Cancellation, Core, Drained, Envelope, Handle, Id, Kept, Lane, Op,
};
use ucp_core::{OpState, Protocol, ProtocolId, Started, Table};
use uct_api::{EndpointId, EndpointMap, Error, Flow, Header, Payload, WorkerId};

use crate::arrival::{Arrival, Content};
use crate::deferred::Backlog;
use crate::fragments::Assembly;
use crate::matching::{Posted, Receive, Selector, Unexpected};
use crate::transit::Transit;
use crate::{kind, send};

/// Where a receive or a probe is kept.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stage {
    Posted(u64),
    Probing(u64),
    /// It is taking in the fragments of an eager message.
    Assembling,
    /// The bytes of its message are on their way to another buffer.
    InTransit(Id),
}

impl OpState for Stage {
    const PROTOCOL: ProtocolId = Tags::ID;
    const IS_PASSIVE: bool = true;
}

/// A receive or a probe in its queue.
#[derive(Debug)]
pub(crate) struct Waiting<const PROBE: bool>(pub(crate) Op);

impl<const PROBE: bool> Receive for Waiting<PROBE> {
    #[inline]
    fn set_key(&mut self, key: u64) {
        self.0.set_state(if PROBE { Stage::Probing(key) } else { Stage::Posted(key) });
    }
}

/// One worker's tagged messages.
#[derive(Debug)]
pub struct Tags {
    pub(crate) posted: Posted<Waiting<false>>,
    pub(crate) probes: Posted<Waiting<true>>,
    pub(crate) unexpected: Unexpected<Arrival>,
    pub(crate) assembling: EndpointMap<Assembly>,
    pub(crate) backlogs: EndpointMap<Backlog>,
    pub(crate) transits: Table<Transit>,
    pub(crate) buffers: Buffers,
}

impl Tags {
    /// Its number.
    pub const ID: ProtocolId = ProtocolId::new(0);
    /// The kind of a short message.
    pub const EAGER: u8 = kind::EAGER;
    /// That of a short synchronous message.
    pub const SYNC: u8 = kind::SYNC;

    /// Empty queues that hash with `seed`.
    pub fn new(seed: u64) -> Self {
        Self {
            posted: Posted::new(seed),
            probes: Posted::new(seed),
            unexpected: Unexpected::new(seed),
            assembling: EndpointMap::default(),
            backlogs: EndpointMap::default(),
            transits: Table::default(),
            buffers: Buffers::default(),
        }
    }

    /// The oldest unexpected message that `selector` accepts. It stays in the queue.
    pub fn probe(&mut self, selector: Selector) -> Option<Envelope> {
        let found = self.unexpected.find(selector)?;
        let entry = self.unexpected.get(found);
        Some(Envelope::new(entry.tag, entry.message.content.len(), entry.source))
    }

    /// Posts a receive for which [`find`](Self::find) has just found nothing.
    #[inline(always)]
    pub fn post(&mut self, selector: Selector, op: Op) {
        self.posted.push(selector, Waiting(op));
    }

    /// Has `op` completed when a message that `selector` accepts becomes unexpected.
    pub fn post_probe(&mut self, selector: Selector, op: Op) {
        self.probes.push(selector, Waiting(op));
    }

    /// Fails the receives and probes that wait for `source` alone or, with `None`, all of them.
    pub fn fail_waiting(&mut self, core: &mut Core, source: Option<WorkerId>, error: Error) {
        let doomed = |selector: Selector| source.is_none() || selector.source() == source;
        let receives = self.posted.remove_where(doomed).into_iter().map(|waiting| waiting.0);
        let probes = self.probes.remove_where(doomed).into_iter().map(|waiting| waiting.0);
        for op in receives.chain(probes) {
            core.requests.fail(op, error);
        }
    }

    /// The receives that no message has matched, oldest first, each with the length of its buffer.
    pub fn posted_receives(&self) -> impl Iterator<Item = (Selector, usize)> {
        self.posted.list().into_iter().map(|(selector, waiting)| (selector, waiting.0.capacity()))
    }

    /// The probes that wait for a message, oldest first.
    pub fn posted_probes(&self) -> impl Iterator<Item = Selector> {
        self.probes.list().into_iter().map(|(selector, _)| selector)
    }

    /// The unexpected messages, oldest first, and whether their bytes are still with the sender.
    pub fn unexpected_messages(&self) -> impl Iterator<Item = (Envelope, bool)> {
        self.unexpected.iter().map(|entry| {
            let content = &entry.message.content;
            (Envelope::new(entry.tag, content.len(), entry.source), content.rts().is_some())
        })
    }
}

impl Protocol for Tags {
    #[inline(always)]
    fn on_message(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        Header { kind, word: tag }: Header,
        mut payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        let mut take_id = || {
            Mode::take_id(&mut payload)
                .ok_or(Error::protocol("a tagged message lacks the id of its send"))
        };
        match kind {
            kind::EAGER | kind::SYNC => {
                let sync = (kind == kind::SYNC).then(take_id).transpose()?;
                return Ok(self.on_whole(core, ep, tag, payload, sync));
            }
            kind::FIRST => return self.on_first(core, ep, tag, payload),
            kind::MORE => return self.on_more(core, ep, payload, None),
            kind::LAST_SYNC => {
                let id = take_id()?;
                return self.on_more(core, ep, payload, Some(id));
            }
            kind::RTS => _ = self.on_rts(core, ep, tag, payload, Content::Rts)?,
            kind::DEFERRED | kind::DEFERRED_SYNC => {
                self.on_deferred(core, ep, tag, payload, kind == kind::DEFERRED_SYNC)?;
            }
            kind::RETRACT => self.on_retract(core, ep, tag, take_id()?),
            _ => return Err(ProtocolId::UNKNOWN_KIND),
        }
        Ok(Flow::Continue)
    }

    #[inline]
    fn start(&mut self, core: &mut Core, lane: &mut Lane<'_>, op: Op) -> Started {
        send::start(core, lane, op)
    }

    fn on_kept(&mut self, core: &mut Core, kept: Kept) {
        self.end_transit(core, kept);
    }

    fn cancel(&mut self, core: &mut Core, handle: &Handle) -> Cancellation {
        Cancellation::from(match core.requests.state(handle) {
            Some((_, Stage::Posted(key))) => self.posted.remove(key).map(|waiting| waiting.0),
            Some((_, Stage::Probing(key))) => self.probes.remove(key).map(|waiting| waiting.0),
            Some((_, Stage::Assembling | Stage::InTransit(_))) | None => None,
        })
    }

    fn on_room(&mut self, core: &mut Core, ep: EndpointId) {
        self.fetch_deferred(core, ep);
    }

    fn on_peer_flush(&mut self, core: &mut Core, ep: EndpointId) {
        self.hurry_deferred(core, ep);
    }

    fn on_endpoint_end(&mut self, core: &mut Core, drained: &Drained) -> bool {
        self.backlogs.remove(drained.ep());
        self.abandon_assembly(core, drained.ep(), drained.error);
        false
    }

    fn on_worker_close(&mut self, core: &mut Core, error: Error) {
        self.fail_waiting(core, None, error);
    }

    fn moved(&self, _: ProtocolId, ep: EndpointId) -> u64 {
        self.assembling.get(ep).map_or(0, |assembly| assembly.arrived as u64)
    }

    #[inline(always)]
    fn is_awaited(&self) -> bool {
        !self.posted.is_empty() || !self.probes.is_empty()
    }

    fn list_awaited(&self, ep: EndpointId, list: &mut Vec<Awaited>) {
        list.extend(self.assembling.get(ep).map(|_| (1, "message", "that has partly come".into())));
    }
}
