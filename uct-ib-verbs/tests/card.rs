//! The real back end on a real driver: the first usable port, which talks to itself.
//!
//! The CM's tests need RoCE. Those in `link` change the port's network interface, so they need
//! root and Soft-RoCE with an address from a range for documentation, as in a virtual machine.

mod card {
    mod cm;
    mod link;
    mod objects;
    mod rig;
    mod transfers;
    mod windows;
}
#[path = "../../uct-ib/tests/support/reach.rs"]
mod reach;

use uct_api::ErrorKind;

#[test]
fn there_are_ports_or_there_is_advice() {
    match uct_ib_verbs::ports() {
        Ok(ports) => assert!(!ports.is_empty() && ports.iter().all(|port| port.name.contains(':'))),
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Unsupported);
            let opened = uct_ib_verbs::Card::open("mlx5_0:1", &Default::default());
            assert_eq!(opened.unwrap_err(), error);
        }
    }
}
