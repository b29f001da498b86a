//! Directed faults that concern UD alone, on the software device.

mod idle;
mod recovery;
mod streams;
#[path = "../../../uct-ib/tests/support/mod.rs"]
mod support;

const UD: support::Kind = |device| support::component(uct_ib_ud::IbUd::new(device));
