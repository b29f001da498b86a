//! Access to a peer's window.

use std::fmt;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;

use ucp_core::Handle;
use ucp_rma::{Action, Atomic, AtomicWord, Key, UnpackedKey, Update};
use uct_api::{EndpointId, Error, ErrorKind, Rights};

use crate::blocking::Borrowed;
use crate::endpoint::send_from;
use crate::engine::Engine;
use crate::inner::Ptr;
use crate::{Deadline, Endpoint, Fetching, Getting, Local, RecvBuffer, Request, SendBuffer};
use crate::{SendRequest, Threading};

/// A peer's [`Window`](crate::Window), as one endpoint reaches it. The peer's program takes no part in
/// an access.
///
/// Accesses have no order among themselves unless a [`fence`](Endpoint::fence) lies between them. A put
/// or a [`post`](Self::post) that has completed is only on its way: a [`flush`](Endpoint::flush)
/// waits until it is done.
///
/// An access that the window's length, rights or alignment forbid, or that comes after the window was
/// dropped, changes nothing and gives [`Access`](ErrorKind::Access). If only the peer can tell, and the
/// access has completed by then, the next flush gives it.
#[doc(alias = "ucp_rkey")]
pub struct RemoteWindow<M: Threading = Local> {
    inner: Ptr<M>,
    ep: EndpointId,
    pub(crate) remote: Arc<UnpackedKey>,
}

/// Remote memory access.
impl<M: Threading> Endpoint<M> {
    /// Opens the peer's window that has this [`key`](crate::Window::key). It can be used for as long as
    /// this endpoint is open.
    pub fn remote_window(&self, key: &[u8]) -> Result<RemoteWindow<M>, Error> {
        let key = Key::unpack(key)?;
        let remote = Arc::new(self.inner.with(|engine| engine.unpack_key(self.ep, &key))?);
        Ok(RemoteWindow { inner: self.inner.clone(), ep: self.ep, remote })
    }

    /// Makes this endpoint's earlier accesses to windows take effect before its later ones. It does not
    /// wait.
    pub fn fence(&self) {
        self.inner.with(|engine| engine.fence(self.ep));
    }
}

impl<M: Threading> RemoteWindow<M> {
    /// The window's address in its owner's process. Offset zero is there.
    pub fn address(&self) -> u64 {
        self.remote.claims().0
    }

    /// The length in bytes.
    pub fn len(&self) -> u64 {
        self.remote.claims().1
    }

    /// Whether the length is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What may be done with it.
    pub fn rights(&self) -> Rights {
        self.remote.claims().2
    }

    /// Whether accesses go straight to the memory, and so work even while its process is stopped.
    pub fn is_direct(&self) -> bool {
        self.remote.is_direct()
    }

    /// Starts to write `buffer` at `offset`.
    #[inline(always)]
    pub fn put<B: SendBuffer>(&self, offset: u64, buffer: B) -> SendRequest<B, M> {
        // SAFETY: `send_from` keeps the bytes valid.
        send_from::<B, M>(
            &self.inner,
            buffer,
            #[inline(always)]
            |engine, data| unsafe { self.start_put(engine, offset, data) },
        )
    }

    /// Writes `data` at `offset`, and waits until it is no longer needed. The deadline works as in
    /// [`Request::wait_timeout`].
    #[inline]
    pub fn put_blocking(
        &self,
        offset: u64,
        data: &[u8],
        deadline: impl Into<Deadline>,
    ) -> Result<(), Error> {
        // SAFETY: `Borrowed` ends the operation before this frame, and with it the borrow, ends.
        let start = |engine: &mut Engine| unsafe { self.start_put(engine, offset, data.into()) };
        Borrowed::run(&*self.inner, start, deadline.into())
    }

