//! A transport with a device, for workers of one context: messages go by shared memory, and the device
//! reads and writes only what was registered through a real cache, one poll after it was asked to.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::num::NonZeroU64;
use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use ucs_rcache::{Access, Builder, Cache, Invalidation, Region, Registrar, Span};
use ucx_facade::transport::BufferDesc;
use ucx_facade::transport::*;

const DENIED: Error = Error::new(ErrorKind::Access, "the device has denied the access");

/// What is registered now, by key.
#[derive(Debug, Default)]
pub struct Pins {
    live: Mutex<BTreeMap<u64, (Span, Access)>>,
    rkeys: Mutex<BTreeMap<NonZeroU64, Span>>,
    keys: AtomicU64,
}

impl Pins {
    /// How many registrations and rkeys stand.
    pub fn standing(&self) -> usize {
        self.live.lock().unwrap().len() + self.rkeys.lock().unwrap().len()
    }

    /// How many there have ever been.
    pub fn total(&self) -> u64 {
        self.keys.load(SeqCst)
    }

    fn new_key(&self) -> NonZeroU64 {
        NonZeroU64::MIN.saturating_add(self.keys.fetch_add(1, SeqCst))
    }

    fn allow(&self, place: RemoteAddress, len: usize, needed: Access) -> Result<*mut u8, Error> {
        let wanted = Span::new(place.address as usize, len).map_err(|_| DENIED)?;
        let live = self.live.lock().unwrap();
        let region = live.get(&place.key).filter(|r| r.0.contains(wanted) && r.1.contains(needed));
        region.map(|_| ptr::with_exposed_provenance_mut(wanted.start())).ok_or(DENIED)
    }
}

#[derive(Debug)]
struct Pinner(Arc<Pins>);

impl Registrar for Pinner {
    type Handle = u64;
    type Error = Infallible;

    fn register(&self, span: Span, access: Access) -> Result<u64, Infallible> {
        let key = self.0.new_key().get();
        self.0.live.lock().unwrap().insert(key, (span, access));
        Ok(key)
    }

    fn deregister(&self, key: u64, _: Span) {
        assert!(self.0.live.lock().unwrap().remove(&key).is_some(), "deregistered twice");
    }

    fn is_out_of_memory(&self, _: &Infallible) -> bool {
        false
    }
}

/// The component, named `device`, and its memory domain.
#[derive(Clone, Debug)]
pub struct Device(Arc<Cache<Pinner>>);

impl Device {
    pub fn new(pins: &Arc<Pins>) -> Self {
        let cache = Builder::new(Invalidation::Explicit).max_regions(8).build(Pinner(pins.clone()));
        Self(Arc::new(cache.unwrap()))
    }

    fn pins(&self) -> &Pins {
        &self.0.registrar().0
    }

    fn pin(&self, memory: NonNull<[u8]>, access: Access) -> Region<Pinner> {
        self.0.get(span(memory), access).unwrap()
    }
}

fn span(memory: NonNull<[u8]>) -> Span {
    Span::new(memory.as_ptr().expose_provenance(), memory.len()).unwrap()
}

impl Component for Device {
    fn name(&self) -> &'static str {
        "device"
    }

    fn open(&self, params: &Params) -> Result<Box<dyn Transport>, Error> {
        let (shm, (work, lent)) = (uct_shm::Shm::new().open(params)?, Default::default());
        Ok(Box::new(Queue { device: self.clone(), shm, work, lent }))
    }

    fn domain(&self) -> Option<Arc<dyn MemoryDomain>> {
        Some(Arc::new(self.clone()))
    }
}

#[derive(Debug)]
struct Exported(Region<Pinner>);

impl Registration for Exported {
    fn memory(&self) -> NonNull<[u8]> {
        let start = ptr::with_exposed_provenance_mut(self.0.span().start());
        NonNull::slice_from_raw_parts(NonNull::new(start).unwrap(), self.0.span().size())
    }

