//! The sink that a rig gives to its transports.
//!
//! Any safe code can call a [`Recorder`], so no access to memory may depend on what one was told.
//! The events that vouch for memory are handled here, where only a transport can raise them.

use crate::Scatter;
use std::mem::MaybeUninit;
use std::net::SocketAddr;

use super::Recorder;
use super::memory::Buffers;
use crate::{CallId, Error, Flow, Header, Hello, LinkId, ListenerId, Payload, Sink, Token};

pub(super) struct RigSink<'a> {
    pub(super) recorder: &'a mut Recorder,
    pub(super) buffers: &'a mut Buffers,
    /// The message for which the transport was last given the in-place buffer.
    pub(super) receiving: Option<(LinkId, Header)>,
}

impl Sink for RigSink<'_> {
    fn completed(&mut self, link: LinkId, token: Token, result: Result<(), Error>) {
        self.recorder.completed(link, self.buffers.complete(token), result);
    }

    fn recv_in_place(&mut self, link: LinkId, header: Header) -> Option<Scatter<'_>> {
        let log = self.recorder.log(link);
        assert!(!log.aborted && log.failure.is_none(), "a receive on {link:?}, which has ended");
        self.buffers.in_place.resize(self.recorder.in_place_len?, MaybeUninit::new(0));
        self.receiving = Some((link, header));
        Some(self.buffers.in_place.as_mut_slice().into())
    }

    fn received_in_place(&mut self, link: LinkId, header: Header, len: usize) -> Flow {
        if self.receiving.take() != Some((link, header)) {
            return self.recorder.received_in_place(link, header, len);
        }
        let bytes = self.buffers.in_place.get(..len).expect("more was received than fits");
        self.recorder.log_mut(link).bytes_in_place += len;
        // SAFETY: the caller is a `Transport`, which reports only bytes that it has initialised.
        self.message(link, header, unsafe { Payload::from_raw(bytes.as_ptr().cast(), len) })
    }

    fn message(&mut self, link: LinkId, header: Header, payload: Payload<'_>) -> Flow {
        self.recorder.message(link, header, payload)
    }
    fn incoming(&mut self, hello: Hello) -> Option<LinkId> {
        self.recorder.incoming(hello)
    }
    fn writable(&mut self, link: LinkId) {
        self.recorder.writable(link);
    }
    fn failed(&mut self, link: LinkId, error: Error) {
        self.recorder.failed(link, error);
    }
    fn drained(&mut self, link: LinkId) {
        self.recorder.drained(link);
    }
    fn called(&mut self, listener: ListenerId, id: CallId, from: SocketAddr, data: &[u8]) {
        self.recorder.called(listener, id, from, data);
    }
    fn disconnected(&mut self, listener: ListenerId, id: CallId) {
        self.recorder.disconnected(listener, id);
    }
    fn answered(&mut self, link: LinkId, data: &[u8]) {
        self.recorder.answered(link, data);
    }
}
