//! Buffers that check, when they are dropped, that the device is done with them.
//!
//! The check is in the drop so that it also covers those which the worker drops for an abandoned request.

use std::hint::black_box;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use uct_ib::Device;
use uct_ib::verbs::Span;
use uct_ib_sim::Host;
use ucx_facade::{RecvBuffer, SendBuffer};

use crate::Oracle;
use crate::failure::Verdict;

const SCRIBBLE: u8 = 0xdb;

/// Where one rank's buffers come from.
#[derive(Debug)]
pub(crate) struct Lender {
    devices: Vec<Device<Host>>,
    returned_early: AtomicUsize,
}

impl Lender {
    pub(crate) fn new(devices: Vec<Device<Host>>) -> Arc<Self> {
        Arc::new(Self { devices, returned_early: AtomicUsize::new(0) })
    }

    pub(crate) fn lend(self: &Arc<Self>, bytes: Vec<u8>) -> Buffer {
        Buffer { bytes, lender: self.clone() }
    }

    /// Room for `len` bytes. It is filled, or else it might hold the right ones from an earlier use.
    pub(crate) fn room(self: &Arc<Self>, len: usize) -> Buffer {
        self.lend(vec![!SCRIBBLE; len])
    }

    /// How many buffers have not been dropped.
    pub(crate) fn outstanding(self: &Arc<Self>) -> usize {
        Arc::strong_count(self) - 1
    }

    pub(crate) fn check(&self) -> Verdict {
        let (early, host) = (self.returned_early.load(Relaxed), self.devices[0].verbs().id());
        Oracle::Device
            .demand(early == 0, || format!("{early} buffers came back that {host} still used"))
    }
}

#[derive(Debug)]
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    lender: Arc<Lender>,
}

impl Buffer {
    pub(crate) fn contents(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Ok(span) = Span::of(&self.bytes) else { return };
        let Lender { devices, returned_early } = &*self.lender;
        if devices.iter().any(|device| device.verbs().is_using(span)) {
            returned_early.fetch_add(1, Relaxed);
            // The device would go on to use freed memory.
            return std::mem::forget(std::mem::take(&mut self.bytes));
        }
        // A peer that reads it late gets wrong bytes, and must not take them for the message.
        self.bytes.fill(SCRIBBLE);
        black_box(&self.bytes);
        devices.iter().for_each(|device| device.invalidate(span));
    }
}

// SAFETY: the bytes are on the heap, and changing them takes the buffer itself.
unsafe impl SendBuffer for Buffer {
    fn bytes(&self) -> NonNull<[u8]> {
        NonNull::from(&self.bytes[..])
    }
}

// SAFETY: the bytes are on the heap, and only the buffer leads to them.
unsafe impl RecvBuffer for Buffer {
    fn room(&mut self) -> NonNull<[u8]> {
        NonNull::from(&mut self.bytes[..])
    }
}
