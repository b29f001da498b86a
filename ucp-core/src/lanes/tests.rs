use super::*;
use crate::Kind;

const GONE: Error = Error::new(ErrorKind::Reset, "gone");

fn lanes<const N: usize>() -> (Lanes, [LinkId; N]) {
    let mut lanes = Lanes::new(Limits { offers: 4, ..Limits::default() });
    let links = [(); N].map(|()| lanes.open(TransportId(0), WorkerId::new(7).unwrap()).id());
    (lanes, links)
}

#[test]
fn lanes_take_turns_and_a_blocked_one_waits_for_room() {
    let (mut lanes, [a, b]) = lanes();
    [a, b, a].into_iter().for_each(|link| lanes.schedule(link));
    assert_eq!(lanes.next_due(), Some(a));
    lanes.block(a);
    lanes.schedule(a);
    assert_eq!([lanes.next_due(), lanes.next_due()], [Some(b), None]);
    lanes.unblock(a);
    assert_eq!(lanes.next_due(), Some(a));
}

#[test]
fn the_first_cause_stands_and_names_the_peer() {
    let (mut lanes, [link]) = lanes();
    lanes.fail(link, GONE);
    lanes.fail(link, Error::protocol("later"));
    assert_eq!([lanes.next_broken(), lanes.next_broken()], [Some(link), None]);
    assert_eq!(lanes.refusal(link), GONE.with_peer(WorkerId::new(7).unwrap()));
}

#[test]
fn an_offer_keeps_its_dead_lane_and_then_the_id_goes_stale() {
    let (mut lanes, [link]) = lanes();
    lanes.hold_offer(link, 0).unwrap();
    lanes.fail(link, GONE);
    lanes.unpin(link);
    assert_eq!(lanes.refusal(link).kind(), ErrorKind::Reset);
    lanes.release_offer(link, 0);
    let next = lanes.open(TransportId(0), WorkerId::new(8).unwrap()).id();
    assert_eq!(next.index(), link.index());
    assert!(lanes.get(link).is_none());
}

#[test]
fn offers_and_replies_are_capped_for_each_lane() {
    let (mut lanes, [flooder, other]) = lanes();
    (0..4).for_each(|_| lanes.hold_offer(flooder, 0).unwrap());
    assert_eq!(lanes.hold_offer(flooder, 0).unwrap_err().kind(), ErrorKind::Limit);
    lanes.hold_offer(other, 0).unwrap();
    (0..MAX_REPLIES + 2).for_each(|_| lanes.reply(flooder, Control::new(Kind::Done, 0)));
    assert_eq!(lanes.refusal(flooder).kind(), ErrorKind::Limit);
    assert!(lanes.live(other).is_some());
}

#[test]
fn messages_of_departed_peers_keep_new_ones_out_until_they_are_received() {
    let (mut lanes, [link]) = lanes();
    lanes.hold(link, 1 << 30);
    lanes.admit_peer().expect("a live sender is throttled instead");
    lanes.fail(link, GONE);
    assert_eq!(lanes.admit_peer().unwrap_err().kind(), ErrorKind::Limit);
    lanes.release(link, 1 << 30);
    lanes.admit_peer().unwrap();
}

#[test]
fn a_lane_cannot_end_with_the_truncation_of_a_message() {
    let (mut lanes, [link]) = lanes();
    lanes.fail(link, Error::truncated(1, 2, WorkerId::new(3).unwrap()));
    assert_eq!(lanes.refusal(link).message_len(), None);
}
