//! Work that is left when the engine is done with an operation, such as unpacking.

use super::End;
use crate::worker::Worker;

/// Dropping it undone frees what it holds.
pub(crate) struct Epilogue(pub(crate) Box<dyn Finish>);

/// What an epilogue does. It gets its own box, and so may keep that for another operation.
pub(crate) trait Finish {
    fn finish(self: Box<Self>, worker: &Worker, end: &mut End);
}

impl<F: FnOnce(&Worker, &mut End)> Finish for F {
    fn finish(self: Box<Self>, worker: &Worker, end: &mut End) {
        self(worker, end);
    }
}

impl Epilogue {
    pub(crate) fn new(work: impl FnOnce(&Worker, &mut End) + 'static) -> Self {
        Self(Box::new(work))
    }

    #[inline(always)]
    pub(crate) fn run(self, worker: &Worker, end: &mut End) {
        self.0.finish(worker, end);
    }
}