    fn key(&self) -> Vec<u8> {
        [self.0.span().start() as u64, *self.0.handle()].map(u64::to_le_bytes).concat()
    }
}

// SAFETY: the device checks each access against what is registered at that moment, and the tests drop
// windows on the thread that drives it.
unsafe impl MemoryDomain for Device {
    fn name(&self) -> &'static str {
        "device"
    }

    unsafe fn register(
        &self,
        memory: NonNull<[u8]>,
        rights: Rights,
    ) -> Result<Option<Box<dyn Registration>>, Error> {
        let access = match rights {
            Rights::Read => Access::REMOTE_READ,
            Rights::Write => Access::REMOTE_WRITE,
            _ => Access::all(),
        };
        Ok(Some(Box::new(Exported(self.0.register_exact(span(memory), access).unwrap()))))
    }
}

enum Verb {
    RndvGet(NonZeroU64, usize),
    Put(RemoteAddress),
    Get(RemoteAddress),
    Atomic(RemoteAddress, DeviceAtomic),
    Aborted,
}

struct Work {
    link: LinkId,
    token: Token,
    verb: Verb,
    local: Span,
    _pinned: Region<Pinner>,
}

struct Queue {
    device: Device,
    shm: Box<dyn Transport>,
    work: VecDeque<Work>,
    lent: BTreeMap<NonZeroU64, (LinkId, Region<Pinner>)>,
}

impl Queue {
    fn post(
        &mut self,
        link: LinkId,
        token: Token,
        verb: Verb,
        local: NonNull<[u8]>,
    ) -> Result<(), Refusal> {
        if self.work.len() == 4 {
            return Err(Refusal::Busy);
        }
        let _pinned = self.device.pin(local, Access::LOCAL_WRITE);
        self.work.push_back(Work { link, token, verb, local: span(local), _pinned });
        Ok(())
    }

    /// Carries out all work, newest first, because devices promise no order.
    fn run(&mut self, sink: &mut dyn Sink) -> usize {
        let count = self.work.len();
        while let Some(work) = self.work.pop_back() {
            let (link, token) = (work.link, work.token);
            let result = self.carry_out(work);
            sink.completed(link, token, result);
            sink.writable(link);
        }
        count
    }

    fn carry_out(&self, Work { verb, local, .. }: Work) -> Result<(), Error> {
        let (pins, len) = (self.device.pins(), local.size());
        let local: *mut u8 = ptr::with_exposed_provenance_mut(local.start());
        // SAFETY: the local memory is ours until the token completes, and the remote memory is lent or
        // registered. The protocols check that atomics are aligned.
        unsafe {
            match verb {
                Verb::Aborted => {
                    return Err(Error::new(ErrorKind::Cancelled, "the link was aborted"));
                }
                Verb::RndvGet(key, offset) => {
                    let rkey = pins.rkeys.lock().unwrap().get(&key).copied();
                    let rkey = rkey.filter(|rkey| offset + len <= rkey.size()).ok_or(DENIED)?;
                    local.copy_from(ptr::with_exposed_provenance(rkey.start() + offset), len);
                }
                Verb::Put(to) => local.copy_to(pins.allow(to, len, Access::REMOTE_WRITE)?, len),
                Verb::Get(from) => {
                    local.copy_from(pins.allow(from, len, Access::REMOTE_READ)?, len)
                }
                Verb::Atomic(at, operation) => {
                    let word = AtomicU64::from_ptr(pins.allow(at, 8, Access::all())?.cast());
                    local.cast::<u64>().write(match operation {
                        DeviceAtomic::FetchAdd(operand) => word.fetch_add(operand, SeqCst),
                        DeviceAtomic::CompareSwap { expected, new } => word
                            .compare_exchange(expected, new, SeqCst, SeqCst)
                            .unwrap_or_else(|old| old),
                    });
                }
            }
        }
        Ok(())
    }

