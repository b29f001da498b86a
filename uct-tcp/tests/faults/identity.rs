//! Who gets a worker's links.

use uct_api::conformance::numbered;
use uct_api::{Remote, Ticket};

use crate::{listening, tcp};

#[test]
fn a_listeners_client_and_server_reach_each_other_without_an_address() {
    let (mut rig, client, server, address) = listening();
    let (call, _) = rig.link_by_request(client, server, address);
    let links = [(server, client), (client, server)].map(|(from, to)| {
        let wrong = rig.address(from);
        let near = rig.try_connect(from, Remote::new(rig.identity(to), &wrong), Ticket(9)).unwrap();
        (near, rig.far_end(to, Ticket(9)))
    });
    rig.drain(call);
    for (near, far) in links {
        rig.exchange(near, far);
    }
}

#[test]
fn claiming_a_workers_id_does_not_get_its_links() {
    for knows_our_address in [false, true] {
        let (mut rig, victim, server, address) = listening();
        let id = rig.identity(victim).id;
        let impostor = rig.add_with(&tcp(), |params| params.identity.id = id);
        // The real link is asked for once while the impostor connects, and once afterwards.
        rig.freeze(victim);
        let early = rig.connect(server, victim);
        let (theirs, _) = if knows_our_address {
            rig.link(impostor, server)
        } else {
            rig.link_by_request(impostor, server, address)
        };
        let late = rig.connect(server, victim);
        rig.thaw(victim);
        for (near, ticket) in [early, late] {
            let far = rig.far_end(victim, ticket);
            rig.exchange(near, far);
        }
        assert!(rig.recorder(impostor).incoming.is_empty() && rig.log(theirs).messages.is_empty());
    }
}

#[test]
fn a_worker_dials_its_own_listener() {
    let (mut rig, _, server, address) = listening();
    let (near, far) = rig.link_by_request(server, server, address);
    let (second, second_far) = rig.link(server, server);
    rig.exchange(near, far);
    rig.send(second, &numbered(1, 8));
    assert_eq!(rig.receive(second_far, 1), [numbered(1, 8)]);
}
