//! The example's transport passes the suite.

#[path = "../examples/channel/transport.rs"]
mod transport;

use uct_api::conformance::Subject;

uct_api::conformance_tests!(Subject::new(transport::Channel).within_one_worker());
