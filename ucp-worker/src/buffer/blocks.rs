//! Some ranges of one buffer.

use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;

use ucp_rma::Plain;
use uct_api::{Error, ErrorKind, Sgl};

use super::typed::{bytes_of, check_whole, element_size, room_of};
use super::{NO_BYTES, RecvBuffer, SendBuffer};

const OUTSIDE: Error =
    Error::new(ErrorKind::InvalidInput, "a block does not lie within its buffer");

/// `count` blocks like the `first`, whose starts are `stride` elements apart.
#[derive(Clone, Debug)]
struct Run {
    first: Range<usize>,
    count: usize,
    stride: usize,
}

/// Ranges of one buffer's elements, as a buffer: a column of a matrix, or the pages of a cache. A receive leaves the
/// other elements as they are.
///
/// A block that is not within the buffer fails the operation as [`InvalidInput`](ErrorKind::InvalidInput).
///
/// # Example
/// ```
/// # use ucp_worker::{Blocks, Typed};
/// # let mut config = ucp_worker::Config::default();
/// # config.transports.push(std::sync::Arc::new(uct_shm::Loopback::new()));
/// # let worker = ucp_worker::Context::new(config)?.worker()?;
/// # let endpoint = worker.connect(worker.address())?;
/// let matrix = Typed(vec![1.0_f64, 2.0, 3.0, 4.0, 5.0, 6.0]);
/// let last_column = Blocks::strided(matrix, 2..3, 2, 3);
/// endpoint.send(1, last_column).wait()?;
///
/// assert_eq!(worker.recv(1, [0.0_f64; 2]).wait()?.1, [3.0, 6.0]);
/// # Ok::<(), ucp_worker::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias("strided", "vector datatype"))]
pub struct Blocks<B> {
    buffer: B,
    runs: Vec<Run>,
}

impl<B> Blocks<B> {
    /// These ranges of elements, in this order.
    pub fn new(buffer: B, ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        Self {
            buffer,
            runs: ranges.into_iter().map(|first| Run { first, count: 1, stride: 0 }).collect(),
        }
    }

    /// `count` blocks as long as the `first`, whose starts are `stride` elements apart.
    pub fn strided(buffer: B, first: Range<usize>, count: usize, stride: usize) -> Self {
        Self { buffer, runs: vec![Run { first, count, stride }] }
    }

    /// The whole buffer.
    pub fn into_inner(self) -> B {
        self.buffer
    }
}

impl<B> Deref for Blocks<B> {
    type Target = B;

    fn deref(&self) -> &B {
        &self.buffer
    }
}

impl<B> DerefMut for Blocks<B> {
    fn deref_mut(&mut self) -> &mut B {
        &mut self.buffer
    }
}

/// Has the list use the buffer's registrations, if that has any.
fn pass_registrations_on(buffer: &impl SendBuffer, list: &mut Sgl) -> Result<(), Error> {
    let mut whole = Sgl::default();
    buffer.gather(&mut whole)?;
    if let Some(registrations) = whole.registrations() {
        // SAFETY: they are the buffer's, as if that had been given this list.
        unsafe { list.set_registrations(registrations.clone()) };
    }
    Ok(())
}

/// Lists the runs of `all`, whose elements have `size` bytes.
fn list_runs(
    runs: &[Run],
    (all, size): (NonNull<[u8]>, usize),
    list: &mut Sgl,
) -> Result<(), Error> {
    for Run { first, count, stride } in runs.iter().filter(|run| run.count > 0) {
        let end = stride.checked_mul(count - 1).and_then(|last| last.checked_add(first.end));
        if first.start > first.end || end.is_none_or(|end| end > all.len() / size) {
            return Err(OUTSIDE);
        }
        // SAFETY: the block lies within `all`.
        let start = unsafe { all.cast::<u8>().add(first.start * size) };
        list.push_strided(
            NonNull::slice_from_raw_parts(start, first.len() * size),
            *count,
            stride.wrapping_mul(size),
        )?;
    }
    Ok(())
}

// SAFETY: it is not flat, so the buffer stays where it is, as good as borrowed.
unsafe impl<T: Plain, B: SendBuffer + Deref<Target = [T]>> SendBuffer for Blocks<B> {
    const IS_FLAT: bool = false;

    fn bytes(&self) -> NonNull<[u8]> {
        NO_BYTES
    }

    fn gather(&self, list: &mut Sgl) -> Result<(), Error> {
        pass_registrations_on(&self.buffer, list)?;
        list_runs(&self.runs, (bytes_of(&self.buffer), element_size::<T>()), list)
    }
}

// SAFETY: as above, and any bytes make an element. The blocks, and so the length of the room, do not change.
unsafe impl<T: Plain, B: SendBuffer + DerefMut<Target = [T]>> RecvBuffer for Blocks<B> {
    const HAS_FLAT_ROOM: bool = false;
    const ELEMENT: usize = element_size::<T>();

    fn room(&mut self) -> NonNull<[u8]> {
        NO_BYTES
    }

    fn scatter(&mut self, list: &mut Sgl) -> Result<(), Error> {
        pass_registrations_on(&self.buffer, list)?;
        list_runs(&self.runs, (room_of(&mut self.buffer), Self::ELEMENT), list)
    }

    unsafe fn set_received(&mut self, len: usize) -> Result<(), Error> {
        check_whole::<T>(len)
    }
}
