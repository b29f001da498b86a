//! Closing a UD endpoint by force while the device has its zero-copy sends.

use uct_ib::rcache::{Builder, Invalidation, Span};
use uct_ib::verbs::{Status, Verbs};
use uct_ib::{Device, Mishap};
use uct_ib_sim::QueueKind;
use ucx_facade::{Endpoint, ErrorKind, SendRequest};

use crate::common::rdma::{Rank, fabric, finish};
use crate::common::{pattern, progress_until};

const LEN: usize = 4 << 20;

/// With no cache, a region is deregistered the moment that the transport lets go of it.
fn rank<V: Verbs>(port: V) -> Rank<V> {
    Rank::on("ud", Device::with_cache(port, Builder::new(Invalidation::None)).unwrap(), |s| s)
}

/// Starts a long send on a new endpoint, and returns once its receiver has asked for the bytes, of which
/// the sender knows nothing yet. The closure checks what the receiver gets in the end.
fn start<V: Verbs>(
    sender: &Rank<V>,
    receiver: &Rank<V>,
) -> (Endpoint, SendRequest<Vec<u8>>, Span, impl FnOnce()) {
    let (endpoint, bytes) = (sender.connect(receiver), pattern(1, LEN));
    let (span, send) = (Span::of(&bytes).unwrap(), endpoint.send(1, bytes));
    finish(&[sender, receiver], receiver.worker.probe(1)).unwrap();
    let receive = receiver.worker.recv(1, Vec::with_capacity(LEN));
    let check = move || match finish(&[sender, receiver], receive) {
        Ok((_, bytes)) => assert!(bytes == pattern(1, LEN), "changed bytes came as a success"),
        Err(failed) => assert_eq!(failed.error.kind(), ErrorKind::Reset),
    };
    (endpoint, send, span, check)
}

pub(crate) fn on_the_software_device() {
    let fabric = fabric();
    let (sender, receiver) = (rank(fabric.add_host()), rank(fabric.add_host()));
    let (host, bystander) = (sender.device.verbs(), sender.connect(&receiver));

    // The device has the sends, and has not got to them.
    let (endpoint, send, span, check) = start(&sender, &receiver);
    host.hold_sends(true);
    progress_until(&[&sender.worker], || host.is_using(span));
    let close = endpoint.force_close();
    for _ in 0..100 {
        sender.worker.progress();
        assert!(
            !(send.is_complete() && host.is_using(span)),
            "it ended with the device still at it"
        );
    }
    host.hold_sends(false);
    finish(&[&sender], close).unwrap();
    assert!(!host.is_using(span));
    let mut failed = send.wait().unwrap_err();
    assert_eq!(failed.error.kind(), ErrorKind::Cancelled);
    failed.buffer.fill(0xee);
    check();
    assert_eq!(host.stats().errors().count(), 0);
    sender.assert_reaches(&bystander, &receiver);

    // The error that C UCX met, had it come anyway.
    let (endpoint, send, span, check) = start(&sender, &receiver);
    host.hold_sends(true);
    progress_until(&[&sender.worker], || host.is_using(span));
    let beside = bystander.send(2, pattern(2, 100_000));
    host.fail_next_send(QueueKind::Datagram, Status::LOCAL_PROTECTION);
    host.hold_sends(false);
    let error = finish(&[&sender, &receiver], send).unwrap_err().error;
    assert!(error.to_string().contains("local protection error"), "{error}");
    assert_eq!(endpoint.error(), Some(error));
    check();
    let (_, bytes) =
        finish(&[&sender, &receiver], receiver.worker.recv(2, vec![0; 100_000])).unwrap();
    assert!(bytes == finish(&[&sender, &receiver], beside).unwrap());
    sender.assert_reaches(&bystander, &receiver);
}

/// A real device cannot be held, so the close comes after more and more rounds of progress.
pub(crate) fn on_a_card() {
    let [sender, receiver] = [(); 2].map(|()| rank(uct_ib_verbs::Card::first().unwrap()));
    let (bystander, mut cancelled) = (sender.connect(&receiver), 0);
    for rounds in [1, 2, 3, 5, 8, 13, 21] {
        let (endpoint, send, _, check) = start(&sender, &receiver);
        (0..rounds).for_each(|_| _ = receiver.worker.progress() + sender.worker.progress());
        finish(&[&sender], endpoint.force_close()).unwrap();
        cancelled +=
            usize::from(send.wait().map_err(|mut failed| failed.buffer.fill(0xee)).is_err());
        check();
        sender.assert_reaches(&bystander, &receiver);
    }
    assert!(cancelled > 0 && sender.device.cache_stats().uncached > 0, "nothing was in flight");
    assert_eq!(sender.device.count_of(Mishap::Recovered), 0, "the device has raised an error");
}
