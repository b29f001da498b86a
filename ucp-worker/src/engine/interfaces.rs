//! A worker's open transports.

use std::time::Instant;

use ucp_core::{Interface, Transports, WIRE_VERSION};
use ucp_wireup::{Address, RequestId};
use uct_api::{
    Attributes, Busy, Component, ConnectionManager, Error, ErrorKind, LikelyReply, Params, Path,
    Remote, TransportId, WorkerId,
};

use super::{Router, Sleep};
use crate::Config;

pub(super) const NO_MANAGER: Error =
    Error::new(ErrorKind::Unsupported, "no transport of this worker can listen or dial");

/// A transport that a context or a worker goes without.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Absence {
    /// Its name in `UCX_TLS`.
    pub transport: &'static str,
    /// Why, and what would help.
    pub cause: Error,
}

impl Absence {
    /// The absence with these fields.
    pub const fn new(transport: &'static str, cause: Error) -> Self {
        Self { transport, cause }
    }
}

#[derive(Debug)]
pub(crate) struct Interfaces {
    /// By their ids.
    pub(super) all: Transports,
    /// For each, false if it was opened only for its connection manager.
    carries_data: Vec<bool>,
    /// Those that have lanes, so that an unused transport costs nothing.
    polled: Vec<TransportId>,
    /// What this worker could not open, and then what its context goes without.
    pub(crate) absent: Vec<Absence>,
    left_out: usize,
    pub(crate) likely_reply: LikelyReply,
    params: Params,
}

impl Interfaces {
    pub(super) fn new(params: Params, absent: Vec<Absence>) -> Self {
        let (all, carries_data, polled, likely_reply) = Default::default();
        Self { all, carries_data, polled, absent, left_out: 0, likely_reply, params }
    }

    pub(super) fn worker(&self) -> WorkerId {
        self.params.identity.id
    }

    pub(super) fn open(
        &mut self,
        component: &dyn Component,
        carries_data: bool,
        config: &Config,
        sleep: &Sleep,
    ) -> Result<(TransportId, &Interface), Error> {
        let too_many = Error::new(ErrorKind::Limit, "a worker has at most 256 transports");
        let id = TransportId(self.all.len().try_into().map_err(|_| too_many)?);
        self.params.now = config.clock.now();
        let mut interface = Interface::new(component.name(), component.open(&self.params)?);
        interface.device = component.device().map(str::to_owned);
        interface.domain = component.domain().map(|it| it.name());
        config.thresholds.apply(&mut interface);
        if interface.attributes.max_message < Attributes::MIN_MESSAGE {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "a transport's messages are too short",
            ));
        }
        if let Some(fd) = interface.transport.event_fd() {
            sleep.watch(fd)?;
        }
        if let Some(likely_reply) = interface.transport.likely_reply() {
            self.likely_reply = likely_reply;
        }
        // It has failed only on an earlier device.
        if let Some(index) =
            self.absent[..self.left_out].iter().position(|it| it.transport == interface.name)
        {
            self.absent.remove(index);
            self.left_out -= 1;
        }
        self.all.push(interface);
        self.carries_data.push(carries_data);
        Ok((id, &self.all[id.index()]))
    }

    pub(super) fn leave_out(&mut self, transport: &'static str, cause: Error) {
        ucs_log::info!("{transport} is left out: {cause}");
        if self.all.iter().any(|it| it.name == transport)
            || self.absent.iter().any(|it| it.transport == transport)
        {
            return;
        }
        self.absent.insert(self.left_out, Absence::new(transport, cause));
        self.left_out += 1;
    }

    pub(super) fn close(&mut self, sleep: &Sleep) {
        self.polled.clear();
        self.carries_data.clear();
        for interface in self.all.drain(..) {
            if let Some(fd) = interface.transport.event_fd() {
                sleep.unwatch(fd);
            }
        }
    }

    pub(super) fn carriers(&self) -> impl Iterator<Item = &Interface> {
        self.all.iter().zip(&self.carries_data).filter(|it| *it.1).map(|it| it.0)
    }

    /// The name of a transport for people, with the `device` of a path or else with its own.
    pub(super) fn label(&self, transport: TransportId, device: Option<&str>) -> String {
        let interface = &self.all[transport.index()];
        super::explanation::label(interface.name, device.or(interface.device.as_deref()))
    }

    pub(super) fn paths(
        &mut self,
        transport: TransportId,
        remote: Remote<'_>,
    ) -> Result<Vec<Path>, Error> {
        self.all[transport.index()].transport.paths(remote)
    }

    pub(super) fn manager(
        &mut self,
        transport: TransportId,
    ) -> Result<&mut dyn ConnectionManager, Error> {
        self.all.get_mut(transport.index()).and_then(|it| it.transport.manager()).ok_or(NO_MANAGER)
    }

    pub(super) fn reject(&mut self, request: RequestId) {
        if let Ok(manager) = self.manager(request.manager) {
            manager.reject(request.id);
        }
    }

    /// The worker's address. A client's leaves out the transports that do not listen, and the `manager` that it
    /// dials with if that has just one device.
    pub(crate) fn address(&self, manager: Option<TransportId>) -> Result<Address, Error> {
        let wanted = self.all.iter().enumerate().filter(|&(index, interface)| {
            let is_dialled_over =
                manager.is_some_and(|it| it.index() == index) && interface.device.is_some();
            self.carries_data[index]
                && (manager.is_none() || !is_dialled_over && interface.transport.is_listening())
        });
        let entries: Vec<_> = wanted.map(|(_, it)| (it.name, it.transport.address())).collect();
        let entries = entries.iter().map(|(name, address)| (*name, &address[..]));
        Address::pack(self.params.identity, WIRE_VERSION, entries)
    }

    /// Has the transports in the worker's address take links.
    pub(crate) fn publish(&mut self) {
        for (interface, _) in self.all.iter_mut().zip(&self.carries_data).filter(|it| *it.1) {
            interface.transport.publish();
        }
    }

    pub(super) fn set_polled(&mut self, transport: TransportId, is_polled: bool) {
        self.polled.retain(|&other| other != transport);
        self.polled.extend(is_polled.then_some(transport));
        self.polled.sort_by_key(|transport| transport.index());
    }

    pub(crate) fn polls_within_host(&self) -> bool {
        self.polled.iter().all(|transport| self.all[transport.index()].attributes.within_host)
    }

    #[inline(always)]
    pub(super) fn poll(&mut self, router: &mut Router) -> usize {
        let mut events = 0;
        for &transport in &self.polled {
            router.current = transport;
            events += self.all[transport.index()].transport.poll(router);
        }
        events
    }

    /// The same for a worker that has multipath endpoints.
    pub(super) fn poll_paths(&mut self, router: &mut Router) -> usize {
        self.all.poll(&self.polled, router, |router, id| router.current = id)
    }

    pub(super) fn tick(&mut self, now: Instant, router: &mut Router) -> usize {
        self.all.tick(now, router, |router, id| router.current = id)
    }

    pub(super) fn workers_per_cpu(&self) -> usize {
        self.all.iter().map(|interface| interface.transport.workers_per_cpu()).max().unwrap_or(1)
    }

    pub(super) fn arm(&mut self) -> Result<(), Busy> {
        if self.all.has_work() {
            return Err(Busy);
        }
        self.all.iter_mut().try_for_each(|interface| interface.transport.arm())
    }

    /// Has the transports leave what they have accepted where it arrives without this process.
    pub(crate) fn before_exit(&mut self) {
        for interface in self.all.iter_mut() {
            interface.transport.before_exit();
        }
    }
}
