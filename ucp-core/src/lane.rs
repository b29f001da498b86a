//! What protocols send on.

use uct_api::BufferDesc;
use uct_api::Gather;
use uct_api::{
    Busy, DeviceAtomic, EndpointId, Header, LinkId, Refusal, RemoteAddress, Rkey, Slot, Token,
    Transport,
};

use crate::multipath::{Multipath, Spread, Work};
use crate::{Interface, Transports};

/// Shorter pieces are copied faster than a kernel or a device takes them one by one.
pub const SHORTEST_IN_PLACE: usize = 1 << 10;
/// Longer fragments would leave the cache, and keep the receiver waiting while they are sent.
const MAX_FRAGMENT: usize = 64 << 10;

/// An endpoint's ordered lane, with its transport borrowed for sending.
///
/// Its methods are those of [`Transport`]. On a multipath endpoint it stands for all lanes, and does not fail while
/// any path works.
#[derive(Debug)]
pub struct Lane<'a> {
    /// Whose lane it is.
    pub ep: EndpointId,
    link: LinkId,
    via: Via<'a>,
}

#[derive(Debug)]
enum Via<'a> {
    Link(&'a mut Interface),
    Multipath(&'a mut Transports),
}

impl<'a> Lane<'a> {
    #[inline(always)]
    pub(crate) fn single(ep: EndpointId, link: LinkId, interface: &'a mut Interface) -> Self {
        Self { ep, link, via: Via::Link(interface) }
    }

    /// `transports` must have the endpoint.
    #[inline(always)]
    pub(crate) fn multipath(ep: EndpointId, link: LinkId, transports: &'a mut Transports) -> Self {
        Self { ep, link, via: Via::Multipath(transports) }
    }

    /// The transport that carries its messages now.
    #[inline(always)]
    pub fn interface(&self) -> &Interface {
        match &self.via {
            Via::Link(interface) => interface,
            Via::Multipath(transports) => {
                &transports[transports.multipaths.get(self.ep).map_or(0, |it| it.transport.index())]
            }
        }
    }

    /// The longest payload of one message.
    #[inline]
    pub fn max_message(&self) -> usize {
        self.interface().attributes.max_message
    }

    /// The longest payload of one fragment of bulk data.
    #[inline]
    pub fn max_fragment(&self) -> usize {
        self.max_message().min(MAX_FRAGMENT)
    }

    /// Whether it stands for several paths, and so may change its transport.
    #[inline]
    pub fn is_multipath(&self) -> bool {
        matches!(self.via, Via::Multipath(_))
    }

    /// The transport and the link of the ordered lane, if there is one now. On a multipath endpoint, nothing may be
    /// sent on them directly.
    #[inline]
    pub fn link(&mut self) -> Option<(&mut Interface, LinkId)> {
        match &mut self.via {
            Via::Link(interface) => Some((interface, self.link)),
            Via::Multipath(transports) => {
                let (link, transport) = transports.multipaths.get(self.ep)?.ordered_link()?;
                Some((&mut transports[transport.index()], link))
            }
        }
    }

    /// Makes a call that may be refused for lack of room, on the one link or on the multipath endpoint.
    #[inline(always)]
    fn call<T, E: Copy + Into<Refusal>>(
        &mut self,
        single: impl FnOnce(&mut dyn Transport, LinkId) -> Result<T, E>,
        multi: impl FnOnce(&mut Multipath, &mut [Interface]) -> Result<T, E>,
    ) -> Result<T, E> {
        match &mut self.via {
            Via::Link(interface) => single(&mut *interface.transport, self.link),
            Via::Multipath(transports) => call_multipath(transports, self.ep, multi),
        }
    }

    /// As [`Transport::send`].
    ///
    /// # Errors
    /// `Busy` if there is no room now. Nothing was sent.
    #[inline(always)]
    pub fn send(&mut self, kind: u8, word: u64, payload: &[u8]) -> Result<(), Busy> {
        let header = Header::new(kind, word);
        self.call(
            #[inline(always)]
            |transport, link| transport.send(link, header, payload),
            move |multipath, all| {
                multipath.send(all, (header, Spread::OrderedLane), payload.len(), &mut |slot| {
                    slot.put(payload)
                })
            },
        )
    }

    /// The same for a payload in two pieces.
    ///
    /// # Errors
    /// `Busy` if there is no room now. Nothing was sent.
    #[inline(always)]
    pub fn send_both(&mut self, header: Header, front: &[u8], back: &[u8]) -> Result<(), Busy> {
        if front.is_empty() {
            return self.send(header.kind, header.word, back);
        }
        self.send_with(header.kind, header.word, front.len() + back.len(), move |slot| {
            slot.put(front);
            slot.put(back);
        })
    }

    /// The same with the `back` in any number of pieces.
    ///
    /// # Errors
    /// `Busy` if there is no room now. Nothing was sent.
    #[inline]
    pub fn send_gathered(
        &mut self,
        header: Header,
        front: &[u8],
        back: Gather<'_>,
    ) -> Result<(), Busy> {
        match back.contiguous() {
            Some(back) => self.send_both(header, front, back),
            None => {
                self.send_with(header.kind, header.word, front.len() + back.len(), move |slot| {
                    slot.put(front);
                    slot.gather(back);
                })
            }
        }
    }

    /// As [`Transport::send_with`].
    ///
    /// # Errors
    /// `Busy` if there is no room now. Nothing was sent.
    #[inline(always)]
    pub fn send_with(
        &mut self,
        kind: u8,
        word: u64,
        len: usize,
        mut fill: impl FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        self.fill((Header::new(kind, word), Spread::OrderedLane), len, &mut fill)
    }

    /// The same for one of many long fragments, which may take any rail. It still arrives in order.
    ///
    /// # Errors
    /// `Busy` if there is no room now. Nothing was sent.
    #[inline(always)]
    pub fn send_fragment(
        &mut self,
        kind: u8,
        word: u64,
        len: usize,
        mut fill: impl FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        let spread = if len == self.max_fragment() { Spread::AnyRail } else { Spread::OrderedLane };
        self.fill((Header::new(kind, word), spread), len, &mut fill)
    }

    #[inline(always)]
    fn fill(
        &mut self,
        (header, spread): (Header, Spread),
        len: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        match &mut self.via {
            Via::Link(interface) => interface.transport.send_with(self.link, header, len, fill),
            Via::Multipath(transports) => call_multipath(transports, self.ep, |multipath, all| {
                multipath.send(all, (header, spread), len, fill)
            }),
        }
    }

    /// As [`Transport::reserve`].
    ///
    /// # Errors
    /// `Busy` if there is not that much room now.
    pub fn reserve(&mut self, len: usize) -> Result<(), Busy> {
        self.call(
            |transport, link| transport.reserve(link, len),
            |multipath, all| multipath.reserve(all, len),
        )
    }

    pub(crate) fn flush(&mut self, token: Token) {
        match &mut self.via {
            Via::Link(interface) => interface.transport.flush(self.link, token),
            Via::Multipath(Transports { all, multipaths }) => {
                if let Some((multipath, pending)) = multipaths.get_mut(self.ep) {
                    multipath.flush(all, token, pending);
                }
            }
        }
    }
}

/// What a device does with a buffer and a window.
#[derive(Clone, Copy, Debug)]
pub enum Verb {
    /// [`Transport::put`].
    Put,
    /// [`Transport::get`].
    Get,
    /// [`Transport::atomic`], with the buffer for the old value.
    Atomic(DeviceAtomic),
}

/// Zero-copy operations.
impl Lane<'_> {
    /// Has the transport send a front part of `source` from where it is, if that beats a copy, and says how much. The
    /// `whole` message has this many bytes.
    ///
    /// # Errors
    /// `Busy` if there is no room now, or `Unsupported` if it must go another way. Nothing has started.
    ///
    /// # Safety
    /// As [`Transport::send_zcopy`].
    pub unsafe fn send_in_place(
        &mut self,
        header: Header,
        (source, whole): (BufferDesc, usize),
        token: Token,
    ) -> Result<usize, Refusal> {
        let from = self
            .interface()
            .attributes
            .zcopy_from
            .filter(|&from| whole >= from && !source.is_empty())
            .ok_or(Refusal::Unsupported)?;
        let first = source.first_piece().len();
        if first < source.len() && source.mean_piece_len() < SHORTEST_IN_PLACE {
            return Err(Refusal::Unsupported);
        }
        // SAFETY: the caller's promise.
        unsafe {
            match self.send_zcopy(header, source, token) {
                Err(Refusal::Unsupported) if (from..source.len()).contains(&first) => {
                    self.send_zcopy(header, source.part(0..first), token).map(|()| first)
                }
                sent => sent.map(|()| source.len()),
            }
        }
    }

    /// As [`Transport::send_zcopy`]. On a multipath endpoint it is striped, and completes once the peer has it.
    ///
    /// # Errors
    /// `Busy` if there is no room now, or `Unsupported` if it must go another way. Nothing has started.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn send_zcopy(
        &mut self,
        header: Header,
        source: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        unsafe {
            self.call(
                |transport, link| transport.send_zcopy(link, header, source, token),
                |multipath, all| Ok(multipath.send_zcopy(all, header, source, token)?),
            )
        }
    }

    /// As [`Transport::expose`].
    ///
    /// # Safety
    /// As there.
    pub unsafe fn expose(&mut self, source: BufferDesc) -> Option<Rkey> {
        let refusal = Refusal::Unsupported;
        // SAFETY: the caller's promise.
        unsafe {
            self.call(
                |transport, link| transport.expose(link, source).ok_or(refusal),
                |multipath, all| multipath.expose(all, source).ok_or(refusal),
            )
            .ok()
        }
    }

    /// As [`Transport::revoke`].
    pub fn revoke(&mut self, rkey: Rkey) {
        self.end_rkey(rkey, |transport, link, rkey| {
            transport.revoke(link, rkey);
            true
        });
    }

    /// As [`Transport::try_revoke`].
    pub fn try_revoke(&mut self, rkey: Rkey) -> bool {
        self.end_rkey(rkey, |transport, link, rkey| transport.try_revoke(link, rkey))
    }

    /// As [`Transport::release`].
    pub fn release(&mut self, rkey: Rkey) {
        self.end_rkey(rkey, |transport, link, rkey| {
            transport.release(link, rkey);
            true
        });
        if let Via::Multipath(transports) = &mut self.via {
            let _ = call_multipath(transports, self.ep, |multipath, all| {
                multipath.forget_rkeys(all, rkey);
                Ok::<_, Busy>(())
            });
        }
    }

    fn end_rkey(
        &mut self,
        rkey: Rkey,
        end: impl Fn(&mut dyn Transport, LinkId, Rkey) -> bool,
    ) -> bool {
        self.call(
            |transport, link| Ok::<_, Busy>(end(transport, link, rkey)),
            |multipath, all| Ok(multipath.end_rkeys(all, rkey, &end)),
        ) == Ok(true)
    }

    /// As [`Transport::rndv_get`].
    ///
    /// # Errors
    /// `Busy` if there is no room now, or `Unsupported` if it must go another way. Nothing has started.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn rndv_get(
        &mut self,
        rkey: Rkey,
        offset: usize,
        target: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        unsafe {
            self.call(
                |transport, link| transport.rndv_get(link, rkey, offset, target, token),
                |multipath, all| multipath.rndv_get(all, (rkey, offset), target, token),
            )
        }
    }

    /// Has a device access a window. `locate` finds the place, as one link reaches it. If the window `is_readable`, a
    /// multipath endpoint stripes the access. Its completion may then say that it
    /// [must be repeated](crate::Completion::must_repeat), which an atomic cannot be.
    ///
    /// # Errors
    /// `Busy` if there is no room now, or `Unsupported` if it must go another way. Nothing has started.
    ///
    /// # Safety
    /// As the method of [`Transport`] that the verb stands for.
    pub unsafe fn access(
        &mut self,
        (verb, buffer): (Verb, BufferDesc),
        is_readable: bool,
        mut locate: impl FnMut(&mut Interface, LinkId) -> Option<RemoteAddress>,
        token: Token,
    ) -> Result<(), Refusal> {
        let work = |place| match verb {
            Verb::Put => Work::Put(place),
            Verb::Get => Work::Get(place),
            Verb::Atomic(operation) => Work::Atomic(place, operation),
        };
        let mut locate = |interface: &mut Interface, link| locate(interface, link).map(work);
        // SAFETY: the caller's promise.
        unsafe {
            match &mut self.via {
                Via::Link(interface) => locate(interface, self.link)
                    .ok_or(Refusal::Unsupported)?
                    .start(&mut *interface.transport, self.link, buffer, token),
                Via::Multipath(transports) => {
                    call_multipath(transports, self.ep, |multipath, all| {
                        multipath.access(all, is_readable, locate, buffer, token)
                    })
                }
            }
        }
    }
}

#[inline(never)]
fn call_multipath<T, E: Copy + Into<Refusal>>(
    transports: &mut Transports,
    ep: EndpointId,
    call: impl FnOnce(&mut Multipath, &mut [Interface]) -> Result<T, E>,
) -> Result<T, E> {
    let (multipath, pending) =
        transports.multipaths.get_mut(ep).expect("the endpoint is multipath");
    let result = call(multipath, &mut transports.all);
    multipath
        .after_call(matches!(result, Err(refusal) if refusal.into() == Refusal::Busy), pending);
    result
}
