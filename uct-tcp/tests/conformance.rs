//! The conformance suite, over each version of IP.

mod ipv4 {
    use uct_api::conformance::Subject;
    use uct_tcp::{IpVersion, Tcp};

    fn subject() -> Subject {
        Subject::new(Tcp::new().devices(["lo"]).ip_version(IpVersion::V4)).reserving()
    }

    uct_api::conformance_tests!(subject());
    uct_api::manager_conformance_tests!(subject());
}

mod ipv6 {
    use std::net::Ipv6Addr;

    use uct_api::conformance::Subject;
    use uct_tcp::{IpVersion, Tcp};

    fn subject() -> Subject {
        let tcp = Tcp::new().devices(["lo"]).ip_version(IpVersion::V6);
        Subject::new(tcp).reserving().listening_on(Ipv6Addr::LOCALHOST)
    }

    uct_api::conformance_tests!(subject());
    uct_api::manager_conformance_tests!(subject());
}
