//! A protocol's own data in a request.
//!
//! Each protocol has its own types for this, so the core needs no list of them. They lie in the request
//! itself, like a `Box<dyn Any>` with no allocation.

use std::any::TypeId;
use std::mem::MaybeUninit;
use std::ptr;

use crate::ProtocolId;

/// What a protocol notes in an operation: what it is to do, or where it is kept. At most 56 bytes.
pub trait OpState: Send + 'static {
    /// The protocol that starts or keeps an operation in this state.
    const PROTOCOL: ProtocolId;
    /// Whether such an operation only waits, and so is withdrawn when the program drops its request.
    const IS_PASSIVE: bool = false;
}

/// The state of an operation that no protocol has seen.
impl OpState for () {
    const PROTOCOL: ProtocolId = ProtocolId::CREDIT;
}

type Room = MaybeUninit<[u64; 7]>;

pub(super) struct Class {
    pub(super) protocol: ProtocolId,
    pub(super) is_passive: bool,
    type_id: fn() -> TypeId,
    drop: unsafe fn(*mut Room),
}

impl Class {
    #[inline(always)]
    const fn of<T: OpState>() -> &'static Self {
        &const {
            assert!(size_of::<T>() <= size_of::<Room>() && align_of::<T>() <= align_of::<Room>());
            // SAFETY: its caller has a `T` there, and does not use it again.
            let drop = |room: *mut Room| unsafe { room.cast::<T>().drop_in_place() };
            Self {
                protocol: T::PROTOCOL,
                is_passive: T::IS_PASSIVE,
                type_id: TypeId::of::<T>,
                drop,
            }
        }
    }
}

/// The room always holds a value of the class's type.
#[repr(C)]
pub(super) struct State {
    class: &'static Class,
    room: Room,
}

impl State {
    pub(super) const NONE: Self = Self { class: Class::of::<()>(), room: Room::uninit() };

    #[inline(always)]
    pub(super) fn class(&self) -> &'static Class {
        self.class
    }

    /// The value that was there is leaked.
    #[inline(always)]
    pub(super) fn set<T: OpState>(&mut self, value: T) {
        self.class = Class::of::<T>();
        // SAFETY: `Class::of` has checked that it fits.
        unsafe { self.room.as_mut_ptr().cast::<T>().write(value) };
    }

    #[inline(always)]
    pub(super) fn get<T: OpState>(&self) -> Option<&T> {
        // A class may have several addresses, but two types never share one, since their `type_id`s differ.
        let is_it =
            ptr::eq(self.class, Class::of::<T>()) || (self.class.type_id)() == TypeId::of::<T>();
        // SAFETY: the room holds a `T`.
        is_it.then(|| unsafe { &*self.room.as_ptr().cast::<T>() })
    }

    #[inline]
    pub(super) fn take<T: OpState>(&mut self) -> Option<T> {
        // SAFETY: the room counts as empty from now on.
        let value = unsafe { ptr::read(self.get::<T>()?) };
        self.class = Class::of::<()>();
        Some(value)
    }

    pub(super) fn clear(&mut self) {
        let class = std::mem::replace(&mut self.class, Class::of::<()>());
        // SAFETY: the room held a value of that class, and counts as empty now.
        unsafe { (class.drop)(&raw mut self.room) };
    }
}
