//! Faults that all three transports must survive, on the software device.

mod calls;
mod credit;
mod device;
mod exit;
mod peers;
#[path = "../support/reach.rs"]
mod reach;
mod rkeys;
#[path = "../support/mod.rs"]
mod support;
mod tap;
mod transfers;
mod wireup;

use support::{Kind, component};

const RC: Kind = |device| component(uct_ib_rc::IbRc::new(device));
const UD: Kind = |device| component(uct_ib_ud::IbUd::new(device));
const DC: Kind = |device| component(uct_ib_dc::IbDc::new(device));

/// Runs a test on each transport.
fn on_all(test: impl Fn(Kind)) {
    on_reliable(&test);
    println!("on ud");
    test(UD);
}

/// Runs a test on the transports that the device makes reliable.
fn on_reliable(test: impl Fn(Kind)) {
    for (name, kind) in [("rc", RC), ("dc", DC)] {
        println!("on {name}");
        test(kind);
    }
}
