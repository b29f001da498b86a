//! The list of tracked requests that have ended, for a language binding that runs callbacks in order.
//!
//! It runs through the requests, so that completing one never allocates.

use std::ptr::NonNull;

use super::super::{Cookie, Handle, Op, Request};
use super::Requests;

impl Requests {
    /// Lists the operation once it is over, or at once if it is.
    ///
    /// # Safety
    /// The handle must not be tracked already, nor be released or given up until it has left the list.
    #[inline]
    pub unsafe fn track(&mut self, handle: &Handle, cookie: Cookie) {
        Op(handle.0).body_mut().cookie = Some(cookie);
        if handle.is_complete() {
            self.list(handle.0);
        }
    }

    #[inline(always)]
    pub(super) fn list(&mut self, request: NonNull<Request>) {
        Op(request).body_mut().next = None;
        match &mut self.ended {
            Some((_, last)) => Op(std::mem::replace(last, request)).body_mut().next = Some(request),
            None => self.ended = Some((request, request)),
        }
    }

    /// Whether the list has any.
    #[inline(always)]
    pub fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    /// Takes the first off the list, and gives its cookie.
    #[inline(always)]
    pub fn next_ended(&mut self) -> Option<Cookie> {
        let (first, last) = self.ended?;
        let mut request = Op(first);
        self.ended = request.body().next.map(|next| (next, last));
        request.body_mut().cookie.take()
    }

    /// The cookies of those in the list.
    pub fn ended(&self) -> impl Iterator<Item = Cookie> {
        let requests = std::iter::successors(self.ended.map(|(first, _)| first), |&request| {
            Op(request).body().next
        });
        requests.filter_map(|request| Op(request).body().cookie)
    }

    /// Takes this one off the list, and says whether it was there.
    pub fn take_ended(&mut self, handle: &Handle) -> bool {
        let mut next = self.ended.take().map(|(first, _)| first);
        let mut found = false;
        while let Some(request) = next {
            next = Op(request).body().next;
            if request == handle.0 {
                Op(request).body_mut().cookie = None;
                found = true;
            } else {
                self.list(request);
            }
        }
        found
    }
}
