//! The operations that give a transport memory. The rig owns that memory, so they are safe.

use std::ptr::NonNull;

use super::{End, Rig};
use crate::{Busy, DeviceAtomic, Header, Refusal, RemoteAddress, Rkey, Token, Transport};

impl Rig {
    /// Starts a zero-copy send of a copy of `bytes`, if the link has room.
    pub fn try_stream(&mut self, end: End, header: Header, bytes: &[u8]) -> Result<Token, Refusal> {
        assert!(!bytes.is_empty(), "a stream is never empty");
        let (token, source) = self.keep(bytes.to_vec());
        // SAFETY: the buffer outlives the transports, and is private until the token completes.
        let result =
            unsafe { self.transport(end.node).send_zcopy(end.link, header, source, token) };
        self.started(end, token, result)
    }

    /// The same, but it waits for room. `None` means unsupported.
    #[track_caller]
    pub fn send_zcopy(&mut self, end: End, header: Header, bytes: &[u8]) -> Option<Token> {
        self.retry(end, |rig| supported(rig.try_stream(end, header, bytes)))
    }

    /// Exposes a copy of `bytes`, which stays as it is until the rig is dropped.
    pub fn expose(&mut self, end: End, bytes: &[u8]) -> Option<Rkey> {
        let (token, source) = self.keep(bytes.to_vec());
        // SAFETY: the buffer outlives the transports, and stays private, as its token is never
        // used.
        let rkey = unsafe { self.transport(end.node).expose(end.link, source) };
        if rkey.is_none() {
            self.buffers.remove(&token);
        }
        rkey
    }

    /// Starts a rendezvous get of `len` bytes, if the link has room.
    pub fn try_pull(
        &mut self,
        end: End,
        rkey: Rkey,
        offset: usize,
        len: usize,
    ) -> Result<Token, Refusal> {
        let (token, target) = self.keep(vec![0; len]);
        // SAFETY: as in `try_stream`.
        let result =
            unsafe { self.transport(end.node).rndv_get(end.link, rkey, offset, target, token) };
        self.started(end, token, result)
    }

    /// The same, but it waits for room. `None` means unsupported.
    #[track_caller]
    pub fn rndv_get(&mut self, end: End, rkey: Rkey, offset: usize, len: usize) -> Option<Token> {
        self.retry(end, |rig| supported(rig.try_pull(end, rkey, offset, len)))
    }

    /// Starts to put a copy of `bytes`, and waits for room if it must. `None` is unsupported.
    #[track_caller]
    pub fn put(&mut self, end: End, bytes: &[u8], to: RemoteAddress) -> Option<Token> {
        // SAFETY: as in `try_stream`.
        self.access(end, bytes, |t, source, token| unsafe { t.put(end.link, source, to, token) })
    }

    /// Starts to get `len` bytes, in the same way.
    #[track_caller]
    pub fn get(&mut self, end: End, from: RemoteAddress, len: usize) -> Option<Token> {
        let room = vec![0; len];
        // SAFETY: as in `try_stream`.
        self.access(end, &room, |t, target, token| unsafe { t.get(end.link, from, target, token) })
    }

    /// Starts an atomic, in the same way. Its buffer gets the old value.
    #[track_caller]
    pub fn atomic(
        &mut self,
        end: End,
        at: RemoteAddress,
        operation: DeviceAtomic,
    ) -> Option<Token> {
        self.access(end, &[0; 8], |transport, old, token| {
            assert!(old.cast::<u64>().is_aligned(), "the allocator does not align a word");
            // SAFETY: as in `try_stream`.
            unsafe { transport.atomic(end.link, at, operation, old.cast(), token) }
        })
    }

    #[track_caller]
    fn access(
        &mut self,
        end: End,
        bytes: &[u8],
        start: impl Fn(&mut dyn Transport, NonNull<[u8]>, Token) -> Result<(), Refusal>,
    ) -> Option<Token> {
        self.retry(end, |rig| {
            let (token, memory) = rig.keep(bytes.to_vec());
            let result = start(rig.transport(end.node), memory, token);
            supported(rig.started(end, token, result))
        })
    }

    /// The memory of an operation that has completed.
    #[track_caller]
    pub fn buffer(&mut self, end: End, token: Token) -> &mut [u8] {
        assert!(self.log(end).completed.contains_key(&token), "{token:?} has not completed");
        self.buffers.get_mut(&token).expect("the token has memory")
    }

    fn keep(&mut self, bytes: Vec<u8>) -> (Token, NonNull<[u8]>) {
        let token = Token(self.serial());
        (token, NonNull::from(self.buffers.entry(token).or_insert(bytes).as_mut_slice()))
    }

    fn started(
        &mut self,
        end: End,
        token: Token,
        result: Result<(), Refusal>,
    ) -> Result<Token, Refusal> {
        match result {
            Ok(()) => self.recorder(end.node).expect(end.link, token),
            Err(_) => drop(self.buffers.remove(&token)),
        }
        result.map(|()| token)
    }
}

fn supported(result: Result<Token, Refusal>) -> Result<Option<Token>, Busy> {
    match result {
        Ok(token) => Ok(Some(token)),
        Err(Refusal::Unsupported) => Ok(None),
        Err(Refusal::Busy) => Err(Busy),
    }
}