    /// Starts to read `len` bytes from `offset` on into the front of `buffer`. One that fails or is
    /// cancelled may have written some of them.
    #[inline(always)]
    pub fn get<B: RecvBuffer>(&self, offset: u64, len: usize, buffer: B) -> Request<Getting<B>, M> {
        let mut operation = MaybeUninit::new(Getting { buffer, len });
        // SAFETY: it was just initialised. The request, or the worker after it, keeps the buffer until the
        // operation is over, `RecvBuffer` keeps the room in place, and the front lies within it.
        let handle = unsafe {
            let room = operation.assume_init_mut().buffer.room();
            self.inner.with(
                #[inline(always)]
                |engine| match len <= room.len() {
                    true => self.start_get(
                        engine,
                        offset,
                        NonNull::slice_from_raw_parts(room.cast(), len),
                    ),
                    false => Some(engine.finished(Err(NO_ROOM))),
                },
            )
        };
        Request::new(&self.inner, handle, operation)
    }

    /// Fills `buffer` from `offset` on. The deadline works as in [`Request::wait_timeout`].
    #[inline]
    pub fn get_blocking(
        &self,
        offset: u64,
        buffer: &mut [u8],
        deadline: impl Into<Deadline>,
    ) -> Result<(), Error> {
        // SAFETY: `Borrowed` ends the operation before this frame, and with it the borrow, ends.
        let start = |engine: &mut Engine| unsafe { self.start_get(engine, offset, buffer.into()) };
        Borrowed::run(&*self.inner, start, deadline.into())
    }

    /// Starts an atomic on the aligned word at `offset`, which gives the word's old value.
    #[inline(always)]
    pub fn fetch<W: AtomicWord>(&self, offset: u64, atomic: Atomic<W>) -> Request<Fetching<W>, M> {
        let (old, handle) = self.start_atomic(offset, atomic.into(), Action::Fetch);
        Request::new(&self.inner, handle, MaybeUninit::new(Fetching(old.map(W::truncate))))
    }

    /// Starts an atomic on the aligned word at `offset`, and waits for no answer.
    #[inline(always)]
    pub fn post<W: AtomicWord>(&self, offset: u64, atomic: Atomic<W>) -> Request<(), M> {
        let (_, handle) = self.start_atomic(offset, atomic.into(), Action::Post);
        Request::new(&self.inner, handle, MaybeUninit::new(()))
    }

    /// # Safety
    /// As [`Engine::access`].
    #[inline(always)]
    unsafe fn start_put(
        &self,
        engine: &mut Engine,
        offset: u64,
        data: NonNull<[u8]>,
    ) -> Option<Handle> {
        // SAFETY: the caller's promise.
        unsafe {
            (!engine.try_put(self.ep, &self.remote, offset, data.as_ref()))
                .then(|| engine.access(self.ep, &self.remote, offset, Action::Put, data))
        }
    }

    /// # Safety
    /// As [`Engine::access`].
    #[inline(always)]
    unsafe fn start_get(
        &self,
        engine: &mut Engine,
        offset: u64,
        room: NonNull<[u8]>,
    ) -> Option<Handle> {
        // SAFETY: the caller's promise.
        unsafe {
            let bytes = &mut *(room.as_ptr() as *mut [MaybeUninit<u8>]);
            (!engine.try_get(self.ep, &self.remote, offset, bytes))
                .then(|| engine.access(self.ep, &self.remote, offset, Action::Get, room))
        }
    }

    /// Returns the old value, or else the handle that will have it.
    #[inline(always)]
    fn start_atomic(
        &self,
        offset: u64,
        update: Update,
        action: fn(Update) -> Action,
    ) -> (Option<u64>, Option<Handle>) {
        self.inner.with(
            #[inline(always)]
            |engine| {
                let old = engine.try_update(self.ep, &self.remote, offset, update);
                let none = NonNull::from(&[][..]);
                // SAFETY: there is no buffer.
                let queue = || unsafe {
                    engine.access(self.ep, &self.remote, offset, action(update), none)
                };
                (old, old.is_none().then(queue))
            },
        )
    }
}

const NO_ROOM: Error =
    Error::new(ErrorKind::InvalidInput, "the buffer has no room for the whole get");

impl<M: Threading> Clone for RemoteWindow<M> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), ep: self.ep, remote: self.remote.clone() }
    }
}

impl<M: Threading> fmt::Debug for RemoteWindow<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("RemoteWindow");
        fields.field("len", &self.len()).field("direct", &self.is_direct()).finish_non_exhaustive()
    }
}
