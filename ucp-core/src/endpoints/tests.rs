use super::*;
use crate::{Class, Kind};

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
    lanes.hold_offer(link).unwrap();
    lanes.fail(link, GONE);
    lanes.unpin(link);
    assert_eq!(lanes.refusal(link).kind(), ErrorKind::Reset);
    lanes.release_offer(link);
    let next = lanes.open(TransportId(0), WorkerId::new(8).unwrap()).id();
    assert_eq!(next.index(), link.index());
    assert!(lanes.get(link).is_none());
}

#[test]
fn a_sender_waits_at_its_cap_on_offers_until_one_is_answered() {
    let (mut lanes, [link]) = lanes();
    for _ in 0..4 {
        assert!(lanes.may_offer(link));
        lanes.get(link).unwrap().count_offer(Class::Tagged, 1);
    }
    assert!(!lanes.may_offer(link) && !lanes.may_offer(link));
    assert_eq!(*lanes.get(link).unwrap().replies(), [Control::new(Kind::AtCap, 4)]);
    lanes.offer_answered(link);
    assert!(lanes.may_offer(link));
}

#[test]
fn a_receiver_raises_a_cap_only_up_to_its_own_limit() {
    let (mut lanes, [link]) = lanes();
    [1, 3, 4, u64::MAX].into_iter().for_each(|limit| lanes.on_at_cap(link, limit));
    assert_eq!(*lanes.get(link).unwrap().replies(), [2, 4].map(|cap| Control::new(Kind::Cap, cap)));
}

#[test]
fn a_peer_that_ignores_its_cap_or_reads_no_replies_is_caught() {
    let (mut lanes, [flooder, other]) = lanes();
    let refusal = (0..=1024).find_map(|_| lanes.hold_offer(flooder).err());
    assert_eq!(refusal.unwrap().kind(), ErrorKind::Protocol);
    lanes.hold_offer(other).unwrap();
    (0..MAX_REPLIES + 2).for_each(|_| lanes.reply(flooder, Control::new(Kind::Done, 0)));
    assert_eq!(lanes.refusal(flooder).kind(), ErrorKind::Limit);
    assert!(lanes.live(other).is_some());
}

#[test]
fn messages_of_departed_peers_keep_new_ones_out_until_they_are_received() {
    let (mut lanes, [link]) = lanes();
    lanes.hold(link, Class::Tagged, 1 << 30);
    lanes.admit_peer().expect("a live sender is throttled instead");
    lanes.fail(link, GONE);
    assert_eq!(lanes.admit_peer().unwrap_err().kind(), ErrorKind::Limit);
    lanes.release(link, Class::Tagged, 1 << 30);
    lanes.admit_peer().unwrap();
}

#[test]
fn a_lane_cannot_end_with_the_truncation_of_a_message() {
    let (mut lanes, [link]) = lanes();
    lanes.fail(link, Error::truncated(1, 2, WorkerId::new(3).unwrap()));
    assert_eq!(lanes.refusal(link).message_len(), None);
}
