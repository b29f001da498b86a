//! Links from a worker to itself: one queue, and no system call.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use slab::Slab;
use uct_api::BufferDesc;
use uct_api::{
    Attributes, Busy, Component, Error, ErrorKind, Flow, Header, Hello, Identity, LinkId,
};
use uct_api::{LinkMap, MAX_RESERVE, Params, Refusal, Remote, Rkey, RndvGet, Sink, Slot};
use uct_api::{Ticket, Token, Transport};

const MAX_MESSAGE: usize = 32 << 10;
/// Links are busy once this many bytes, or [`MAX_QUEUED`] messages, wait.
const MAX_BYTES: usize = 256 << 10;
const MAX_QUEUED: usize = 4096;

const ABORTED: Error = Error::new(ErrorKind::Cancelled, "the link was aborted");
const DECLINED: Error = Error::new(ErrorKind::Rejected, "the worker takes no more links");
const RESET: Error = Error::new(ErrorKind::Reset, "the other end closed by force");

/// The transport from a worker to itself, named `self`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Loopback;

impl Loopback {
    /// The transport with its default settings.
    pub fn new() -> Self {
        Self
    }
}

impl Component for Loopback {
    fn name(&self) -> &'static str {
        "self"
    }

    #[cfg(not(ucx_loom))]
    fn domain(&self) -> Option<std::sync::Arc<dyn uct_api::MemoryDomain>> {
        Some(std::sync::Arc::new(crate::window::Domain::default()))
    }

    fn open(&self, params: &Params) -> Result<Box<dyn Transport>, Error> {
        let (ends, queue, bytes, blocked) = Default::default();
        Ok(Box::new(Queue {
            #[cfg(not(ucx_loom))]
            directories: Default::default(),
            identity: params.identity,
            ends,
            queue,
            bytes,
            max_bytes: MAX_BYTES,
            blocked,
            rkeys_made: 0,
        }))
    }
}

#[derive(Debug, Default)]
struct End {
    far: Option<LinkId>,
    /// Set once it has failed or was aborted.
    error: Option<Error>,
    aborted: bool,
    rkeys: Slab<(NonZeroU64, NonNull<[u8]>)>,
}

/// An operation that waits for the next poll.
#[derive(Debug)]
enum Item {
    Open(Ticket),
    Message(Header, std::ops::Range<usize>),
    Flush(Token),
    GetDone(Token, Result<(), Error>),
    Abort,
}

#[derive(Debug)]
struct Queue {
    identity: Identity,
    ends: LinkMap<End>,
    queue: VecDeque<(LinkId, Item)>,
    /// The payloads. They are dropped together, whenever the queue is empty.
    bytes: Vec<u8>,
    /// How long `bytes` may get: [`MAX_BYTES`], or more if that was reserved.
    max_bytes: usize,
    blocked: Vec<LinkId>,
    rkeys_made: u64,
    #[cfg(not(ucx_loom))]
    directories: crate::window::Directories,
}

// SAFETY: the only pointers are to exposed buffers, which any thread may read.
unsafe impl Send for Queue {}

impl Queue {
    fn live(&mut self, link: LinkId) -> Option<&mut End> {
        self.ends.get_mut(link).filter(|end| end.error.is_none())
    }

    /// Notes that the link is owed a `writable`.
    fn block(&mut self, link: LinkId) -> Busy {
        if !self.blocked.contains(&link) {
            self.blocked.push(link);
        }
        Busy
    }

    fn fail(&mut self, link: LinkId, error: Error, sink: &mut dyn Sink) {
        if let Some(end) = self.live(link) {
            end.error = Some(error);
            sink.failed(link, error);
        }
    }

    #[inline(never)]
    fn deliver_all(&mut self, sink: &mut dyn Sink) -> usize {
        let mut events = 0;
        while let Some((link, item)) = self.queue.pop_front() {
            events += 1;
            if self.deliver(link, item, sink) == Flow::Pause {
                break;
            }
        }
        if self.queue.is_empty() {
            self.bytes.clear();
            self.max_bytes = MAX_BYTES;
            while let Some(link) = self.blocked.pop() {
                if self.live(link).is_some() {
                    sink.writable(link);
                    events += 1;
                }
            }
        }
        events
    }

    fn deliver(&mut self, link: LinkId, item: Item, sink: &mut dyn Sink) -> Flow {
        let far = self.ends.get(link).and_then(|end| end.far);
        match item {
            Item::Message(header, range) => {
                if let Some(far) = far.filter(|&far| self.live(far).is_some()) {
                    return sink.message(far, header, self.bytes[range].into());
                }
            }
            Item::Open(ticket) => match sink.incoming(Hello::new(self.identity.id, ticket)) {
                Some(far) => {
                    self.ends.insert(far, End { far: Some(link), ..End::default() });
                    if let Some(end) = self.ends.get_mut(link) {
                        end.far = Some(far);
                    }
                }
                None => self.fail(link, DECLINED, sink),
            },
            Item::Flush(token) => {
                let error = self.ends.get(link).map_or(Some(ABORTED), |end| end.error);
                sink.completed(link, token, error.map_or(Ok(()), Err));
            }
            Item::GetDone(token, result) => sink.completed(link, token, result),
            Item::Abort => {
                self.ends.remove(link);
                if let Some(far) = far {
                    self.fail(far, RESET, sink);
                }
                sink.drained(link);
            }
        }
        Flow::Continue
    }
}

