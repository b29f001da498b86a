//! Faults that all three carriers must survive, on the software device.

mod calls;
mod credit;
mod device;
mod exit;
mod letters;
mod loans;
mod peers;
#[path = "../support/reach.rs"]
mod reach;
#[path = "../support/mod.rs"]
mod support;
mod tap;
mod transfers;

use support::{Kind, component};

const RC: Kind = |device| component(uct_ib_rc::IbRc::new(device));
const UD: Kind = |device| component(uct_ib_ud::IbUd::new(device));
const DC: Kind = |device| component(uct_ib_dc::IbDc::new(device));

/// Runs a test on each carrier.
fn on_all(test: impl Fn(Kind)) {
    on_reliable(&test);
    println!("on ud");
    test(UD);
}

/// Runs a test on the carriers that the device makes reliable.
fn on_reliable(test: impl Fn(Kind)) {
    for (name, kind) in [("rc", RC), ("dc", DC)] {
        println!("on {name}");
        test(kind);
    }
}
