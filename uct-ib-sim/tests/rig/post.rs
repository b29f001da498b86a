//! A short way to write send requests.

use uct_api::DeviceAtomic;
use uct_ib::verbs::{DcKey, Operation, QpNumber, RemotePlace, Segment, SendRequest, Target};

/// A request that owns its segments. It starts out signalled, and for a connection.
pub(crate) struct Post<'a, Ah> {
    id: u64,
    operation: Operation,
    target: Target<'a, Ah>,
    segments: Vec<Segment>,
    signalled: bool,
    inline: bool,
    fenced: bool,
}

impl<'a, Ah> Post<'a, Ah> {
    pub(crate) fn new(id: u64, operation: Operation, segments: &[Segment]) -> Self {
        let (target, segments) = (Target::Connected, segments.to_vec());
        Self { id, operation, target, segments, signalled: true, inline: false, fenced: false }
    }

    pub(crate) fn send(id: u64, from: Segment) -> Self {
        Self::new(id, Operation::Send, &[from])
    }

    pub(crate) fn write(id: u64, from: Segment, to: RemotePlace) -> Self {
        Self::new(id, Operation::Write(to), &[from])
    }

    pub(crate) fn read(id: u64, to: Segment, from: RemotePlace) -> Self {
        Self::new(id, Operation::Read(from), &[to])
    }

    pub(crate) fn atomic(id: u64, old: Segment, word: RemotePlace, atomic: DeviceAtomic) -> Self {
        Self::new(id, Operation::Atomic(word, atomic), &[old])
    }

    /// A write of nothing, with no key.
    pub(crate) fn empty_write(id: u64) -> Self {
        Self::new(id, Operation::Write(RemotePlace::default()), &[])
    }

    pub(crate) fn to(self, ah: &'a Ah, qp: QpNumber) -> Self {
        Self { target: Target::Datagram(ah, qp), ..self }
    }

    pub(crate) fn via_dc(self, ah: &'a Ah, qp: QpNumber, key: DcKey) -> Self {
        Self { target: Target::Dc(ah, qp, key), ..self }
    }

    pub(crate) fn unsignalled(self) -> Self {
        Self { signalled: false, ..self }
    }

    pub(crate) fn inline(self) -> Self {
        Self { inline: true, ..self }
    }

    pub(crate) fn fenced(self) -> Self {
        Self { fenced: true, ..self }
    }

    pub(super) fn request(&self) -> SendRequest<'_, Ah> {
        let Self { id, operation, target, signalled, inline, fenced, .. } = *self;
        SendRequest { id, operation, target, segments: &self.segments, signalled, inline, fenced }
    }
}