// SAFETY: `rndv_get` copies its whole target before it returns, and only with a valid rkey.
unsafe impl Transport for Queue {
    fn attributes(&self) -> Attributes {
        let mut attributes = Attributes::new(MAX_MESSAGE, Duration::from_nanos(10), 40 << 30);
        attributes.rndv_get = RndvGet::Always;
        attributes.within_host = true;
        attributes
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn connect(&mut self, link: LinkId, remote: Remote<'_>, ticket: Ticket) -> Result<(), Error> {
        if remote.identity.id != self.identity.id || !remote.address.is_empty() {
            return Err(Error::new(ErrorKind::Unreachable, "the peer is another worker"));
        }
        if remote.identity != self.identity {
            return Err(Error::new(ErrorKind::Rejected, "the address has the wrong secret"));
        }
        self.ends.insert(link, End::default());
        self.queue.push_back((link, Item::Open(ticket)));
        Ok(())
    }

    fn send_with(
        &mut self,
        link: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        self.live(link).ok_or(Busy)?;
        let start = self.bytes.len();
        if start >= self.max_bytes || self.queue.len() >= MAX_QUEUED {
            return Err(self.block(link));
        }
        let len = Slot::append(&mut self.bytes, capacity, fill);
        self.queue.push_back((link, Item::Message(header, start..start + len)));
        Ok(())
    }

    fn reserve(&mut self, link: LinkId, len: usize) -> Result<(), Busy> {
        self.live(link).ok_or(Busy)?;
        if len > MAX_RESERVE {
            return Ok(());
        }
        let start = self.bytes.len();
        if start >= MAX_BYTES || self.queue.len() + len / MAX_MESSAGE + 2 > MAX_QUEUED {
            return Err(self.block(link));
        }
        self.max_bytes = self.max_bytes.max(start + len);
        Ok(())
    }

    fn flush(&mut self, link: LinkId, token: Token) {
        self.queue.push_back((link, Item::Flush(token)));
    }

    fn abort(&mut self, link: LinkId) {
        if let Some(end) = self.ends.get_mut(link).filter(|end| !end.aborted) {
            end.aborted = true;
            end.error.get_or_insert(ABORTED);
            self.queue.push_back((link, Item::Abort));
        }
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> usize {
        // Most workers have a link to themselves and never use it, so this needs no stack frame.
        if self.queue.is_empty() { 0 } else { self.deliver_all(sink) }
    }

    fn tick(&mut self, _: Instant, _: &mut dyn Sink) -> usize {
        0
    }

    fn arm(&mut self) -> Result<(), Busy> {
        if self.queue.is_empty() { Ok(()) } else { Err(Busy) }
    }

    unsafe fn expose(&mut self, link: LinkId, source: BufferDesc) -> Option<Rkey> {
        let source = source.contiguous()?;
        self.rkeys_made += 1;
        let key = NonZeroU64::new(self.rkeys_made)?;
        Some(Rkey::new(self.live(link)?.rkeys.insert((key, source)) as u64, key, false))
    }

    #[cfg(not(ucx_loom))]
    fn reach(&mut self, _: LinkId, key: &[u8]) -> uct_api::Reach {
        crate::window::reach(crate::window::Owner::Ourselves, &mut self.directories, key)
    }

    fn revoke(&mut self, link: LinkId, rkey: Rkey) {
        if let Some(end) = self.ends.get_mut(link)
            && end.rkeys.get(rkey.address as usize).is_some_and(|exposed| exposed.0 == rkey.key)
        {
            end.rkeys.remove(rkey.address as usize);
        }
    }

    unsafe fn rndv_get(
        &mut self,
        link: LinkId,
        rkey: Rkey,
        offset: usize,
        target: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        let target = target.contiguous().ok_or(Refusal::Unsupported)?;
        let far = self.live(link).ok_or(Busy)?.far;
        let exposed = far.and_then(|far| self.live(far)?.rkeys.get(rkey.address as usize).copied());
        let end = offset.saturating_add(target.len());
        let result = match exposed {
            Some((key, source)) if key == rkey.key && end <= source.len() => {
                // SAFETY: the rkey is valid and covers the range, and `target` is writable.
                unsafe { source.cast::<u8>().add(offset).copy_to(target.cast(), target.len()) };
                Ok(())
            }
            _ => Err(Error::new(ErrorKind::Access, "the sender has revoked the rkey")),
        };
        self.queue.push_back((link, Item::GetDone(token, result)));
        Ok(())
    }
}
