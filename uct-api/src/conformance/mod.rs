//! The suite that every transport passes, and the harness that it runs on.
//!
//! Each function of this module checks one rule of the contract, and panics if it is broken.
//! [`conformance_tests!`](crate::conformance_tests) makes a test of each, and
//! [`manager_conformance_tests!`](crate::manager_conformance_tests) does the same for a
//! [`ConnectionManager`](crate::ConnectionManager):
//!
//! ```no_run
//! use uct_api::conformance::Subject;
//!
//! uct_api::conformance_tests!(Subject::new(MyComponent));
//! ```
//!
//! A rule about something that the transport does not offer checks that it is refused. A rule that
//! needs two workers says so and passes, if the subject is
//! [within one worker](Subject::within_one_worker).
//!
//! A transport's own tests can use the harness too. A [`Rig`] drives any number of workers on one
//! thread, and each worker's [`Recorder`] checks every event against the contract.

mod memory;
mod operations;
mod recorder;
mod rig;
mod rules;
mod sink;
mod subject;
mod window;

pub use recorder::{ConnRequest, LinkLog, Message, Recorder};
pub use rig::{End, Node, Rig};
pub use rules::bulk::*;
pub use rules::ending::*;
pub use rules::links::*;
pub use rules::manager::*;
pub use rules::messages::*;
pub use rules::sleep::*;
pub use rules::windows::*;
pub use rules::{numbered, pattern};
pub use subject::Subject;
pub use window::TestWindow;

/// Expands to one `#[test]` for each rule of [`Transport`](crate::Transport). The argument builds a
/// [`Subject`](crate::conformance::Subject), once in each test. An attribute such as `#[ignore]` may go
/// before it.
#[macro_export]
macro_rules! conformance_tests {
    ($(#[$attribute:meta])? $subject:ident $($rest:tt)*) => {
        $crate::conformance_tests!(@each [$(#[$attribute])?] $subject $($rest)*;
            attributes_are_sane
            hello_names_the_worker_and_ticket
            sends_right_after_connect_arrive
            a_worker_connects_to_itself
            an_unpublished_worker_connects_and_keeps_its_address
            a_wrong_identity_opens_nothing
            damaged_addresses_give_errors
            a_declined_link_fails
            links_are_independent
            simultaneous_connects_work
            a_connect_survives_the_end_of_the_last_link
            every_size_arrives_intact
            a_slot_may_be_filled_short
            a_writer_keeps_the_order_of_its_link
            busy_has_no_effect_and_ends
            reserved_room_takes_every_fragment
            pause_loses_nothing_and_is_fair
            flush_is_not_starved
            flushed_messages_survive_abort
            flushed_messages_survive_drop
            abort_needs_nothing_from_the_peer
            abort_works_while_connecting
            dead_links_do_nothing
            an_index_is_reused_with_a_new_generation
            a_message_wakes
            an_incoming_link_wakes
            room_wakes
            a_dropped_peer_wakes
            an_idle_transport_sleeps
            no_wakeup_is_lost
            zcopy_sends_arrive_as_messages
            zcopy_sends_arrive_in_place
            an_aborted_zcopy_send_never_shows_changed_bytes
            rndv_get_reads_an_exposed_buffer
            rndv_get_fails_once_the_rkey_has_ended
            a_window_is_reached_by_its_key
            a_denied_put_changes_nothing
            damaged_keys_reach_no_more
        );
    };
    (@each $attributes:tt $subject:expr; $($rule:ident)*) => {
        $($crate::conformance_tests!(@one $attributes $subject; $rule);)*
    };
    (@one [$(#[$attribute:meta])?] $subject:expr; $rule:ident) => {
        #[test]
        $(#[$attribute])?
        fn $rule() {
            $crate::conformance::$rule(&$subject);
        }
    };
}

/// Expands to one `#[test]` for each rule of [`ConnectionManager`](crate::ConnectionManager). The
/// argument builds a [`Subject`](crate::conformance::Subject), once in each test.
#[macro_export]
macro_rules! manager_conformance_tests {
    ($(#[$attribute:meta])? $subject:ident $($rest:tt)*) => {
        $crate::conformance_tests!(@each [$(#[$attribute])?] $subject $($rest)*;
            an_accepted_request_is_a_link
            private_data_is_bounded
            a_rejected_request_fails_as_rejected
            stop_keeps_requests_and_links
            a_client_that_leaves_disconnects
            a_port_has_one_listener_at_a_time
            requests_are_independent
            a_detached_request_goes_to_another_worker
            a_detached_request_can_end_on_either_side
            a_request_loses_no_wakeup
        );
    };
}
