//! Hearing how accesses went.

use ucp_core::{Completion, Core, Direction, Id, Op};
use uct_api::{EndpointId, Error, ErrorKind, Payload};

use super::Open;
use crate::transfer;
use crate::violation::Violation;
use crate::{Accesses, Rma};

impl Rma {
    /// Gives up waiting for the peer's answer to a get, or to an atomic, which has no direction. A device cannot be made to.
    pub(crate) fn withdraw(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        id: Id,
        direction: Direction,
    ) -> Option<Op> {
        let state = self.endpoints.get_mut(ep)?;
        state.open.get(id).filter(|open| !open.on_device && open.op.direction() == direction)?;
        state.close(core, ep, id)
    }

    /// The get may have been withdrawn, so a stale id is no error.
    pub(crate) fn on_got(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        id: u64,
        bytes: Payload<'_>,
    ) -> Result<(), Error> {
        let id = Id::from_wire(id);
        let Some(state) = self.endpoints.get_mut(ep) else { return Ok(()) };
        let Some(Open { op, on_device, .. }) = state.open.get_mut(id) else { return Ok(()) };
        if *on_device || op.direction() != Direction::In || op.fill(bytes) < bytes.len() {
            return Err(Error::protocol("the peer sent bytes that no get asked for"));
        }
        state.moved += bytes.len() as u64;
        if op.filled() == op.capacity()
            && let Some(op) = state.close(core, ep, id)
        {
            core.requests.succeed(op);
        }
        Ok(())
    }

    pub(crate) fn on_fetched(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        id: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let old = payload.take_word().ok_or(Error::protocol("an atomic's answer has no value"))?;
        if let Some(id) = transfer::named_by(id) {
            self.on_verdict(core, ep, id, Ok(()));
        } else if let Some(mut op) = self.withdraw(core, ep, Id::from_wire(id), Direction::None) {
            *op.fetched() = old;
            core.requests.succeed(op);
        }
        Ok(())
    }

    pub(crate) fn on_denied(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        id: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let violation = payload.take_word().and_then(Violation::from_wire);
        let error = Error::from(violation.ok_or(Error::protocol("a violation has no reason"))?);
        let error =
            core.endpoints.get(ep).map_or(error, |endpoint| error.with_peer(endpoint.name()));
        if let Some(id) = transfer::named_by(id) {
            self.on_verdict(core, ep, id, Err(error));
        }
        for direction in [Direction::In, Direction::None] {
            if let Some(op) = self.withdraw(core, ep, Id::from_wire(id), direction) {
                core.requests.fail(op, error);
            }
        }
        Ok(())
    }

    pub(crate) fn on_device_done(&mut self, core: &mut Core, completion: &Completion) {
        let (ep, id, mut result) = (completion.ep(), completion.task().id, completion.result());
        let Some(state) = self.endpoints.get_mut(ep) else { return };
        let access = state.open.get_mut(id).and_then(|open| open.access.take());
        let Some(mut op) = state.close(core, ep, id) else { return };
        if completion.must_repeat() && op.direction() == Direction::None {
            result = Err(Error::new(
                ErrorKind::Reset,
                "the path has failed, and the device's atomic may or may not have happened",
            ));
        } else if let Some((access, endpoint)) =
            access.filter(|_| completion.must_repeat()).zip(core.endpoints.live(ep))
        {
            op.set_state(access);
            endpoint.requeue(op);
            state.repeats += 1;
            return core.endpoints.schedule(ep);
        }
        if op.direction() == Direction::In && result.is_ok() {
            // SAFETY: a get that succeeds has written its whole target.
            unsafe { op.set_filled(op.capacity()) };
        }
        state.moved += op.capacity() as u64;
        // The cause of an endpoint's end says more than the transport's word for an aborted operation.
        let endpoint = core.endpoints.get(ep).map(|endpoint| (endpoint.error(), endpoint.name()));
        let explain = |error: Error| {
            endpoint.map_or(error, |(end, name)| end.unwrap_or(error.of_link_to(name)))
        };
        core.requests.finish(op, result.map_err(explain));
    }
}

impl Accesses {
    fn close(&mut self, core: &mut Core, ep: EndpointId, id: Id) -> Option<Op> {
        let Open { op, on_device, .. } = self.open.remove(id)?;
        self.on_device -= usize::from(on_device);
        core.endpoints.nudge(ep);
        Some(op)
    }
}
