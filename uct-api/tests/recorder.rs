//! The recorder catches each breach of the contract that it claims to.

use uct_api::conformance::Recorder;
use uct_api::{Error, Header, LinkId, Sink, Token};

const ERROR: Error = Error::protocol("for the test");

fn one_link() -> (Recorder, LinkId) {
    let mut recorder = Recorder::default();
    let link = recorder.new_link();
    (recorder, link)
}

#[test]
#[should_panic(expected = "failed twice")]
fn a_second_failure() {
    let (mut sink, link) = one_link();
    sink.failed(link, ERROR);
    sink.failed(link, ERROR);
}

#[test]
#[should_panic(expected = "after it failed")]
fn a_message_after_a_failure() {
    let (mut sink, link) = one_link();
    sink.failed(link, ERROR);
    sink.message(link, Header::new(0, 0), b"late"[..].into());
}

#[test]
#[should_panic(expected = "is not open")]
fn a_second_completion() {
    let (mut sink, link) = one_link();
    sink.expect(link, Token(1));
    sink.completed(link, Token(1), Ok(()));
    sink.completed(link, Token(1), Ok(()));
}

#[test]
#[should_panic(expected = "without an abort")]
fn drained_unasked() {
    let (mut sink, link) = one_link();
    sink.drained(link);
}

#[test]
#[should_panic(expected = "was never named")]
fn an_event_for_another_generation() {
    let (mut sink, link) = one_link();
    sink.writable(LinkId::new(0, link.generation() + 1));
}

#[test]
#[should_panic(expected = "without a buffer")]
fn received_in_place_unasked() {
    let (mut sink, link) = one_link();
    sink.received_in_place(link, Header::new(0, 0), 1);
}

/// Safe code could fill such a buffer with uninitialised bytes, and then report them as received.
#[test]
fn a_recorder_alone_gives_out_no_buffer() {
    let (mut sink, link) = one_link();
    sink.in_place_len = Some(8);
    assert!(sink.recv_in_place(link, Header::new(0, 0)).is_none());
}
