//! A sender and a receiver that one thread drives.

use std::fmt::Debug;
use std::sync::mpsc;
use std::time::Duration;

use ucx_facade::{
    Builder, Context, Endpoint, Envelope, Error, ErrorKind, Operation, Request, Selector, Worker,
};

use crate::common::{builder, pattern, progress_until};

/// Goes in one piece.
pub(crate) const SHORT: usize = 100;
/// Goes in several pieces without waiting for its receive, and spends a new endpoint's credit.
pub(crate) const FRAGMENTED: usize = 200_000;
/// Waits for its receive.
pub(crate) const LONG: usize = 1_500_000;
/// A length for each protocol.
pub(crate) const LENGTHS: [usize; 3] = [SHORT, FRAGMENTED, LONG];
/// The tag of [`Pair::barrier`].
pub(crate) const MARKER: u64 = 1 << 63;
/// A deadline that is meant to pass.
pub(crate) const BRIEFLY: Duration = Duration::from_millis(10);

/// Settings with no helper thread, so that a worker moves only when it is called.
pub(crate) fn stepped(transport: &str) -> Builder {
    crate::common::stepped(builder(transport))
}

pub(crate) fn room(len: usize) -> Vec<u8> {
    Vec::with_capacity(len)
}

/// The kind of error that `result` must be.
#[track_caller]
pub(crate) fn failure<T>(result: Result<T, impl Into<Error>>) -> ErrorKind {
    match result {
        Ok(_) => panic!("it should have failed"),
        Err(error) => error.into().kind(),
    }
}

/// Checks that `bytes` are what [`Pair::send`] sends, without printing megabytes if not.
#[track_caller]
pub(crate) fn assert_intact(bytes: &[u8], tag: u64, len: usize) {
    assert_eq!(bytes.len(), len, "the length of message {tag}");
    assert!(bytes == pattern(tag, len), "message {tag} of {len} bytes is damaged");
}

/// On loopback, both workers are the same.
pub(crate) struct Pair {
    pub(crate) endpoint: Endpoint,
    pub(crate) sender: Worker,
    pub(crate) receiver: Worker,
    pub(crate) context: Context,
}

impl Pair {
    /// With default settings, and so with a helper thread.
    pub(crate) fn new(transport: &str) -> Self {
        Self::with(transport, builder(transport))
    }

    /// A stepped one whose device reads no [`FRAGMENTED`] message in place.
    pub(crate) fn copying(transport: &str) -> Self {
        Self::with(transport, stepped(transport).set("UCX_ZCOPY_THRESH", "256K"))
    }

    pub(crate) fn stepped(transport: &str) -> Self {
        Self::with(transport, stepped(transport))
    }

    pub(crate) fn with(transport: &str, settings: Builder) -> Self {
        let context = settings.build().unwrap();
        let sender = context.worker().unwrap();
        let receiver =
            if transport == "loopback" { sender.clone() } else { context.worker().unwrap() };
        let endpoint = sender.connect(receiver.address()).unwrap();
        let pair = Self { endpoint, sender, receiver, context };
        pair.barrier();
        pair
    }

    /// Another sender, to the same receiver.
    pub(crate) fn another_sender(&self) -> Self {
        let (context, receiver) = (self.context.clone(), self.receiver.clone());
        let sender = context.worker().unwrap();
        let endpoint = sender.connect(receiver.address()).unwrap();
        Self { endpoint, sender, receiver, context }
    }

    /// The same workers, the other way round.
    pub(crate) fn reversed(&self) -> Self {
        let (sender, receiver) = (self.receiver.clone(), self.sender.clone());
        let endpoint = sender.connect(receiver.address()).unwrap();
        Self { endpoint, sender, receiver, context: self.context.clone() }
    }

    /// The endpoint that reads what ours writes. It is there to be made once. On loopback it is one for
    /// replies, since ours pairs with itself.
    pub(crate) fn reader(&self) -> Endpoint {
        if self.sender.id() != self.receiver.id() {
            return self.receiver.connect(self.sender.address()).unwrap();
        }
        let (tell, told) = mpsc::channel();
        self.receiver
            .set_handler(u16::MAX, move |message| tell.send(message.reply_endpoint()).unwrap());
        self.succeed(self.endpoint.send_active(u16::MAX, b"", ""));
        self.barrier();
        told.try_recv().unwrap()
    }

    /// Gives the workers this many rounds of progress in all, in turn, starting with the receiver.
    pub(crate) fn step(&self, steps: usize) {
        for worker in [&self.receiver, &self.sender].into_iter().cycle().take(steps) {
            worker.progress();
        }
    }

    #[track_caller]
    pub(crate) fn until(&self, done: impl FnMut() -> bool) {
        progress_until(&[&self.sender, &self.receiver], done);
    }

    #[track_caller]
    pub(crate) fn finish<O: Operation>(&self, request: Request<O>) -> Result<O::Output, O::Error> {
        self.until(|| request.is_complete());
        request.wait()
    }

    #[track_caller]
    pub(crate) fn succeed<O: Operation<Error: Debug>>(&self, request: Request<O>) -> O::Output {
        self.finish(request).unwrap()
    }

    /// Returns once the receiver has seen all that was sent, and the sender has seen its answers.
    #[track_caller]
    pub(crate) fn barrier(&self) {
        let marker = self.receiver.recv(MARKER, room(0));
        self.succeed(self.endpoint.send_sync(MARKER, ""));
        self.succeed(marker);
    }

    /// Starts to send the pattern that belongs to `tag`.
    pub(crate) fn send(&self, tag: u64, len: usize) -> ucx_facade::SendRequest<Vec<u8>> {
        self.endpoint.send(tag, pattern(tag, len))
    }

    /// Receives a message, which must be what [`send`](Self::send) sent with this tag and length.
    #[track_caller]
    pub(crate) fn expect(&self, selector: impl Into<Selector>, tag: u64, len: usize) -> Envelope {
        let (envelope, bytes) = self.succeed(self.receiver.recv(selector, room(len)));
        assert_eq!((envelope.tag, envelope.len), (tag, len));
        assert_intact(&bytes, tag, len);
        envelope
    }

    /// Checks that the endpoint works, and that no message is left over.
    #[track_caller]
    pub(crate) fn assert_drained(&self) {
        self.barrier();
        assert_eq!(self.receiver.try_probe(Selector::ANY), None);
        assert_eq!(self.receiver.unexpected_bytes(), 0);
    }
}
