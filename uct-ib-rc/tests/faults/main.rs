//! Directed faults that concern RC alone, on the software device.

mod receives;
#[path = "../../../uct-ib/tests/support/mod.rs"]
mod support;
mod teardown;

const RC: support::Kind = |device| support::component(uct_ib_rc::IbRc::new(device));
