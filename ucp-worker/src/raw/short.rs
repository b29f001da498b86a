//! The commonest operations, for a binding that counts its instructions.
//!
//! Each either does the whole operation or nothing at all, and then the ordinary call must follow. With no slow case
//! to come back from, they keep their arguments in registers.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use ucp_am::AmFlags;
use ucp_core::{Cookie, Envelope};
use ucp_tag::matching::Selector;
use uct_api::Payload;

use super::{RawBuffer, RawRequest};
use crate::{Endpoint, Worker};

/// Sends a copy of a short message, and says whether it has.
#[inline(always)]
pub fn try_send(endpoint: &Endpoint, tag: u64, data: &[u8]) -> bool {
    endpoint
        .inner
        .try_with(
            #[inline(always)]
            |engine| engine.send_short(endpoint.ep, tag, data).then_some(()),
        )
        .is_some()
}

/// The same for an active message, with its id, flags and header.
#[inline(always)]
pub fn try_send_active(endpoint: &Endpoint, header: (u16, AmFlags, &[u8]), data: &[u8]) -> bool {
    endpoint
        .inner
        .try_with(
            #[inline(always)]
            |engine| engine.send_active_short(endpoint.ep, header, data).then_some(()),
        )
        .is_some()
}

/// Starts a short synchronous send.
#[inline(always)]
pub fn try_send_sync(endpoint: &Endpoint, tag: u64, data: RawBuffer) -> Option<RawRequest> {
    // SAFETY: a raw buffer is valid until its operation is over, and `RawRequest` passes the rest on.
    endpoint
        .inner
        .try_with(
            #[inline(always)]
            |engine| unsafe { engine.send_short_sync(endpoint.ep, tag, data.0) },
        )
        .map(RawRequest)
}

/// What came of [`try_recv`].
#[derive(Debug)]
pub enum Posted {
    /// It waits for its message.
    Pending(RawRequest),
    /// It has got this message, which had come already.
    Received(Envelope),
}

/// Receives, from any peer, a tag that equals `tag` in the bits of `mask`. It does so if no message is unexpected,
/// or the oldest is the one, and has a few bytes. With `LONG`, that must be a longer eager message instead.
///
/// A receive that has to wait takes a request only if its user area `suits`. It is [tracked](RawRequest::track) if
/// `cookie` gives one for that area.
///
/// # Safety
/// The two functions run inside the engine, so they must not use the worker or any of its handles.
#[inline(always)]
pub unsafe fn try_recv<const LONG: bool>(
    worker: &Worker,
    (tag, mask): (u64, u64),
    RawBuffer(room): RawBuffer,
    suits: impl FnOnce(NonNull<u8>) -> bool,
    cookie: impl FnOnce(NonNull<u8>) -> Option<Cookie>,
) -> Option<Posted> {
    let selector = Selector::masked(tag, mask);
    // SAFETY: a raw buffer is ours to write until its operation is over, and `RawRequest` passes the rest on.
    worker.inner.try_with(
        #[inline(always)]
        |engine| unsafe {
            if engine.has_unexpected() {
                let envelope = engine.take_oldest::<LONG>(
                    (selector, room.len()),
                    #[inline(always)]
                    move |bytes, _| {
                        Payload::from(bytes)
                            .copy_to(&mut *(room.as_ptr() as *mut [MaybeUninit<u8>]));
                    },
                );
                return envelope.map(Posted::Received);
            }
            let handle = engine.try_post(
                (selector, room),
                suits,
                #[inline(always)]
                |op| {
                    if let Some(cookie) = cookie(op.area()) {
                        op.track(cookie);
                    }
                },
            )?;
            Some(Posted::Pending(RawRequest(handle)))
        },
    )
}