    fn end_rkeys(&mut self, ended: impl Fn(NonZeroU64, LinkId) -> bool) {
        let mut rkeys = self.device.pins().rkeys.lock().unwrap();
        self.lent
            .retain(|&key, &mut (link, _)| !(ended(key, link) && rkeys.remove(&key).is_some()));
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.lent.is_empty(), "an rkey outlives its transport");
    }
}

// SAFETY: memory is touched only in `run`, before the token completes and while an rkey stands.
unsafe impl Transport for Queue {
    fn attributes(&self) -> Attributes {
        let mut attributes = self.shm.attributes();
        attributes.rndv_get = RndvGet::Always;
        attributes
    }
    fn address(&self) -> Vec<u8> {
        self.shm.address()
    }
    fn connect(&mut self, link: LinkId, remote: Remote<'_>, ticket: Ticket) -> Result<(), Error> {
        self.shm.connect(link, remote, ticket)
    }
    fn send_with(
        &mut self,
        link: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        self.shm.send_with(link, header, capacity, fill)
    }
    fn flush(&mut self, link: LinkId, token: Token) {
        self.shm.flush(link, token);
    }
    fn abort(&mut self, link: LinkId) {
        self.work
            .iter_mut()
            .filter(|work| work.link == link)
            .for_each(|work| work.verb = Verb::Aborted);
        self.end_rkeys(|_, lent_on| lent_on == link);
        self.shm.abort(link);
    }
    fn poll(&mut self, sink: &mut dyn Sink) -> usize {
        self.run(sink) + self.shm.poll(sink)
    }
    fn tick(&mut self, now: Instant, sink: &mut dyn Sink) -> usize {
        // Aborted work must complete before its link drains.
        let aborted = self.work.iter().any(|work| matches!(work.verb, Verb::Aborted));
        (if aborted { self.run(sink) } else { 0 }) + self.shm.tick(now, sink)
    }
    fn deadline(&self) -> Option<Instant> {
        self.shm.deadline()
    }
    fn arm(&mut self) -> Result<(), Busy> {
        if self.work.is_empty() { self.shm.arm() } else { Err(Busy) }
    }
    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        self.shm.event_fd()
    }
    unsafe fn expose(&mut self, link: LinkId, source: BufferDesc) -> Option<Rkey> {
        let source = source.contiguous()?;
        let key = self.device.pins().new_key();
        self.lent.insert(key, (link, self.device.pin(source, Access::REMOTE_READ)));
        self.device.pins().rkeys.lock().unwrap().insert(key, span(source));
        Some(Rkey::new(0, key, false))
    }
    fn revoke(&mut self, _: LinkId, rkey: Rkey) {
        self.end_rkeys(|key, _| key == rkey.key);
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
        self.post(link, token, Verb::RndvGet(rkey.key, offset), target)
    }
    fn reach(&mut self, _: LinkId, key: &[u8]) -> Reach {
        let mut key = Payload::from(key);
        let start = key
            .take_word()
            .zip(key.take_word())
            .map(|(address, key)| RemoteAddress { address, key });
        start.map_or(Reach::Messages, |start| Reach::Device { start, atomics: true })
    }
    unsafe fn put(
        &mut self,
        link: LinkId,
        source: BufferDesc,
        to: RemoteAddress,
        token: Token,
    ) -> Result<(), Refusal> {
        let source = source.contiguous().ok_or(Refusal::Unsupported)?;
        self.post(link, token, Verb::Put(to), source)
    }
    unsafe fn get(
        &mut self,
        link: LinkId,
        from: RemoteAddress,
        target: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        let target = target.contiguous().ok_or(Refusal::Unsupported)?;
        self.post(link, token, Verb::Get(from), target)
    }
    unsafe fn atomic(
        &mut self,
        link: LinkId,
        at: RemoteAddress,
        operation: DeviceAtomic,
        old: NonNull<u64>,
        token: Token,
    ) -> Result<(), Refusal> {
        self.post(
            link,
            token,
            Verb::Atomic(at, operation),
            NonNull::slice_from_raw_parts(old.cast(), 8),
        )
    }
}
