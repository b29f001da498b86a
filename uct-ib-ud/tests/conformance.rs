//! The conformance suite: on the software device, with and without faults, and on a real one.

use uct_api::conformance::Subject;
use uct_ib::Device;
use uct_ib::verbs::Verbs;
use uct_ib_sim::{Audit, Fabric, Faults};
use uct_ib_ud::IbUd;

fn subject(port: impl Verbs) -> Subject {
    let ip = port.port().location.gid.ip();
    Subject::new(IbUd::new(Device::new(port).unwrap()).connection_manager(true)).listening_on(ip)
}

fn fabric(faults: Faults) -> Audit {
    let fabric = Fabric::new(1, Default::default());
    fabric.set_faults(faults);
    fabric.audited()
}

mod software {
    use super::*;

    uct_api::conformance_tests!(subject(fabric(Faults::new()).add_host()));
    uct_api::manager_conformance_tests!(subject(fabric(Faults::new()).add_host()));
}

mod lossy {
    use super::*;

    uct_api::conformance_tests!(subject(fabric(Faults::bad_network()).add_host()));
    uct_api::manager_conformance_tests!(subject(fabric(Faults::bad_network()).add_host()));
}

mod card {
    use uct_ib_verbs::Card;

    use super::*;

    uct_api::conformance_tests!(
        #[ignore = "needs an RDMA device"]
        subject(Card::first().unwrap())
    );

    mod manager {
        use super::*;

        uct_api::manager_conformance_tests!(
            #[ignore = "needs an RDMA device"]
            subject(Card::first().unwrap())
        );
    }
}
