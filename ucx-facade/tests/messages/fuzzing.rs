//! The fuzz targets, on random inputs. `cargo xtask fuzz` guides the same ones by coverage.

use crate::common::{on_transports, seeded};
use crate::forgery::{self, Tally};

on_transports!([messages, shm, tcp, rc, ud, dc]: workers_survive_forged_traffic);

fn inputs(count: usize, longest: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut rng = seeded();
    (0..count).map(move |_| (0..rng.usize(..longest)).map(|_| rng.u8(..)).collect())
}

fn workers_survive_forged_traffic(target: &str) {
    let mut total = Tally::default();
    for (index, input) in inputs(40, 600).enumerate() {
        println!("input {index}");
        let tally = forgery::traffic(target, &input).expect("it is a target");
        total.forged += tally.forged;
        total.received += tally.received;
    }
    assert!(total.forged >= 40 && total.received >= 10, "too little has happened: {total:?}");
}

#[test]
fn forged_addresses_keys_and_private_data_are_refused_or_consistent() {
    let accepted = inputs(5000, 40).filter(|input| forgery::formats(input)).count();
    assert!((500..4500).contains(&accepted), "{accepted} were accepted");
}
