//! [`Verbs`] for a [`Host`]: handles in, calls on the fabric's state out.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, OnceLock};

use ucs_async::Notifier;
use uct_api::Error;
use uct_ib::verbs::{
    Access, Completion, DcKey, Health, Keys, Location, Port, QpNumber, QpSpec, RecvRequest,
    RemoteKey, SendRequest, Span, Target, Transition, Verbs,
};

use crate::memory::Source;
use crate::objects::Parent;
use crate::world::Blueprint;
use crate::{Ah, Call, Cq, Host, Mr, Mw, Qp, QueueKind, SimCm, Srq};

impl Host {
    fn misuse(&self, what: &'static str) -> Error {
        self.shared().peek(|world| world.misuse(self.id(), what))
    }

    fn check_owns(&self, owner: &Host) -> Result<(), Error> {
        if self.is(owner) { Ok(()) } else { Err(self.misuse("an object of another host is used")) }
    }

    fn rebind(&self, window: &Mw, region: &Mr, span: Option<Span>) -> Result<RemoteKey, Error> {
        self.check_owns(&window.host)?;
        self.check_owns(&region.host)?;
        self.shared().peek(|world| world.bind(self.id(), window.number, region.key, span))
    }

    fn adopt(&self, index: u32, cq: Option<&Cq>) -> Arc<Parent> {
        Arc::new(Parent { host: self.clone(), index, cq: cq.map(|cq| Arc::clone(&cq.queue)) })
    }
}

impl Cq {
    fn open_descriptor(&self) -> Result<Arc<Notifier>, Error> {
        let notifier = Notifier::new().map_err(|error| Error::os("making an eventfd", error))?;
        let notifier = Arc::new(notifier);
        let Parent { host, index, .. } = &*self.queue;
        host.shared().peek(|world| world.attach_notifier(*index, Arc::clone(&notifier)));
        Ok(notifier)
    }
}

// SAFETY: all access to memory is in `memory`, by events that look their request up first. A request
// leaves its queue when it completes, and when its QP is reset or dropped. Each access checks a
// live region, under the lock that dropping one takes. A success is reported after the bytes are copied.
unsafe impl Verbs for Host {
    type Mr = Mr;
    type Mw = Mw;
    type Ah = Ah;
    type Cq = Cq;
    type Srq = Srq;
    type Qp = Qp;
    type RdmaCm = SimCm;

    fn port(&self) -> &Port {
        self.description()
    }

    unsafe fn register(&self, span: Span, access: Access) -> Result<(Mr, Keys), Error> {
        let keys = self.shared().peek(|world| world.register(self.id(), span, access))?;
        Ok((Mr { host: self.clone(), key: keys.local }, keys))
    }

    fn create_mw(&self) -> Result<Mw, Error> {
        let number = self.shared().peek(|world| world.create_mw(self.id()))?;
        Ok(Mw { host: self.clone(), number })
    }

    unsafe fn bind(&self, window: &mut Mw, region: &Mr, span: Span) -> Result<RemoteKey, Error> {
        self.rebind(window, region, Some(span))
    }

    unsafe fn unbind(&self, window: &mut Mw, region: &Mr) -> Result<(), Error> {
        self.rebind(window, region, None).map(drop)
    }

    fn create_ah(&self, to: Location) -> Result<Ah, Error> {
        let index = self.shared().peek(|world| world.create_ah(self.id(), to))?;
        Ok(Ah { host: self.clone(), index })
    }

    fn create_cq(&self, entries: u32) -> Result<Cq, Error> {
        let index = self.shared().peek(|world| world.create_cq(self.id(), entries))?;
        let mut cq = Cq { queue: self.adopt(index, None), notifier: OnceLock::new() };
        if !self.shared().is_manual() {
            cq.notifier = cq.open_descriptor()?.into();
        }
        Ok(cq)
    }

    fn create_srq(&self, cq: &Cq, entries: u32) -> Result<Srq, Error> {
        self.check_owns(&cq.queue.host)?;
        let index = self.shared().peek(|world| world.create_srq(self.id(), entries))?;
        Ok(Srq(self.adopt(index, Some(cq))))
    }

