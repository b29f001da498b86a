//! Safe code cannot make the conformance harness give out memory that a transport still reads.

use uct_api::conformance::{End, Rig, pattern};
use uct_api::{Header, Sink, Token};

use crate::pair;

/// A zero-copy send that cannot finish, because its receiver is frozen.
fn stuck_send() -> (Rig, End, Token) {
    let (mut rig, a, b) = pair();
    let (near, _) = rig.link(a, b);
    rig.freeze(b);
    let token = rig.send_zcopy(near, Header::new(1, 1), &pattern(1, 16 << 20)).unwrap();
    (rig, near, token)
}

#[test]
#[should_panic = "has not released its memory"]
fn a_forged_completion_releases_no_buffer() {
    let (mut rig, near, token) = stuck_send();
    rig.recorder(near.node).completed(near.link, token, Ok(()));
    rig.buffer(near, token);
}

#[test]
#[should_panic = "has not released its memory"]
fn a_flush_with_the_same_token_releases_no_buffer() {
    let (mut rig, near, token) = stuck_send();
    let unknown = End { link: rig.recorder(near.node).new_link(), ..near };
    rig.recorder(near.node).expect(unknown.link, token);
    rig.transport(near.node).flush(unknown.link, token);
    rig.completion(unknown, token).unwrap_err();
    rig.buffer(unknown, token);
}
