//! Who does the atomics on a window.
//!
//! Most cards' atomics are atomic only against each other. A window that allows them therefore has the card do
//! those that come as messages too, through a QP that is connected to itself.

use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use uct_api::{DeviceAtomic, Error, ErrorKind};

use crate::Device;
use crate::pool::Block;
use crate::verbs::{
    Access, Connection, Operation, Psn, QpSpec, RemotePlace, Retries, SendRequest, Target,
    Transition, Verbs,
};

const TIMEOUT: Duration = Duration::from_secs(5);
const NO_COMPLETION: Error =
    Error::new(ErrorKind::TimedOut, "the device does not complete an atomic on its own memory");

/// The values of `UCX_ATOMIC_MODE`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AtomicMode {
    /// The device, if its atomics are atomic against the processors' and the endpoint has one path.
    #[default]
    Guess,
    /// The target's processors.
    Cpu,
    /// The device, if it has any. The processors' own atomics on a window may then be lost.
    Device,
}

/// It has one WR at a time, and must be dropped after a failure.
pub(crate) struct Loopback<V: Verbs> {
    // In this order, so that the QP goes before its memory.
    qp: V::Qp,
    _srq: V::Srq,
    cq: V::Cq,
    old: Block<V>,
}

impl<V: Verbs> Loopback<V> {
    pub(crate) fn new(device: &Device<V>) -> Result<Self, Error> {
        let (verbs, port) = (device.verbs(), device.verbs().port());
        // SAFETY: the block outlives the QP, and has one piece.
        let old = unsafe { Block::new(device, size_of::<u64>(), Access::LOCAL_WRITE) }?;
        let cq = verbs.create_cq(2)?;
        let srq = verbs.create_srq(&cq, 1)?;
        let mut qp = verbs.create_qp(&cq, QpSpec::Connected { sends: 1, srq: &srq })?;
        let itself = Connection {
            location: port.location,
            qp: verbs.qp_number(&qp),
            psn: Psn(0),
            mtu: port.mtu,
        };
        let retries = Retries { timeout: 16, count: 6, not_ready: 0, reads: 1 };
        for to in [
            Transition::Init,
            Transition::ReadyToReceive(Some(itself)),
            Transition::ReadyToSend(Psn(0), Some(retries)),
        ] {
            verbs.modify(&mut qp, to)?;
        }
        Ok(Self { qp, _srq: srq, cq, old })
    }

    pub(crate) fn compare_swap(
        &mut self,
        verbs: &V,
        place: RemotePlace,
        expected: u64,
        new: u64,
    ) -> Result<u64, Error> {
        let old = self.old.piece(0, size_of::<u64>());
        let request = SendRequest {
            id: 0,
            operation: Operation::Atomic(place, DeviceAtomic::CompareSwap { expected, new }),
            target: Target::Connected,
            segments: &[old.segment(size_of::<u64>())],
            signalled: true,
            inline: false,
            fenced: false,
        };
        // SAFETY: the block is not used again until the WR has completed or the QP is gone.
        unsafe { verbs.post_send(&mut self.qp, &[request]) }?;
        let (start, mut room) = (Instant::now(), [MaybeUninit::uninit()]);
        loop {
            // The clock is read first, so that a thread which was stopped still gets a last poll.
            let is_late = start.elapsed() > TIMEOUT;
            match verbs.poll(&mut self.cq, &mut room)? {
                [completion, ..] => break completion.status.result()?,
                [] if is_late => return Err(NO_COMPLETION),
                [] => std::hint::spin_loop(),
            }
        }
        // SAFETY: the device has written the word.
        unsafe { old.payload(0, size_of::<u64>()) }
            .take()
            .map(u64::from_ne_bytes)
            .ok_or(NO_COMPLETION)
    }
}
