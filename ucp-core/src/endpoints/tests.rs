use uct_api::{Header, WorkerId};

use super::turns::MAX_REPLIES;
use super::*;
use crate::{Control, ProtocolId};

const GONE: Error = Error::new(ErrorKind::Reset, "gone");
const FIRST: ProtocolId = ProtocolId::new(0);
const AT_CAP: u8 = ProtocolId::CREDIT.kind(2);
const CAP: u8 = ProtocolId::CREDIT.kind(3);

fn pair() -> PairId {
    PairId::first(WorkerId::new(7).unwrap())
}

fn endpoints<const N: usize>() -> (Endpoints, [EndpointId; N]) {
    let mut endpoints = Endpoints::new(Limits { rts: 4, ..Limits::default() });
    let ids = [(); N].map(|()| endpoints.open(pair()).id());
    ids.into_iter().for_each(|ep| endpoints.unpause(ep));
    (endpoints, ids)
}

#[test]
fn endpoints_take_turns_and_a_blocked_one_waits_for_room() {
    let (mut endpoints, [a, b]) = endpoints();
    [a, b, a].into_iter().for_each(|ep| endpoints.schedule(ep));
    assert_eq!(endpoints.next_due(), Some(a));
    endpoints.block(a);
    endpoints.schedule(a);
    assert_eq!([endpoints.next_due(), endpoints.next_due()], [Some(b), None]);
    endpoints.unblock(a);
    assert_eq!(endpoints.next_due(), Some(a));
}

#[test]
fn an_endpoint_moves_by_adding_a_lane_and_dropping_one() {
    let (mut endpoints, [other, ep]) = endpoints();
    let [slow, fast] = [0, 1].map(TransportId);
    let [old, new] = [slow, fast].map(|transport| endpoints.add_lane(ep, transport).unwrap());
    assert_eq!([old, new].map(|link| endpoints.owner(link).unwrap().id()), [ep; 2]);
    assert_eq!(endpoints.get(ep).unwrap().link, old);
    endpoints.promote_lane(ep, fast);
    endpoints.drop_lane(old);
    assert!(endpoints.owner(old).is_none());
    let endpoint = endpoints.get(ep).unwrap();
    assert_eq!((endpoint.link, endpoint.link_on(slow), endpoint.is_direct()), (new, None, true));
    let reused = endpoints.add_lane(other, slow).unwrap();
    assert!(reused.index() == old.index() && reused != old);
}

#[test]
fn the_first_cause_stands_and_names_the_peer() {
    let (mut endpoints, [ep]) = endpoints();
    endpoints.fail(ep, GONE);
    endpoints.fail(ep, Error::protocol("later"));
    let named = GONE.with_peer(pair().peer);
    assert_eq!(
        [endpoints.next_report(), endpoints.next_report()],
        [Some((ep, Report::Failed(named))), None]
    );
    assert_eq!(endpoints.refusal(ep), named);
}

#[test]
fn an_rts_keeps_its_dead_endpoint_and_then_the_id_goes_stale() {
    let (mut endpoints, [ep]) = endpoints();
    endpoints.hold_rts(ep).unwrap();
    endpoints.fail(ep, GONE);
    endpoints.discard(ep);
    assert_eq!(endpoints.refusal(ep).kind(), ErrorKind::Reset);
    endpoints.release_rts(ep);
    assert_eq!(endpoints.open(pair()).id().index(), ep.index());
    assert!(endpoints.get(ep).is_none());
}

#[test]
fn a_sender_waits_at_its_cap_until_an_rts_is_answered() {
    let (mut endpoints, [ep]) = endpoints();
    for _ in 0..4 {
        assert!(endpoints.may_announce(ep));
        endpoints.rts_sent(ep, 1 << 40, true);
    }
    assert!(!endpoints.may_announce(ep) && !endpoints.may_announce(ep));
    let endpoint = endpoints.get(ep).unwrap();
    assert_eq!(endpoint.queues().replies, [Control::new(AT_CAP, 4)]);
    let (sent, _) = endpoint.tallies(|_| true);
    assert_eq!((sent.messages, sent.bytes), (4, 4 << 40));
    endpoints.rts_answered(ep);
    assert!(endpoints.may_announce(ep));
}

#[test]
fn a_receiver_raises_a_cap_only_up_to_its_own_limit() {
    let (mut endpoints, [ep]) = endpoints();
    for cap in [1, 3, 4, u64::MAX] {
        endpoints.on_credit_message(ep, Header::new(AT_CAP, cap), [][..].into()).unwrap();
    }
    assert_eq!(
        endpoints.get(ep).unwrap().queues().replies,
        [2, 4].map(|cap| Control::new(CAP, cap))
    );
}

#[test]
fn a_peer_that_ignores_its_cap_or_reads_no_replies_is_caught() {
    let (mut endpoints, [flooder, other]) = endpoints();
    let refusal = (0..=1024).find_map(|_| endpoints.hold_rts(flooder).err());
    assert_eq!(refusal.unwrap().kind(), ErrorKind::Protocol);
    endpoints.hold_rts(other).unwrap();
    (0..MAX_REPLIES + 2).for_each(|_| endpoints.reply(flooder, Control::new(0, 0)));
    assert_eq!(endpoints.refusal(flooder).kind(), ErrorKind::Limit);
    assert!(endpoints.live(other).is_some());
}

#[test]
fn messages_of_departed_peers_keep_new_ones_out_until_they_are_received() {
    let (mut endpoints, [ep]) = endpoints();
    endpoints.hold(ep, FIRST, 1 << 30);
    endpoints.admit_peer().expect("a live sender is throttled instead");
    endpoints.fail(ep, GONE);
    assert_eq!(endpoints.admit_peer().unwrap_err().kind(), ErrorKind::Limit);
    endpoints.release(ep, FIRST, 1 << 30);
    endpoints.admit_peer().unwrap();
}

#[test]
fn an_endpoint_cannot_end_with_the_truncation_of_a_message() {
    let (mut endpoints, [ep]) = endpoints();
    endpoints.fail(ep, Error::truncated(1, 2, WorkerId::new(3).unwrap()));
    assert_eq!(endpoints.refusal(ep).message_len(), None);
}
