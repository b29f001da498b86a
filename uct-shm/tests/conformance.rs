//! Both transports against the contract.

#![cfg(not(ucx_loom))]

mod shm {
    uct_api::conformance_tests!(
        uct_api::conformance::Subject::new(uct_shm::Shm::new()).reserving()
    );
}

mod loopback {
    use uct_api::conformance::Subject;

    uct_api::conformance_tests!(
        Subject::new(uct_shm::Loopback::new()).within_one_worker().reserving()
    );
}
