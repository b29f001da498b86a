use super::*;

/// A sender and its receiver, with answers that arrive at once.
#[derive(Default)]
struct Link {
    credit: Credit,
    allowance: Allowance,
}

impl Link {
    fn send(&mut self, budget: &mut Budget, len: usize, held: bool) -> Admission {
        let admission = self.credit.admission();
        if admission == Admission::Eager {
            self.credit.meter.count_eager(len);
            if held {
                self.allowance.hold(budget, len);
            }
            if self.allowance.arrived(len) {
                self.review(budget);
            }
        }
        admission
    }

    fn review(&mut self, budget: &mut Budget) {
        match self.allowance.review(budget).unwrap() {
            Verdict::Grant(bytes) => self.credit.grant(bytes),
            Verdict::Throttle => self.credit.throttle(),
            Verdict::StillThrottled => {}
        }
    }
}

#[test]
fn fifty_flooding_senders_stay_within_the_budget_and_end_up_throttled() {
    for len in [0, 1024, MAX_EAGER] {
        let mut budget = Budget::new(64 << 20);
        let mut links: Vec<Link> = (0..50).map(|_| Link::default()).collect();
        let mut sending = true;
        while std::mem::take(&mut sending) {
            for link in &mut links {
                sending |= link.send(&mut budget, len, true) == Admission::Eager;
            }
        }
        assert!((40 << 20..64 << 20).contains(&budget.held), "{} held", budget.held);
        assert!(links.iter().all(|link| link.credit.admission() == Admission::Throttled));
    }
}

#[test]
fn a_sender_whose_messages_are_received_is_never_throttled() {
    let mut budget = Budget::new(1 << 20);
    let (mut flooder, mut other) = (Link::default(), Link::default());
    while flooder.send(&mut budget, 1024, true) == Admission::Eager {}
    assert!((0..10_000).all(|_| other.send(&mut budget, 1024, false) == Admission::Eager));
}

#[test]
fn a_throttled_sender_goes_on_once_its_messages_are_received() {
    let mut budget = Budget::new(1 << 20);
    let mut link = Link::default();
    while link.send(&mut budget, 1024, true) == Admission::Eager {}
    budget.await_recovery();
    while !budget.is_alarm_due() {
        link.allowance.release(&mut budget, 1024);
    }
    link.review(&mut budget);
    assert_eq!(link.credit.admission(), Admission::Eager);
}

#[test]
fn a_sender_that_ignores_its_credit_is_caught() {
    let mut budget = Budget::new(1 << 20);
    let mut allowance = Allowance::default();
    let caught = (0..2_000).any(|_| {
        allowance.hold(&mut budget, 1024);
        allowance.arrived(1024) && allowance.review(&mut budget).is_err()
    });
    assert!(caught);
}

#[test]
fn a_closed_endpoint_returns_its_allowance() {
    let mut budget = Budget::new(64 << 20);
    let mut link = Link::default();
    (0..1_000).for_each(|_| _ = link.send(&mut budget, MAX_EAGER, false));
    assert_eq!(i64::from(link.allowance.size), MAX_ALLOWANCE);
    link.allowance.close(&mut budget);
    assert_eq!(budget.reserve(i64::MAX), 8 << 20);
}

#[test]
fn both_sides_count_every_byte_through_any_grant() {
    let (mut budget, mut link) = (Budget::new(64 << 20), Link::default());
    for len in 0..5000 {
        assert_eq!(link.send(&mut budget, len, false), Admission::Eager);
    }
    link.credit.grant(u64::MAX);
    link.credit.grant(u64::MAX);
    for meter in [&mut link.credit.meter, &mut link.allowance.meter] {
        let tally = meter.tally();
        assert_eq!((tally.messages, tally.bytes), (5000, (0..5000).sum::<u64>()));
    }
}

#[test]
fn a_sender_that_holds_little_is_not_throttled_for_a_flooder() {
    let mut budget = Budget::new(1 << 20);
    let (mut flooder, mut other) = (Link::default(), Link::default());
    while flooder.send(&mut budget, 1024, true) == Admission::Eager {}
    other.send(&mut budget, 1024, true);
    assert!((0..10_000).all(|_| other.send(&mut budget, 1024, false) == Admission::Eager));
}

#[test]
fn the_budget_doubles_up_to_its_ceiling_and_shrinks_as_it_drains() {
    let (mut budget, mut link) = (Budget::new(1 << 20), Link::default());
    for size in [2 << 20, 4 << 20, 5 << 20] {
        assert!(budget.grow(5 << 20));
        assert_eq!(budget.size(), size);
    }
    assert!(!budget.grow(5 << 20));
    while link.send(&mut budget, 1024, true) == Admission::Eager {}
    assert!(budget.held > 3 << 20);
    while budget.held > 0 {
        link.allowance.release(&mut budget, 1024);
        if budget.is_alarm_due() {
            budget.reset_alarm();
            assert!(!budget.is_full());
        }
    }
    assert_eq!(budget.size(), 1 << 20);
}
