//! The back end on the real libibverbs and libmlx5, above the mock kernel and card in `rig`. It shows what Soft-RoCE
//! cannot: InfiniBand, DC, thread domains, memory windows and a failing device.
//!
//! `cargo xtask mlx5` runs the conformance suite and the workers' tests there too.

mod faults;
mod harness;
mod objects;

use std::os::fd::AsRawFd;

use uct_ib_verbs::verbs::Verbs;
use uct_ib_verbs::{Card, Cq};

/// A CQ as the transports make one.
fn lone_cq(card: &Card) -> Result<Cq, uct_api::Error> {
    // SAFETY: each test has one thread.
    unsafe { card.create_lone_cq(64) }
}

fn open() -> (Card, Cq) {
    let card = Card::first().unwrap();
    let cq = lone_cq(&card).unwrap();
    (card, cq)
}

fn is_readable(card: &Card, cq: &Cq) -> bool {
    let mut entry =
        libc::pollfd { fd: card.event_fd(cq).as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: there is one entry.
    unsafe { libc::poll(&mut entry, 1, 0) == 1 }
}
