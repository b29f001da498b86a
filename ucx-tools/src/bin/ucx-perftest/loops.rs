//! The timed loops. They do what those of `ucx_perftest` do, step for step.
//!
//! A small message costs a few nanoseconds, so every option is a type parameter here, and each
//! combination becomes a loop of its own with everything inlined.

use anyhow::Result;
use ucx_facade::{Endpoint, Fill, RecvRequest, SendBuffer, SendRequest};

use crate::inbox::ID;
use crate::link::{Link, Mode};
use crate::meter::{Meter, Observer, Reading};
use crate::one_sided::{self, Windows};
use crate::payload::Payload;
use crate::plan::{Api, Pattern, Plan};
use crate::window::Window;

const TAG: u64 = 0x7065_7266;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Sends first.
    Client,
    Server,
    /// One process that sends to itself.
    Both,
}

impl Role {
    /// Whether this side sends, and whether it receives.
    pub(crate) fn directions(self, pattern: Pattern) -> (bool, bool) {
        let ping_pong = pattern == Pattern::PingPong;
        (ping_pong || self != Self::Server, ping_pong || self != Self::Client)
    }
}

/// One side's part in a run.
#[derive(Debug)]
pub(crate) struct Run<'a, M: Mode> {
    pub(crate) link: &'a Link<'a, M>,
    pub(crate) plan: Plan,
    pub(crate) role: Role,
    pub(crate) iterations: u64,
    pub(crate) windows: Option<&'a Windows<M>>,
}

impl<M: Mode> Run<'_, M> {
    /// Runs to the end. If it succeeds, no operation is left outstanding.
    pub(crate) fn time<P: Payload>(
        self,
        payload: &mut P,
        observer: Observer<'_>,
    ) -> Result<Reading> {
        match self.plan.test.api {
            Api::Tag => self.time_with::<Tag, P>(payload, observer),
            Api::TagSync => self.time_with::<TagSync, P>(payload, observer),
            Api::Active => self.time_with::<Active, P>(payload, observer),
            Api::Stream => self.time_with::<Bytes, P>(payload, observer),
            Api::OneSided(access) => one_sided::time(self, access, payload, observer),
        }
    }

    fn time_with<C: Calls, P: Payload>(
        self,
        payload: &mut P,
        observer: Observer<'_>,
    ) -> Result<Reading> {
        match (self.plan.test.pattern, self.role) {
            (Pattern::PingPong, Role::Client | Role::Both) => {
                self.repeat::<Ping, C, P>(payload, observer)
            }
            (Pattern::PingPong, Role::Server) => self.repeat::<Pong, C, P>(payload, observer),
            (Pattern::Stream, Role::Client) => self.repeat::<Source, C, P>(payload, observer),
            (Pattern::Stream, Role::Server) => self.repeat::<Sink, C, P>(payload, observer),
            (Pattern::Stream, Role::Both) => self.repeat::<Circuit, C, P>(payload, observer),
        }
    }

    /// Not inlined, so that each loop has the registers to itself and its own name in a profile.
    #[inline(never)]
    fn repeat<S: Step, C: Calls, P: Payload>(
        self,
        payload: &mut P,
        observer: Observer<'_>,
    ) -> Result<Reading> {
        let (sends, receives) = (Window::new(self.plan.window), Window::new(self.plan.window));
        let mut traffic = Traffic { link: self.link, payload, sends, receives };
        let mut meter = Meter::start(observer);
        for iteration in 0..self.iterations {
            S::step::<C, P, M>(&mut traffic)?;
            meter.lap(iteration)?;
        }
        traffic.drain()?;
        Ok(meter.read(self.iterations))
    }
}

/// The library calls that a test measures.
trait Calls {
    fn send<B: SendBuffer, M: Mode>(endpoint: &Endpoint<M>, buffer: B) -> SendRequest<B, M>;

    /// Starts a receive, unless the message needs none.
    #[inline(always)]
    fn receive<P: Payload, M: Mode>(
        link: &Link<'_, M>,
        payload: &mut P,
    ) -> Result<Option<RecvRequest<P::Buffer, M>>> {
        Ok(Some(link.worker.recv(TAG, payload.incoming())))
    }
}

struct Tag;

impl Calls for Tag {
    #[inline(always)]
    fn send<B: SendBuffer, M: Mode>(endpoint: &Endpoint<M>, buffer: B) -> SendRequest<B, M> {
        endpoint.send(TAG, buffer)
    }
}

struct TagSync;

impl Calls for TagSync {
    #[inline(always)]
    fn send<B: SendBuffer, M: Mode>(endpoint: &Endpoint<M>, buffer: B) -> SendRequest<B, M> {
        endpoint.send_sync(TAG, buffer)
    }
}

struct Active;

