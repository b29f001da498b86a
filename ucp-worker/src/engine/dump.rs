//! What a worker is waiting for, in words.

use std::fmt;

use ucp_core::{Admission, Envelope, Protocol};
use ucp_tag::Tags;
use ucp_tag::matching::Selector;
use ucp_wireup::{Role, State};
use uct_api::{EndpointId, PairId, WorkerId};

use super::{Engine, Protocols};

/// How many endpoints and peers are described. A rank of a large job may wait on thousands.
const ENDPOINTS_SHOWN: usize = 100;
/// How many receives and messages are, of each kind.
const SHOWN: usize = 16;

/// What a worker was waiting for at one moment. Display it; the wording is for people, and may change.
#[derive(Clone, Debug)]
pub struct Dump {
    worker: WorkerId,
    requests: usize,
    unexpected_bytes: usize,
    links: usize,
    closing: usize,
    /// Those that are not empty.
    awaited: Vec<Section>,
    peers: Section,
}

/// The first lines of a list.
#[derive(Clone, Debug)]
struct Section {
    title: &'static str,
    lines: Vec<String>,
    more: usize,
}

impl Section {
    fn new<T>(
        title: &'static str,
        shown: usize,
        items: impl IntoIterator<Item = T>,
        describe: impl FnMut(T) -> String,
    ) -> Self {
        let mut items = items.into_iter();
        let lines = items.by_ref().take(shown).map(describe).collect();
        Self { title, lines, more: items.count() }
    }
}

impl Engine {
    pub(crate) fn dump(&mut self) -> Dump {
        let ends = self.router.wireup.connections().map(|(ep, it)| (ep, it.role(), it.state()));
        let ends: Vec<_> = ends.filter(|end| end.2 != State::Closed).collect();
        let busy = ends.iter().filter_map(|&end| self.describe(end));
        let busy = Section::new("busy links", ENDPOINTS_SHOWN, busy, |line| line);
        let is_closing = |state| matches!(state, State::Flushing | State::Draining);
        let awaited = self.queues().into_iter().chain([busy]);
        Dump {
            worker: self.interfaces.worker(),
            requests: self.requests().in_use(),
            unexpected_bytes: self.held_bytes(),
            links: ends.len(),
            closing: ends.iter().filter(|end| is_closing(end.2)).count(),
            awaited: awaited.filter(|section| !section.lines.is_empty()).collect(),
            peers: Section::new("messages by peer", ENDPOINTS_SHOWN, self.counters(), |c| {
                c.to_string()
            }),
        }
    }

    fn queues(&self) -> [Section; 6] {
        let Protocols { tags, streams, am, .. } = &self.router.protocols;
        let receive = |(selector, room)| format!("{}, up to {room} bytes", accepted_by(selector));
        let message = |(Envelope { tag, len, source, .. }, is_rts)| {
            let place = if is_rts { ", still with the sender" } else { "" };
            format!("tag {tag:#x} from worker {source}, {len} bytes{place}")
        };
        let reads =
            |(PairId { peer, .. }, count)| format!("{} from worker {peer}", counted(count, "read"));
        let actives = Some(am.waiting()).filter(|&count| count > 0);
        [
            Section::new("posted receives", SHOWN, tags.posted_receives(), receive),
            Section::new("posted probes", SHOWN, tags.posted_probes(), accepted_by),
            Section::new("unexpected messages", SHOWN, tags.unexpected_messages(), message),
            Section::new("streams that reads wait for", SHOWN, streams.awaited(), reads),
            Section::new(
                "streams with unread bytes",
                SHOWN,
                streams.readable(),
                |PairId { peer, .. }| format!("from worker {peer}"),
            ),
            Section::new("handlers", 1, actives, |count| {
                format!("{} for the next call to progress", counted(count, "active message"))
            }),
        ]
    }

    /// `None` for an endpoint that is open and idle.
    fn describe(&mut self, (ep, role, state): (EndpointId, Role, State)) -> Option<String> {
        let endpoint = self.router.core.endpoints.get(ep)?;
        let obstacle = match endpoint.admission(Tags::ID) {
            _ if state == State::Connecting => "queued until then",
            Admission::Wait => "queued for credit",
            _ if endpoint.is_throttled() => "queued until the peer has room",
            _ => "queued for room, or behind a fence",
        };
        let mut awaited = vec![(endpoint.queued(), "operation", obstacle.to_owned())];
        self.router.protocols.list_awaited(ep, &mut awaited);
        let (held, unconfirmed) = endpoint.flushes();
        awaited.push((held, "flush request", "behind bytes that the peer has not taken".into()));
        awaited.push((unconfirmed, "flush request", "with no answer yet".into()));
        let awaited = awaited.into_iter().filter(|item| item.0 > 0);
        let mut details: String = awaited
            .map(|(count, noun, rest)| format!("; {} {rest}", counted(count, noun)))
            .collect();
        if endpoint.is_throttled() {
            details += "; the peer holds too many unexpected messages, so all sends wait for receives or for room";
        }
        if endpoint.is_throttling() {
            details += "; we hold too many unexpected messages, so the peer keeps further ones";
        }
        let state = match state {
            State::Open if details.is_empty() => return None,
            State::Open => "open",
            State::Connecting => "connecting",
            State::Flushing => "closing, once the peer has everything",
            State::Draining | State::Closed => "closing, once the transport has let go",
            _ => "changing",
        };
        let transport = endpoint.lane(&mut self.interfaces.all)?.interface().name;
        let way = if role == Role::Passive { "from" } else { "to" };
        Some(format!("{way} {} over {transport}: {state}{details}", endpoint.name()))
    }
}

fn accepted_by(selector: Selector) -> String {
    let (tag, mask, source) = selector.parts();
    let tags = match mask {
        0 => "any tag".to_owned(),
        u64::MAX => format!("tag {tag:#x}"),
        _ => format!("tag {tag:#x} under mask {mask:#x}"),
    };
    source.map_or(format!("{tags} from anyone"), |source| format!("{tags} from worker {source}"))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { worker, requests, unexpected_bytes, links, closing, awaited, peers } = self;
        write!(f, "worker {worker}: requests {requests}, unexpected bytes {unexpected_bytes}, ")?;
        write!(f, "links {links}, closing {closing}")?;
        if awaited.is_empty() {
            f.write_str("\n  no receive, message or link waits")?;
        }
        awaited.iter().chain([peers]).try_for_each(|section| section.fmt(f))
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.lines.is_empty() {
            write!(f, "\n  {}:", self.title)?;
        }
        self.lines.iter().try_for_each(|line| write!(f, "\n    {line}"))?;
        match self.more {
            0 => Ok(()),
            more => write!(f, "\n    and {more} more"),
        }
    }
}
