//! Directed faults that concern UD alone, on the software device.

mod idle;
mod recovery;
#[path = "../../../uct-ib/tests/support/mod.rs"]
mod support;
mod zcopy;

const UD: support::Kind = |device| support::component(uct_ib_ud::IbUd::new(device));