    fn create_qp(&self, cq: &Cq, spec: QpSpec<'_, Srq>) -> Result<Qp, Error> {
        self.check_owns(&cq.queue.host)?;
        let no_key = DcKey::default();
        let (kind, sends, receives, srq, key) = match spec {
            QpSpec::Datagram { sends, receives } => {
                (QueueKind::Datagram, sends, receives, None, no_key)
            }
            QpSpec::Connected { sends, srq } => (QueueKind::Connected, sends, 0, Some(srq), no_key),
            QpSpec::Dci { sends } => (QueueKind::Dci, sends, 0, None, no_key),
            QpSpec::Dct { srq, key } => (QueueKind::Dct, 0, 0, Some(srq), key),
        };
        let parent = srq.map_or(&cq.queue, |srq| &srq.0);
        if parent.cq.as_ref().is_some_and(|own| !Arc::ptr_eq(own, &cq.queue)) {
            return Err(self.misuse("a shared receive queue is used with another completion queue"));
        }
        let srq = srq.map(|srq| srq.0.index);
        let blueprint = Blueprint { kind, cq: cq.queue.index, sends, receives, srq, key };
        let (number, max_inline) = self.shared().peek(|world| {
            Ok::<_, Error>((
                world.create_qp(self.id(), blueprint)?,
                world.host(self.id()).max_inline,
            ))
        })?;
        let shows_number = kind != QueueKind::Dct;
        Ok(Qp { parent: Arc::clone(parent), number, max_inline, shows_number })
    }

    fn qp_number(&self, qp: &Qp) -> QpNumber {
        QpNumber(if qp.shows_number { qp.number } else { 0 })
    }

    fn max_inline(&self, qp: &Qp) -> usize {
        qp.max_inline.into()
    }

    fn modify(&self, qp: &mut Qp, to: Transition) -> Result<(), Error> {
        self.check_owns(&qp.parent.host)?;
        self.shared().with(|world| world.modify(qp.id(), to))?;
        qp.shows_number |= matches!(to, Transition::ReadyToReceive(_));
        Ok(())
    }

    // Like a card's, the calls of the data path stay calls, so that a profile can tell their cost apart.
    #[inline(never)]
    unsafe fn post_send(&self, qp: &mut Qp, requests: &[SendRequest<'_, Ah>]) -> Result<(), Error> {
        self.check_owns(&qp.parent.host)?;
        for request in requests {
            if let Target::Datagram(ah, _) | Target::Dc(ah, ..) = request.target {
                self.check_owns(&ah.host)?;
            }
        }
        self.shared().with(|world| {
            let (taken, result) = world.admit_chain(self.id(), Call::PostSend, requests.len());
            for request in &requests[..taken] {
                let work = world.check_send(qp.id(), request, qp.max_inline.into())?;
                let inline = if request.inline {
                    let room = world.spare_inline.pop().unwrap_or_default();
                    // SAFETY: the caller vouches for an inline request's segments during this call.
                    unsafe { Source::unchecked(request.segments) }.copy_into(room)
                } else {
                    Vec::new()
                };
                world.enqueue(qp.id(), work, inline);
            }
            result
        })
    }

    #[inline(never)]
    unsafe fn post_recv(&self, qp: &mut Qp, requests: &[RecvRequest]) -> Result<(), Error> {
        self.check_owns(&qp.parent.host)?;
        self.shared().with(|world| world.post_recv(qp.id(), requests))
    }

    #[inline(never)]
    unsafe fn post_shared_recv(&self, srq: &mut Srq, requests: &[RecvRequest]) -> usize {
        let post = |()| self.shared().with(|world| world.post_shared_recv(srq.0.index, requests));
        self.check_owns(&srq.0.host).map_or(0, post)
    }

    #[inline(never)]
    fn poll<'r>(
        &self,
        cq: &mut Cq,
        room: &'r mut [MaybeUninit<Completion>],
    ) -> Result<&'r [Completion], Error> {
        self.check_owns(&cq.queue.host)?;
        let count = self.shared().caught_up(|world| world.poll(cq.queue.index, room))?;
        // SAFETY: `World::poll` has written the first `count`.
        Ok(unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), count) })
    }

    fn arm(&self, cq: &mut Cq) -> Result<(), Error> {
        self.check_owns(&cq.queue.host)?;
        self.shared().peek(|world| world.arm(cq.queue.index))
    }

    /// # Panics
    /// With a manual clock the first call makes the descriptor, and panics if it cannot.
    fn event_fd<'c>(&self, cq: &'c Cq) -> BorrowedFd<'c> {
        let open = || cq.open_descriptor().expect("the software device needs a descriptor");
        cq.notifier.get_or_init(open).as_fd()
    }

    fn take_events(&self, cq: &mut Cq) -> Health {
        match self.check_owns(&cq.queue.host) {
            Ok(()) => self.shared().caught_up(|world| world.take_events(cq.queue.index)),
            Err(error) => Health::Fatal(error),
        }
    }

    fn create_cm(&self, cq: &Cq) -> Result<SimCm, Error> {
        self.check_owns(&cq.queue.host)?;
        let index = self.shared().peek(|world| world.create_cm(self.id(), cq.queue.index))?;
        Ok(SimCm { cq: Arc::clone(&cq.queue), index })
    }
}
