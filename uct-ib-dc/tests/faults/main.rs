//! Directed faults that concern DC alone, on the software device.

mod errors;
mod pool;
mod remote_access;
#[path = "../../../uct-ib/tests/support/mod.rs"]
mod support;

const DC: support::Kind = |device| support::component(uct_ib_dc::IbDc::new(device));
