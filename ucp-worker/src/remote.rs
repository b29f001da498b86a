//! Access to a peer's window.

use std::fmt;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use ucp_core::Data;
use ucp_core::Handle;
use ucp_rma::{Action, Atomic, AtomicWord, Key, UnpackedKey, Update};
use uct_api::{EndpointId, Error, ErrorKind, Rights};

use crate::blocking::Borrowed;
use crate::buffer::Held;
use crate::endpoint::send_from;
use crate::engine::Engine;
use crate::inner::Ptr;
use crate::operation;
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

/// An active message with only a header, which tells a peer that a list of blocks has been put or got.
#[derive(Clone, Copy, Debug)]
pub struct Notification<'a> {
    id: u16,
    header: &'a [u8],
}

impl<'a> Notification<'a> {
    /// One for the handler of `id`. The header is copied, and may have up to [`MAX_HEADER`](crate::MAX_HEADER) bytes.
    pub fn new(id: u16, header: &'a [u8]) -> Self {
        Self { id, header }
    }
}

/// Remote memory access.
impl<M: Threading> Endpoint<M> {
    /// Opens the peer's window that has this [`key`](crate::Window::key). It can be used for as long as
    /// this endpoint is open.
    ///
    /// # Errors
    /// If the key is damaged or of another version.
    pub fn remote_window(&self, key: &[u8]) -> Result<RemoteWindow<M>, Error> {
        let key = Key::unpack(key)?;
        let remote = Arc::new(self.inner.with(|engine| engine.unpack_key(self.ep, &key))?);
        Ok(RemoteWindow { inner: self.inner.clone(), ep: self.ep, remote })
    }

    /// Makes this endpoint's earlier accesses to windows take effect before its later ones, and before its later
    /// messages and stream writes arrive. It does not wait.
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

    /// Whether puts and gets go straight to the memory, and so work even while its process is stopped.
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
    ///
    /// # Errors
    /// `Access` if the window does not allow it, `TimedOut` at the deadline, or why the endpoint has ended.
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
        // SAFETY: `get_into` keeps the room valid.
        self.get_into(buffer, len, |engine, room| unsafe { self.start_get(engine, offset, room) })
    }

    /// Starts to write the bytes of `buffer`, in order, to these `ranges` of the window. Those must be as long together.
    ///
    /// With a `notification`, the peer's handler gets an active message once all the bytes are in the window. It does not
    /// if the put fails. The request may complete before the handler has run, and a flush covers both.
    ///
    /// # Example
    /// ```
    /// # use ucp_worker::{Blocks, Notification, Rights};
    /// # let mut config = ucp_worker::Config::default();
    /// # config.transports.push(std::sync::Arc::new(uct_shm::Loopback::new()));
    /// # let context = ucp_worker::Context::new(config)?;
    /// # let worker = context.worker()?;
    /// # let endpoint = worker.connect(worker.address())?;
    /// let window = context.map_window(vec![b'.'; 8], Rights::ReadWrite)?;
    /// worker.set_handler(7, |message| assert_eq!(message.header(), b"layer 0"));
    ///
    /// let remote = endpoint.remote_window(window.key())?;
    /// let pages = Blocks::new(b"ab--cd".to_vec(), [0..2, 4..6]);
    /// remote.put_blocks([6..8, 1..3], pages, Some(Notification::new(7, b"layer 0"))).wait()?;
    ///
    /// worker.handle_next_blocking(std::time::Duration::from_secs(5))?;
    /// assert_eq!(window.into_vec(), b".cd...ab");
    /// # Ok::<(), ucp_worker::Error>(())
    /// ```
    pub fn put_blocks<B: SendBuffer>(
        &self,
        ranges: impl IntoIterator<Item = Range<u64>>,
        buffer: B,
        notification: Option<Notification<'_>>,
    ) -> SendRequest<B, M> {
        let (places, notification) = (
            (&self.remote, ranges.into_iter().collect()),
            notification.map(|it| (it.id, it.header)),
        );
        send_from::<B, M>(&self.inner, buffer, |engine, data| {
            // SAFETY: `send_from` keeps the bytes valid.
            Some(unsafe { engine.transfer(self.ep, places, Action::Put, data, notification) })
        })
    }

    /// Starts to read these `ranges` of the window, in order, into the front of `buffer`. The `notification` works as in
    /// [`put_blocks`](Self::put_blocks), and tells the peer that it may change the bytes again.
    pub fn get_blocks<B: RecvBuffer>(
        &self,
        ranges: impl IntoIterator<Item = Range<u64>>,
        buffer: B,
        notification: Option<Notification<'_>>,
    ) -> Request<Getting<B>, M> {
        let (ranges, notification): (Vec<_>, _) =
            (ranges.into_iter().collect(), notification.map(|it| (it.id, it.header)));
        let len = ranges
            .iter()
            .map(|range| range.end.saturating_sub(range.start))
            .fold(0, u64::saturating_add);
        self.get_into(buffer, len.try_into().unwrap_or(usize::MAX), |engine, room| {
            // SAFETY: `get_into` keeps the room valid.
            Some(unsafe {
                engine.transfer(self.ep, (&self.remote, ranges), Action::Get, room, notification)
            })
        })
    }

    /// Starts a get into the first `len` bytes of a buffer's room, which stay valid as in `receive_into`.
    #[inline(always)]
    fn get_into<B: RecvBuffer>(
        &self,
        buffer: B,
        len: usize,
        start: impl FnOnce(&mut Engine, Data) -> Option<Handle>,
    ) -> Request<Getting<B>, M> {
        let getting = Getting { buffer: Held::new(buffer, B::HAS_FLAT_ROOM), len };
        let (operation, room) =
            operation::prepare(getting, B::HAS_FLAT_ROOM, |it| it.buffer.target(len));
        let handle = self.inner.with(|engine| match room {
            Ok(room) if room.len() == len => start(engine, room),
            _ => Some(engine.finished(room.and(Err(NO_ROOM)))),
        });
        Request::new(&self.inner, handle, operation)
    }

    /// Fills `buffer` from `offset` on. The deadline works as in [`Request::wait_timeout`].
    ///
    /// # Errors
    /// `Access` if the window does not allow it, `TimedOut` at the deadline, or why the endpoint has ended.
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
    unsafe fn start_put(&self, engine: &mut Engine, offset: u64, data: Data) -> Option<Handle> {
        // SAFETY: the caller's promise.
        unsafe {
            (!data
                .flat()
                .is_some_and(|bytes| engine.try_put(self.ep, &self.remote, offset, bytes.as_ref())))
            .then(|| engine.access(self.ep, &self.remote, offset, Action::Put, data))
        }
    }

    /// # Safety
    /// As [`Engine::access`].
    #[inline(always)]
    unsafe fn start_get(&self, engine: &mut Engine, offset: u64, room: Data) -> Option<Handle> {
        // SAFETY: the caller's promise.
        unsafe {
            let bytes = room.flat().map(|bytes| &mut *(bytes.as_ptr() as *mut [MaybeUninit<u8>]));
            (!bytes.is_some_and(|bytes| engine.try_get(self.ep, &self.remote, offset, bytes)))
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
                let none = Data::from(&[][..]);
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
