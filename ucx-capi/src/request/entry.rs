//! The way into the functions that programs call by the million.
//!
//! Each has one body, which is compiled twice. The copy for contiguous host memory on a worker with no lock knows
//! that, and so has no code for datatypes or locks. The other is out of line.

use ucx_facade::raw::out_of_line;

use super::Options;
use crate::abi::ucp_request_param_t;
use crate::endpoint::Endpoint;
use crate::failure::{Reply, Result, guard, guard_hot};
use crate::pointers::{Handle, Masked, Object};
use crate::worker::Worker;

/// What an operation starts on.
pub(crate) trait Origin: Object {
    fn worker(&self) -> &Worker;
}

impl Origin for Worker {
    #[inline(always)]
    fn worker(&self) -> &Worker {
        self
    }
}

impl Origin for Endpoint {
    #[inline(always)]
    fn worker(&self) -> &Worker {
        self.worker()
    }
}

/// Runs the body of the exported function `name`, with the worker to itself. The body is given a count of
/// elements and the options that describe them, which may have been turned into bytes.
#[inline(always)]
pub(crate) fn operate<T: Origin>(
    name: &'static str,
    origin: Handle<T>,
    count: usize,
    params: Masked<ucp_request_param_t>,
    body: impl FnOnce(&T, usize, Options) -> Result<Reply>,
) -> Reply {
    if let Some(origin) = origin.optional()
        && let Some((options, len)) = Options::of_bytes(params, count)
        && !origin.worker().lock.exists()
    {
        return guard_hot(
            name,
            #[inline(always)]
            move || body(origin, len, options),
        );
    }
    out_of_line(move || {
        guard(name, || {
            let origin = origin.get()?;
            let _lock = origin.worker().lock.hold();
            body(origin, count, Options::new(params)?)
        })
    })
}
