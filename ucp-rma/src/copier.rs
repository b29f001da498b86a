//! The puts and gets that the origin's processor does: on a mapping, or through the kernel.

use std::ops::Range;
use std::sync::Arc;

use ucp_core::Task;
use ucp_core::{Core, Lane};
use uct_api::{Busy, CopyFailure, CrossMemory, Gather, Scatter};

use crate::Accesses;
use crate::key::Name;
use crate::remote::Direct;
use crate::task;
use crate::violation::Violation;

/// The most bytes that are copied under one hold of the worker.
pub(crate) const COPY_STEP: usize = 1 << 20;
/// Puts through the kernel of up to so many bytes are gathered, and the most bytes and ranges of one call.
const SHORT: usize = 16 << 10;
const GATHERED_BYTES: usize = 256 << 10;
const GATHERED_RANGES: usize = 255;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Copier<'a> {
    Mapped(Direct<'a>),
    Attached(&'a dyn CrossMemory),
}

/// A mapping's own bounds may differ from those of a forged key. The target then has the last word.
fn failure(violation: Violation) -> CopyFailure {
    if violation == Violation::NoWindow { CopyFailure::Gone } else { CopyFailure::Refused }
}

/// Wakes a target that sleeps until its memory changes. One whose lane is full has events enough.
pub(crate) fn tell_of_write(lane: &mut Lane<'_>) {
    _ = lane.send(crate::kind::WRITTEN, 0, &[]);
}

fn len(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

impl Copier<'_> {
    /// `ranges` are as long as `data`.
    pub(crate) fn put(
        self,
        ranges: &[Range<u64>],
        mut data: Gather<'_>,
    ) -> Result<(), CopyFailure> {
        match self {
            Self::Attached(window) => window.write(ranges, data),
            Self::Mapped(window) => ranges
                .iter()
                .try_for_each(|range| window.gather(range.start, data.take_up_to(len(range))))
                .map_err(failure),
        }
    }

    /// `ranges` are as long as `room`, which success has filled.
    pub(crate) fn get(
        self,
        ranges: &[Range<u64>],
        mut room: Scatter<'_>,
    ) -> Result<(), CopyFailure> {
        match self {
            Self::Attached(window) => window.read(ranges, room),
            Self::Mapped(window) => ranges
                .iter()
                .try_for_each(|range| window.scatter(range.start, room.take_up_to(len(range))))
                .map_err(failure),
        }
    }
}

/// Short puts to one window that have completed, and wait to share a system call. The first of a burst goes at once,
/// and the others by the next round of progress.
#[derive(Debug)]
pub(crate) struct Gathered {
    name: Name,
    window: Arc<dyn CrossMemory>,
    ranges: Vec<Range<u64>>,
    bytes: Vec<u8>,
}

impl Gathered {
    fn new(name: Name, window: Arc<dyn CrossMemory>) -> Self {
        Self { name, window, ranges: Vec::new(), bytes: Vec::new() }
    }

    fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    /// Keeps a put if that is short and there is room, and says whether it has.
    fn add(&mut self, name: Name, offset: u64, data: &[u8]) -> bool {
        let fits = name == self.name
            && data.len() <= SHORT
            && self.bytes.len() < GATHERED_BYTES
            && self.ranges.len() < GATHERED_RANGES;
        if fits {
            self.ranges.push(offset..offset + data.len() as u64);
            self.bytes.extend_from_slice(data);
        }
        fits
    }
}

impl Accesses {
    #[inline]
    pub(crate) fn has_gathered(&self) -> bool {
        self.gathered.as_ref().is_some_and(|gathered| !gathered.is_empty())
    }

    /// Says whether the put is done, or gathered.
    pub(crate) fn put_attached(
        &mut self,
        core: &mut Core,
        lane: &mut Lane<'_>,
        (name, window): (Name, &Arc<dyn CrossMemory>),
        offset: u64,
        data: &[u8],
    ) -> bool {
        if self.gathered.as_mut().is_some_and(|gathered| gathered.add(name, offset, data)) {
            // The put has completed, so a program would not expect its next message to overtake it.
            if let Some(endpoint) = core.endpoints.get(lane.ep) {
                endpoint.suspend_direct();
            }
            return true;
        }
        let range = offset..offset + data.len() as u64;
        if self.write_gathered(core, lane).is_err() || window.write(&[range], data.into()).is_err()
        {
            return false;
        }
        tell_of_write(lane);
        if data.len() <= SHORT
            && self.gathered.replace(Box::new(Gathered::new(name, window.clone()))).is_none()
        {
            core.endpoints.run_soon(lane.ep, Task::only(task::GATHERED));
        }
        true
    }

    /// Carries out the puts that were gathered.
    #[inline]
    pub(crate) fn write_gathered(
        &mut self,
        core: &mut Core,
        lane: &mut Lane<'_>,
    ) -> Result<(), Busy> {
        if self.has_gathered() { self.write_all_gathered(core, lane) } else { Ok(()) }
    }

    fn write_all_gathered(&mut self, core: &mut Core, lane: &mut Lane<'_>) -> Result<(), Busy> {
        let Some(Gathered { name, window, ranges, bytes }) = self.gathered.as_deref_mut() else {
            return Ok(());
        };
        match (window.write(ranges, bytes[..].into()), core.endpoints.get(lane.ep)) {
            (Err(CopyFailure::Gone), Some(endpoint)) => {
                endpoint.note_late_error(Violation::NoWindow.into())
            }
            (Err(CopyFailure::Refused), _) => {
                while let Some(first) = ranges.first() {
                    self.order.put(lane, *name, first.start, bytes[..len(first)].into())?;
                    bytes.drain(..len(&ranges.remove(0)));
                }
            }
            _ => {}
        }
        tell_of_write(lane);
        ranges.clear();
        bytes.clear();
        if let Some(endpoint) = core.endpoints.get(lane.ep) {
            endpoint.update_direct();
        }
        // A flush or a close may wait for them.
        core.endpoints.nudge(lane.ep);
        Ok(())
    }
}
