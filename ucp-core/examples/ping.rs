//! A whole protocol: a ping that completes when the peer has answered. It runs between two workers in memory.

use ucp_core::testing::Rig;
use ucp_core::uct_api::{EndpointId, EndpointMap, Error, Flow, Header, Payload};
use ucp_core::{Control, Core, Direction, Drained, Id, Lane, Op, OpState, Protocol, ProtocolId};
use ucp_core::{Started, Table};

const ID: ProtocolId = ProtocolId::new(9);
/// The word of both is the id of the ping.
const PING: u8 = ID.kind(0);
const PONG: u8 = ID.kind(1);

struct Ping;

impl OpState for Ping {
    const PROTOCOL: ProtocolId = ID;
}

/// The pings that wait for their answers.
#[derive(Default)]
struct Pings(EndpointMap<Table<Op>>);

impl Protocol for Pings {
    fn start(&mut self, _: &mut Core, lane: &mut Lane<'_>, op: Op) -> Started {
        let open = self.0.get_or_default(lane.ep);
        if lane.send(PING, open.next_id().to_wire(), &[]).is_err() {
            return Started::NoRoom(op);
        }
        open.insert(op);
        Started::Yes
    }

    fn on_message(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        header: Header,
        _: Payload<'_>,
    ) -> Result<Flow, Error> {
        match header.kind {
            PING => core.endpoints.reply(ep, Control::new(PONG, header.word)),
            PONG => {
                let ping = self.0.get_or_default(ep).remove(Id::from_wire(header.word));
                core.requests.succeed(ping.ok_or(Error::protocol("a pong has no ping"))?);
            }
            _ => return Err(ProtocolId::UNKNOWN_KIND),
        }
        Ok(Flow::Continue)
    }

    fn on_endpoint_end(&mut self, core: &mut Core, drained: &Drained) -> bool {
        for op in self.0.remove(drained.ep()).unwrap_or_default().drain() {
            core.requests.fail(op, drained.error);
        }
        false
    }
}

fn main() {
    let mut rig = Rig::new(Pings::default);
    // SAFETY: the requests are dropped before the rig.
    let pings: Vec<_> =
        (0..20).map(|_| unsafe { rig.a.submit_new(Ping, Direction::None, &[]) }).collect();
    println!(
        "the transport has taken some, and {} are queued",
        rig.a.core.endpoints.get(rig.a.ep).map_or(0, |it| it.queued())
    );
    rig.settle();
    assert!(pings.iter().all(|ping| ping.outcome() == Some(Ok(()))));
    println!("all {} were answered", pings.len());
}
