//! Memory windows. A bind takes effect within its call.

use uct_api::{Error, ErrorKind};
use uct_ib::verbs::{Access, LocalKey, RemoteKey, Span, Status};

use super::World;
use super::resources::NO_NUMBER;
use crate::{Call, HostId};

impl World {
    pub(crate) fn create_mw(&mut self, host: HostId) -> Result<u32, Error> {
        self.admit_working(host, Call::CreateMw)?;
        if self.host(host).port.max_window == 0 {
            return Err(Error::new(ErrorKind::Unsupported, "the device has no memory windows"));
        }
        let number = self.host(host).regions.insert_window().ok_or(NO_NUMBER)?;
        self.count(host, |stats| stats.mws.raise());
        Ok(number)
    }

    pub(crate) fn destroy_mw(&mut self, host: HostId, number: u32) {
        // The windows of a killed host are gone before their handles.
        if self.host(host).regions.remove_window(number) {
            self.count(host, |stats| stats.mws.lower());
        }
    }

    /// Binds a window to `span` of a region, or with `None` unbinds it.
    pub(crate) fn bind(
        &mut self,
        host: HostId,
        number: u32,
        region: LocalKey,
        span: Option<Span>,
    ) -> Result<RemoteKey, Error> {
        self.admit_working(host, Call::Bind)?;
        if span.is_some_and(|span| span.size() > self.host(host).port.max_window as usize) {
            return Err(self.misuse(host, "a memory window is longer than the port allows"));
        }
        let Some(key) = self.host(host).regions.bind(number, region, span) else {
            self.misuse(host, "a memory window is bound beyond its region, or to an unfit one");
            return Err(Status::BIND.result().expect_err("it is a failure"));
        };
        self.count(host, |stats| stats.binds += 1);
        Ok(key)
    }

    pub(crate) fn exposed(&mut self, host: HostId) -> Vec<(Span, Access)> {
        self.host(host).regions.exposed()
    }
}
