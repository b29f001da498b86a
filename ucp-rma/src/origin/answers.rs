//! Hearing how accesses went.

use ucp_core::{Core, Id, Op, Work};
use uct_api::{Error, LinkId, Payload};

use super::Open;
use crate::denial::Denial;
use crate::{Link, Rma};

impl Rma {
    /// Gives up waiting for the peer's answer to an access of this kind. A device cannot be made to.
    pub fn withdraw(&mut self, core: &mut Core, link: LinkId, id: Id, work: Work) -> Option<Op> {
        let state = self.links.get_mut(link)?;
        state.open.get(id).filter(|open| !open.on_device && open.op.work() == work)?;
        state.close(core, link, id)
    }

    /// Handles [`Kind::Got`](ucp_core::Kind::Got). The get may have been withdrawn, so a stale id is no error.
    pub fn on_got(
        &mut self,
        core: &mut Core,
        link: LinkId,
        id: u64,
        bytes: Payload<'_>,
    ) -> Result<(), Error> {
        let id = Id::from_wire(id);
        let Some(state) = self.links.get_mut(link) else { return Ok(()) };
        let Some(Open { op, on_device }) = state.open.get_mut(id) else { return Ok(()) };
        if *on_device || op.work() != Work::Get || op.fill(bytes) < bytes.len() {
            return Err(Error::protocol("the peer sent bytes that no get asked for"));
        }
        state.moved += bytes.len() as u64;
        if op.filled().len() == op.capacity()
            && let Some(op) = state.close(core, link, id)
        {
            core.requests.succeed(op);
        }
        Ok(())
    }

    /// Handles [`Kind::Fetched`](ucp_core::Kind::Fetched).
    pub fn on_fetched(
        &mut self,
        core: &mut Core,
        link: LinkId,
        id: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let old = payload.take_word().ok_or(Error::protocol("an atomic's answer has no value"))?;
        if let Some(mut op) = self.withdraw(core, link, Id::from_wire(id), Work::Atomic) {
            op.set_tag(old);
            core.requests.succeed(op);
        }
        Ok(())
    }

    /// Handles [`Kind::Denied`](ucp_core::Kind::Denied).
    pub fn on_denied(
        &mut self,
        core: &mut Core,
        link: LinkId,
        id: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let denial = payload.take_word().and_then(Denial::from_wire);
        let error = Error::from(denial.ok_or(Error::protocol("a denial has no reason"))?);
        let error = core.lanes.get(link).map_or(error, |lane| error.with_peer(lane.name()));
        for work in [Work::Get, Work::Atomic] {
            if let Some(op) = self.withdraw(core, link, Id::from_wire(id), work) {
                core.requests.fail(op, error);
            }
        }
        Ok(())
    }

    /// The token of a [`Purpose::Access`](ucp_core::Purpose::Access) has completed.
    ///
    /// # Safety
    /// It must have, with this result.
    pub unsafe fn on_completed(
        &mut self,
        core: &mut Core,
        link: LinkId,
        id: Id,
        result: Result<(), Error>,
    ) {
        let Some(state) = self.links.get_mut(link) else { return };
        let Some(mut op) = state.close(core, link, id) else { return };
        if op.work() == Work::Get && result.is_ok() {
            // SAFETY: a get that succeeds has written its whole target.
            unsafe { op.set_filled(op.capacity()) };
        }
        state.moved += op.capacity() as u64;
        // The cause of a lane's end says more than the transport's word for an aborted operation.
        let lane = core.lanes.get(link).map(|lane| (lane.error(), lane.name()));
        let explain =
            |error: Error| lane.map_or(error, |(end, name)| end.unwrap_or(error.of_link_to(name)));
        core.requests.finish(op, result.map_err(explain));
    }
}

impl Link {
    fn close(&mut self, core: &mut Core, link: LinkId, id: Id) -> Option<Op> {
        let Open { op, on_device } = self.open.remove(id)?;
        self.on_device -= usize::from(on_device);
        core.lanes.nudge(link);
        Some(op)
    }
}
