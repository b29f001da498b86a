//! The state that all links of one worker's transport share.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use uct_api::{Error, LinkId, Payload, Sink, Token};

use crate::ah_cache::AhCache;
use crate::keyed::Keyed;
use crate::link::Phase;
use crate::ops::{Frame, Link, LinkKey, Peer, Time, Timeout, UdQp};
use crate::verbs::Verbs;
use crate::wire::Opcode;
use crate::wireup_queue::WireupQueue;
use crate::{Device, Mishap};

/// What has happened to a link, to be acted on before the current or the next poll returns.
#[derive(Debug)]
pub(crate) enum Event {
    Writable,
    Completed(Token, Result<(), Error>),
    Failed(Error),
    PingWanted,
    Stopped,
    Drained,
}

/// A worker's interface to the device: its CQ, UD QP, AHs and clock, and the events of its links.
#[derive(Debug)]
pub struct Iface<V: Verbs> {
    /// The UD QP.
    pub ud_qp: UdQp<V>,
    pub(crate) wireup: WireupQueue<V>,
    pub(crate) ahs: AhCache<V>,
    pub(crate) cq: V::Cq,
    pub(crate) device: Device<V>,
    pub(crate) events: VecDeque<(LinkId, Event)>,
    /// The error that was passed to [`give_up`](Self::give_up).
    pub(crate) fatal: Option<Error>,
    pub(crate) now: Time,
    pub(crate) timeout: Timeout,
    /// For what peers must not guess, with the number of values that were drawn from it.
    pub(crate) secret: (Keyed, u64),
    /// How many events the sink has had in this call.
    pub(crate) reported: usize,
    /// How many completions have been polled. An empty poll counts as a whole CQ of them.
    pub(crate) polled: u64,
    pub(crate) cq_entries: u32,
}

/// The completions that were in the CQ at some moment. See [`Iface::has_polled`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog(u64);

impl<V: Verbs> Iface<V> {
    /// The device.
    #[inline]
    pub fn device(&self) -> &Device<V> {
        &self.device
    }

    /// Its port.
    #[inline]
    pub fn verbs(&self) -> &V {
        self.device.verbs()
    }

    /// The CQ of all the worker's QPs.
    pub fn cq(&self) -> &V::Cq {
        &self.cq
    }

    /// The time of the last tick.
    #[inline]
    pub fn now(&self) -> Time {
        self.now
    }

    /// How long peers may stay silent.
    pub fn timeout(&self) -> Timeout {
        self.timeout
    }

    /// Random bits, from the worker's seed. Those that a peer has seen tell it nothing about others.
    pub fn random(&mut self) -> u64 {
        self.secret.1 += 1;
        self.secret.0.hash_one(self.secret.1)
    }

    /// Increments an error counter of the device.
    pub fn note(&self, mishap: Mishap) {
        self.device.note(mishap);
    }

    /// Declares the device broken, which fails every link. It is for use in a tick.
    pub fn give_up(&mut self, error: Error) {
        self.fatal = Some(error);
    }

    /// The completions that have not been polled yet.
    pub fn backlog(&self) -> Backlog {
        Backlog(self.polled + u64::from(self.cq_entries))
    }

    /// Whether all of those have been polled by now.
    pub fn has_polled(&self, backlog: Backlog) -> bool {
        self.polled >= backlog.0
    }

    /// Hands a packet's messages to the sink.
    #[inline(always)]
    pub fn deliver<S>(
        &mut self,
        link: &mut Link<V, S>,
        frame: Frame,
        payload: Payload<'_>,
        sink: &mut dyn Sink,
    ) {
        match frame.deliver(link.id, payload, sink) {
            Ok(count) => self.reported += count,
            Err(error) => self.fail(link, error),
        }
    }

    pub(crate) fn send_wireup(&mut self, ends: (LinkKey, &Peer<V>), opcode: Opcode, body: &[u8]) {
        self.wireup.send(&mut self.ud_qp, ends, opcode, body);
    }

    /// Sends a few bytes to the [`on_credit`](crate::ops::TransportOps::on_credit) of the link's peer, if
    /// that is known. They may be lost, doubled or reordered.
    pub fn send_credit<S>(&mut self, link: &Link<V, S>, body: &[u8]) {
        if let (Some(peer), Phase::Accepting | Phase::Open) = (&link.peer, link.phase) {
            self.send_wireup((link.key, peer), Opcode::Credit, body);
        }
    }

    /// Reports that a link which was busy is worth trying again.
    pub fn writable(&mut self, link: LinkId) {
        self.events.push_back((link, Event::Writable));
    }

    /// Reports that an operation is over, and that the device is done with its memory.
    pub fn complete(&mut self, link: LinkId, token: Token, result: Result<(), Error>) {
        self.events.push_back((link, Event::Completed(token, result)));
    }

    /// Fails a link, unless it has ended already. [`TransportOps::stop`](crate::ops::TransportOps::stop)
    /// follows.
    #[cold]
    pub fn fail<S>(&mut self, link: &mut Link<V, S>, error: Error) {
        if link.is_alive() {
            link.phase = Phase::Failing;
            self.events.push_back((link.id, Event::Failed(error)));
        }
    }

    /// Schedules a keepalive ping.
    pub fn schedule_ping(&mut self, link: LinkId) {
        self.events.push_back((link, Event::PingWanted));
    }

    /// Reports that a link which was [stopped](crate::ops::TransportOps::stop) has completed all its
    /// tokens.
    pub fn stopped(&mut self, link: LinkId) {
        self.events.push_back((link, Event::Stopped));
    }

    /// Whether that is the newest event.
    pub(crate) fn has_just_stopped(&self, link: LinkId) -> bool {
        matches!(self.events.back(), Some(&(last, Event::Stopped)) if last == link)
    }
}
