//! A rank's listener and its dialled endpoints, through the software device's rdmacm.

use ucx_facade::{ConnectionRequest, Deadline, Endpoint, Error, ErrorKind, Listener, Request};

use super::flow::{Answer, Call, Flow};
use super::turn::Turn;
use crate::Oracle;
use crate::blame::Link;
use crate::failure::Verdict;

#[derive(Default)]
pub(super) struct Calls {
    /// It goes once no client is expected.
    listener: Option<Listener>,
    /// The positions of the flows whose clients have yet to call, and of those that it has yet to dial.
    expected: Vec<usize>,
    undialled: Vec<usize>,
    /// The calls that the server will reject.
    doomed: Vec<(usize, Request<()>)>,
    pub(super) endpoints: Vec<(Link, Endpoint)>,
}

impl Calls {
    /// All ranks do this before any dials.
    pub(super) fn listen(turn: &mut Turn<'_>) -> Verdict<Self> {
        let mut this = Self::default();
        for (position, flow) in turn.script.flows.iter().enumerate() {
            match &flow.call {
                Some(call) if call.server == turn.me => this.expected.push(position),
                Some(call) if call.client == turn.me => this.undialled.push(position),
                _ => {}
            }
        }
        if !this.expected.is_empty() {
            let listener = turn.worker.listen(turn.script.listener_of(turn.me));
            let breach = |error| Oracle::Blame.breach(format!("rank {} listens: {error}", turn.me));
            this.listener = Some(listener.map_err(breach)?);
        }
        Ok(this)
    }

    pub(super) fn endpoint(&self, link: Link) -> Option<&Endpoint> {
        self.endpoints.iter().find(|entry| entry.0 == link).map(|entry| &entry.1)
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.listener.is_some()
    }

    pub(super) fn advance(&mut self, flapped: bool, turn: &mut Turn<'_>) -> Verdict {
        let flows = &turn.script.flows;
        for position in std::mem::take(&mut self.undialled) {
            self.dial(position, flapped, turn)?;
        }
        while let Some(request) = self.listener.as_ref().and_then(Listener::try_next) {
            self.answer(request, flapped, turn)?;
        }
        self.expected.retain(|&position| turn.job.blame.is_link_sound(flows[position].link));
        if self.expected.is_empty() {
            self.listener = None;
        }
        for (position, connected) in self.doomed.extract_if(.., |call| call.1.is_complete()) {
            let flow = &flows[position];
            match connected.wait() {
                Ok(()) => return Err(Oracle::Completion.breach(format!("{flow} was not rejected"))),
                Err(error) if error.kind() == ErrorKind::Rejected => turn.succeed(flow),
                Err(error) => turn.fail(flow, "the call", error)?,
            }
            self.endpoints.retain(|entry| entry.0 != flow.link);
        }
        let me = turn.me;
        // A client whose call has failed in its own device is the only one to know, and may have nothing open that would fail.
        for flow in
            flows.iter().filter(|flow| flow.call.as_ref().is_some_and(|call| call.client == me))
        {
            let is_open = !flow.record.sent.get() && turn.job.blame.is_link_sound(flow.link);
            let failure = self.endpoint(flow.link).filter(|_| is_open).and_then(Endpoint::error);
            if let Some(error) = failure.filter(|error| error.kind() == ErrorKind::System) {
                turn.fail(flow, "the call", error)?;
            }
        }
        // A rejected flow has no sender and no receiver. It is over once its client knows.
        for (position, flow) in flows.iter().enumerate().filter(|(_, flow)| flow.is_rejected()) {
            if call_of(flow).client == turn.me && self.doomed.iter().all(|call| call.0 != position)
            {
                turn.end_sending(flow);
                turn.end_receiving(flow);
            }
        }
        Ok(())
    }

    fn dial(&mut self, position: usize, flapped: bool, turn: &mut Turn<'_>) -> Verdict {
        let flow = &turn.script.flows[position];
        let Call { server, private_data, .. } = call_of(flow);
        let server = turn.script.listener_of(*server);
        let outcome = turn.worker.dial(server, private_data, Deadline::NEVER);
        if let Some(endpoint) = outcome.as_ref().ok().filter(|_| flow.is_rejected()) {
            self.doomed.push((position, endpoint.connected()));
        }
        self.keep(flow, outcome, flapped, turn)
    }

    fn answer(&mut self, request: ConnectionRequest, flapped: bool, turn: &mut Turn) -> Verdict {
        let flows = &turn.script.flows;
        let is_it = |&position: &usize| {
            request.private_data() == call_of(&flows[position]).private_data.as_slice()
        };
        let Some(found) = self.expected.iter().position(is_it) else {
            // Only a client that was given up on may still call. Dropping the request rejects it.
            return Oracle::Payload.demand(!turn.job.blame.is_spotless(), || {
                format!("rank {} has a call that nobody has made: {request:?}", turn.me)
            });
        };
        let flow = &flows[self.expected.remove(found)];
        let outcome = match call_of(flow).answer {
            Answer::Accept => request.accept(),
            Answer::Refer => turn.worker.accept(request.refer()),
            Answer::Reject => {
                request.reject();
                return Ok(());
            }
        };
        self.keep(flow, outcome, flapped, turn)
    }

    fn keep(
        &mut self,
        flow: &Flow,
        outcome: Result<Endpoint, Error>,
        flapped: bool,
        turn: &mut Turn<'_>,
    ) -> Verdict {
        match outcome {
            Ok(endpoint) => {
                self.endpoints.push((flow.link, endpoint));
                turn.job.report.endpoints += 1;
                turn.moved = true;
                Ok(())
            }
            Err(error) => {
                // A port that is down takes no new links.
                if flapped && error.kind() == ErrorKind::Unreachable {
                    turn.job.blame.damage(flow.link);
                }
                turn.fail(flow, "dialling or accepting", error)
            }
        }
    }

    pub(super) fn has_completed(&self) -> bool {
        self.doomed.iter().any(|call| call.1.is_complete())
    }

    pub(super) fn awaited(&self, flows: &[Flow]) -> Vec<String> {
        let clients = self.expected.iter().map(|&at| format!("the client of {}", flows[at]));
        let answers = self.doomed.iter().map(|call| format!("the rejection of {}", flows[call.0]));
        clients.chain(answers).collect()
    }
}

fn call_of(flow: &Flow) -> &Call {
    flow.call.as_ref().expect("the flow is dialled")
}