impl Calls for Active {
    #[inline(always)]
    fn send<B: SendBuffer, M: Mode>(endpoint: &Endpoint<M>, buffer: B) -> SendRequest<B, M> {
        endpoint.send_active(ID, &[], buffer)
    }

    #[inline(always)]
    fn receive<P: Payload, M: Mode>(
        link: &Link<'_, M>,
        payload: &mut P,
    ) -> Result<Option<RecvRequest<P::Buffer, M>>> {
        link.spin_until(|| link.inbox.has_message())?;
        Ok(link.inbox.take().map(|message| message.recv(payload.incoming())))
    }
}

struct Bytes;

impl Calls for Bytes {
    #[inline(always)]
    fn send<B: SendBuffer, M: Mode>(endpoint: &Endpoint<M>, buffer: B) -> SendRequest<B, M> {
        endpoint.stream_send(buffer)
    }

    #[inline(always)]
    fn receive<P: Payload, M: Mode>(
        link: &Link<'_, M>,
        payload: &mut P,
    ) -> Result<Option<RecvRequest<P::Buffer, M>>> {
        Ok(Some(link.endpoint.stream_recv(payload.incoming(), Fill::All)))
    }
}

/// What one side does in one iteration. It is not a closure because inlining those cannot be forced.
trait Step {
    fn step<C: Calls, P: Payload, M: Mode>(traffic: &mut Traffic<'_, P, M>) -> Result<()>;
}

struct Ping;

impl Step for Ping {
    #[inline(always)]
    fn step<C: Calls, P: Payload, M: Mode>(traffic: &mut Traffic<'_, P, M>) -> Result<()> {
        traffic.post_send::<C>()?;
        traffic.receive::<C>()
    }
}

struct Pong;

impl Step for Pong {
    #[inline(always)]
    fn step<C: Calls, P: Payload, M: Mode>(traffic: &mut Traffic<'_, P, M>) -> Result<()> {
        traffic.receive::<C>()?;
        traffic.post_send::<C>()
    }
}

struct Source;

impl Step for Source {
    #[inline(always)]
    fn step<C: Calls, P: Payload, M: Mode>(traffic: &mut Traffic<'_, P, M>) -> Result<()> {
        traffic.post_send::<C>()
    }
}

struct Sink;

impl Step for Sink {
    #[inline(always)]
    fn step<C: Calls, P: Payload, M: Mode>(traffic: &mut Traffic<'_, P, M>) -> Result<()> {
        traffic.post_receive::<C>()
    }
}

struct Circuit;

impl Step for Circuit {
    #[inline(always)]
    fn step<C: Calls, P: Payload, M: Mode>(traffic: &mut Traffic<'_, P, M>) -> Result<()> {
        traffic.post_send::<C>()?;
        traffic.post_receive::<C>()
    }
}

/// One side's outstanding operations.
struct Traffic<'a, P: Payload, M: Mode> {
    link: &'a Link<'a, M>,
    payload: &'a mut P,
    sends: Window<SendRequest<P::Buffer, M>>,
    receives: Window<RecvRequest<P::Buffer, M>>,
}

impl<P: Payload, M: Mode> Traffic<'_, P, M> {
    /// Starts a send once the window has room. One that completes at once takes none.
    #[inline(always)]
    fn post_send<C: Calls>(&mut self) -> Result<()> {
        if let Some(oldest) = self.sends.make_room() {
            self.payload.sent(self.link.finish(oldest)?);
        }
        let request = C::send(&self.link.endpoint, self.payload.outgoing());
        if request.is_complete() {
            self.payload.sent(self.link.finish(request)?);
        } else {
            self.sends.push(request);
        }
        Ok(())
    }

    /// Starts a receive once the window has room.
    #[inline(always)]
    fn post_receive<C: Calls>(&mut self) -> Result<()> {
        if let Some(oldest) = self.receives.make_room() {
            self.payload.received(self.link.finish(oldest)?.1)?;
        }
        if let Some(request) = C::receive(self.link, self.payload)? {
            self.receives.push(request);
        }
        Ok(())
    }

    /// Starts a receive and waits for it.
    #[inline(always)]
    fn receive<C: Calls>(&mut self) -> Result<()> {
        let Some(request) = C::receive(self.link, self.payload)? else { return Ok(()) };
        self.payload.received(self.link.finish(request)?.1)
    }

    /// Waits for both windows, and then until the peer has everything.
    #[inline(never)]
    fn drain(self) -> Result<()> {
        for request in self.sends.into_requests() {
            self.payload.sent(self.link.finish(request)?);
        }
        for request in self.receives.into_requests() {
            self.payload.received(self.link.finish(request)?.1)?;
        }
        self.link.finish(self.link.worker.flush())
    }
}
