//! The ranges of a window that one put or get goes to, and how far it has come.

use std::ops::Range;

#[derive(Debug)]
pub(crate) struct Places {
    /// None is empty.
    ranges: Vec<Range<u64>>,
    /// The first that is not done, and how much of it is.
    index: usize,
    within: u64,
    /// How many bytes are done.
    pub(crate) done: usize,
}

impl Places {
    pub(crate) fn new(mut ranges: Vec<Range<u64>>) -> Self {
        ranges.retain(|range| !range.is_empty());
        Self { ranges, index: 0, within: 0, done: 0 }
    }

    pub(crate) fn count(&self) -> usize {
        self.ranges.len()
    }

    /// The end of the range that goes furthest.
    pub(crate) fn end(&self) -> u64 {
        self.ranges.iter().map(|range| range.end).max().unwrap_or(0)
    }

    /// The next ranges, with up to `most` bytes in all.
    pub(crate) fn ahead(&self, most: usize) -> impl Iterator<Item = Range<u64>> {
        let (mut skip, mut left) = (self.within, most as u64);
        self.ranges[self.index..].iter().map_while(move |range| {
            let start = range.start + std::mem::take(&mut skip);
            let len = left.min(range.end - start);
            left -= len;
            (len > 0).then_some(start..start + len)
        })
    }

    /// The offset and the length of the first of those.
    pub(crate) fn next(&self, most: usize) -> Option<(u64, usize)> {
        self.ahead(most).next().map(|range| (range.start, (range.end - range.start) as usize))
    }

    pub(crate) fn advance(&mut self, len: usize) {
        self.done += len;
        self.within += len as u64;
        while let Some(whole) =
            self.ranges.get(self.index).map(|it| it.end - it.start).filter(|&it| it <= self.within)
        {
            self.within -= whole;
            self.index += 1;
        }
    }

    pub(crate) fn rewind(&mut self) {
        self.index = 0;
        self.within = 0;
        self.done = 0;
    }
}
