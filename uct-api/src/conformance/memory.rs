//! The operations that give a transport memory. The rig owns that memory, so they are safe.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::{End, Rig};
use crate::{Busy, DeviceAtomic, Header, Refusal, RemoteAddress, Rkey, Token, Transport};

/// The memory that a rig's transports use. It outlives them.
///
/// A transport knows each operation by a random token that the test never sees. Otherwise the test
/// could flush with the same token, and get at the memory while the operation still runs.
#[derive(Default)]
pub(super) struct Buffers {
    /// By the transport's token, each with the test's. Nothing reads or writes these.
    in_flight: HashMap<Token, (Token, Vec<u8>)>,
    completed: HashMap<Token, Vec<u8>>,
    pub(super) in_place: Vec<MaybeUninit<u8>>,
}

impl Buffers {
    fn insert(&mut self, token: Token, bytes: &[u8]) -> (Token, NonNull<[u8]>) {
        let secret = Token(RandomState::new().hash_one(token));
        let (_, bytes) = self.in_flight.entry(secret).or_insert((token, bytes.to_vec()));
        (secret, bytes.as_mut_slice().into())
    }

    /// Takes a token that a transport has completed, and returns the test's token for it.
    pub(super) fn complete(&mut self, secret: Token) -> Token {
        let Some((token, bytes)) = self.in_flight.remove(&secret) else { return secret };
        self.completed.insert(token, bytes);
        token
    }
}

impl Rig {
    /// Starts a zero-copy send of a copy of `bytes`, if the link has room.
    ///
    /// # Errors
    /// `Busy` if there is no room now, or `Unsupported` if it must go another way. Nothing has started.
    pub fn try_send_zcopy(
        &mut self,
        end: End,
        header: Header,
        bytes: &[u8],
    ) -> Result<Token, Refusal> {
        assert!(!bytes.is_empty(), "a zero-copy send is never empty");
        // SAFETY: `start` keeps the buffer untouched until the token completes.
        self.start(end, bytes, |t, from, id| unsafe {
            t.send_zcopy(end.link, header, from.into(), id)
        })
    }

    /// The same, but it waits for room. `None` means unsupported.
    #[track_caller]
    pub fn send_zcopy(&mut self, end: End, header: Header, bytes: &[u8]) -> Option<Token> {
        self.retry(end, |rig| supported(rig.try_send_zcopy(end, header, bytes)))
    }

    /// Exposes a copy of `bytes`, which stays as it is until the rig is dropped.
    pub fn expose(&mut self, end: End, bytes: &[u8]) -> Option<Rkey> {
        let (secret, source) = self.buffers.insert(Token(0), bytes);
        // SAFETY: no transport gets the token, so the buffer stays in flight for good.
        let rkey = unsafe { self.transport(end.node).expose(end.link, source.into()) };
        if rkey.is_none() {
            self.buffers.in_flight.remove(&secret);
        }
        rkey
    }

    /// Starts a rendezvous get of `len` bytes from the offset `at`, if the link has room.
    ///
    /// # Errors
    /// `Busy` if there is no room now, or `Unsupported` if it must go another way. Nothing has started.
    pub fn try_rndv_get(
        &mut self,
        end: End,
        rkey: Rkey,
        at: usize,
        len: usize,
    ) -> Result<Token, Refusal> {
        let zeros = vec![0; len];
        // SAFETY: `start` keeps the buffer untouched until the token completes.
        self.start(end, &zeros, |t, to, id| unsafe {
            t.rndv_get(end.link, rkey, at, to.into(), id)
        })
    }

    /// The same, but it waits for room. `None` means unsupported.
    #[track_caller]
    pub fn rndv_get(&mut self, end: End, rkey: Rkey, at: usize, len: usize) -> Option<Token> {
        self.retry(end, |rig| supported(rig.try_rndv_get(end, rkey, at, len)))
    }

    /// Starts to put a copy of `bytes`, and waits for room if it must. `None` means unsupported.
    #[track_caller]
    pub fn put(&mut self, end: End, bytes: &[u8], to: RemoteAddress) -> Option<Token> {
        // SAFETY: `start` keeps the buffer untouched until the token completes.
        let put = |t: &mut dyn Transport, from: NonNull<[u8]>, id| unsafe {
            t.put(end.link, from.into(), to, id)
        };
        self.retry(end, |rig| supported(rig.start(end, bytes, put)))
    }

    /// Starts to get `len` bytes, in the same way.
    #[track_caller]
    pub fn get(&mut self, end: End, from: RemoteAddress, len: usize) -> Option<Token> {
        // SAFETY: `start` keeps the buffer untouched until the token completes.
        let get = |t: &mut dyn Transport, to: NonNull<[u8]>, id| unsafe {
            t.get(end.link, from, to.into(), id)
        };
        self.retry(end, |rig| supported(rig.start(end, &vec![0; len], get)))
    }

    /// Starts an atomic, in the same way. Its buffer gets the old value.
    #[track_caller]
    pub fn atomic(&mut self, end: End, at: RemoteAddress, op: DeviceAtomic) -> Option<Token> {
        let atomic = |transport: &mut dyn Transport, old: NonNull<[u8]>, token| {
            assert!(old.cast::<u64>().is_aligned(), "the allocator does not align a word");
            // SAFETY: `start` keeps the buffer untouched until the token completes.
            unsafe { transport.atomic(end.link, at, op, old.cast(), token) }
        };
        self.retry(end, |rig| supported(rig.start(end, &[0; 8], atomic)))
    }

    /// The memory of an operation that the transport has completed in a [step](Self::step).
    #[track_caller]
    pub fn buffer(&mut self, end: End, token: Token) -> &mut [u8] {
        assert!(self.log(end).completed.contains_key(&token), "{token:?} has not completed");
        self.buffers.completed.get_mut(&token).expect("the transport has not released its memory")
    }

    /// Posts an operation on a copy of `bytes`.
    fn start(
        &mut self,
        end: End,
        bytes: &[u8],
        post: impl Fn(&mut dyn Transport, NonNull<[u8]>, Token) -> Result<(), Refusal>,
    ) -> Result<Token, Refusal> {
        let token = Token(self.serial());
        let (secret, memory) = self.buffers.insert(token, bytes);
        let posted = post(self.transport(end.node), memory, secret);
        posted.inspect_err(|_| drop(self.buffers.in_flight.remove(&secret)))?;
        self.recorder(end.node).expect(end.link, token);
        Ok(token)
    }
}

fn supported(result: Result<Token, Refusal>) -> Result<Option<Token>, Busy> {
    match result {
        Ok(token) => Ok(Some(token)),
        Err(Refusal::Unsupported) => Ok(None),
        Err(Refusal::Busy) => Err(Busy),
    }
}
