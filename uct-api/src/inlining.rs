//! Keeping rare work out of a short path, with no second copy of its source.

/// Runs `work` in a function of its own. What it has captured by `move` is stored only on the way there. A
/// struct that is passed to a call directly is in memory on every way through the caller.
#[cold]
#[inline(never)]
pub fn out_of_line<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// Marks a branch as rare, so that it is the one to save and reload registers around its calls.
#[cold]
#[inline(always)]
pub fn rare() {}

/// Runs `work`, which is compiled twice. The copy in line knows that `is_usual`, and so has no code for what that
/// rules out. A short path with no call that returns into it need not save its registers.
#[inline(always)]
pub fn specialise<R>(is_usual: bool, work: impl FnOnce() -> R) -> R {
    if is_usual { work() } else { out_of_line(work) }
}
