//! Reading the input, and the damage that it asks for.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

/// What is left of the input. It goes on with zeros.
pub(super) struct Input<'a>(pub(super) &'a [u8]);

impl Input<'_> {
    pub(super) fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub(super) fn below(&mut self, limit: usize) -> usize {
        usize::from(self.byte()) % limit
    }

    pub(super) fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn bytes(&mut self, most: usize) -> Vec<u8> {
        (0..=self.below(most)).map(|_| self.byte()).collect()
    }

    /// Mostly within the headers.
    fn offset(&mut self) -> usize {
        match self.byte() {
            near @ ..192 => usize::from(near % 64),
            far => usize::from(far % 4) << 8 | usize::from(self.byte()),
        }
    }
}

/// A change to a packet. Offsets wrap around at its end.
#[derive(Debug)]
pub(super) enum Edit {
    Write(usize, Vec<u8>),
    Add(usize, u8),
    Cut(usize),
    Append(Vec<u8>),
    /// Puts an earlier packet in its place, counting back from the latest.
    Replay(usize),
}

impl Edit {
    pub(super) fn read(input: &mut Input<'_>) -> Self {
        match input.below(8) {
            0 | 1 => Self::Write(input.offset(), input.bytes(8)),
            2 => Self::Write(input.offset(), vec![input.one_of(&[0, 0xff]); 1 << input.below(4)]),
            3 | 4 => Self::Add(input.offset(), input.one_of(&[1, 0xff, 2, 0x80])),
            5 => Self::Cut(input.offset()),
            6 => Self::Append(input.bytes(48)),
            _ => Self::Replay(input.below(16)),
        }
    }

    pub(super) fn apply(&self, packet: &mut Vec<u8>, history: &[Vec<u8>]) {
        let len = packet.len().max(1);
        match self {
            Self::Write(at, bytes) => {
                packet[at % len..].iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
            }
            Self::Add(at, step) => {
                packet.get_mut(at % len).into_iter().for_each(|old| *old = old.wrapping_add(*step));
            }
            Self::Cut(at) => packet.truncate(at % len),
            Self::Append(bytes) => packet.extend(bytes),
            Self::Replay(back) => {
                history.iter().rev().nth(*back).into_iter().for_each(|old| packet.clone_from(old));
            }
        }
    }
}

/// What is to happen to one coming packet.
#[derive(Debug)]
struct Order {
    /// How many pass untouched before it.
    after: usize,
    edits: Vec<Edit>,
    /// Whether the true packet follows the forged one, where the network can do that.
    keeps_original: bool,
}

#[derive(Debug, Default)]
struct State {
    orders: VecDeque<Order>,
    history: Vec<Vec<u8>>,
    forged: usize,
}

/// Sees every packet of a run, and changes those that it was told to. Clones are the same forger.
#[derive(Clone, Debug, Default)]
pub(super) struct Forger(Arc<Mutex<State>>);

impl Forger {
    /// Reads an order, which waits behind the others.
    pub(super) fn order(&self, input: &mut Input<'_>) {
        let (after, keeps_original) = (input.below(12), input.below(3) == 0);
        let edits = (0..=input.below(3)).map(|_| Edit::read(input)).collect();
        self.0.lock().unwrap().orders.push_back(Order { after, edits, keeps_original });
    }

    /// Drops its orders, and says how many it has carried out.
    pub(super) fn retire(&self) -> usize {
        let mut state = self.0.lock().unwrap();
        state.orders.clear();
        state.forged
    }

    /// The one or two packets that arrive in place of this one, if it is to be changed.
    pub(super) fn forge(&self, packet: &[u8]) -> Option<Vec<Vec<u8>>> {
        const REMEMBERED: usize = 1024;
        let state = &mut *self.0.lock().unwrap();
        state.history.push(packet[..packet.len().min(REMEMBERED)].to_vec());
        let next = state.orders.front_mut()?;
        if next.after > 0 {
            next.after -= 1;
            return None;
        }
        let (order, mut forged) = (state.orders.pop_front()?, packet.to_vec());
        order.edits.iter().for_each(|edit| edit.apply(&mut forged, &state.history));
        state.forged += 1;
        Some([forged].into_iter().chain(order.keeps_original.then(|| packet.to_vec())).collect())
    }

    /// What arrives for this packet, changed or not.
    pub(super) fn pass(&self, packet: &[u8]) -> Vec<Vec<u8>> {
        self.forge(packet).unwrap_or_else(|| vec![packet.to_vec()])
    }
}
