//! How a message lies in its buffer: `-s`, `-i` and `-D`.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};

/// The most pieces in a message.
const MAX_PIECES: usize = 1 << 20;

/// The lengths of a message's pieces, as runs of a length and a count: `16,48` or `4K:256`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sizes(&'static [(usize, usize)]);

impl Sizes {
    pub(crate) fn one(len: usize) -> Self {
        Self(Vec::leak(vec![(len, 1)]))
    }

    fn each(self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|&(len, count)| std::iter::repeat_n(len, count))
    }

    pub(crate) fn total(self) -> usize {
        self.each().sum()
    }
}

/// A length in bytes, or with a suffix.
pub(crate) fn length(text: &str) -> Result<usize> {
    let text = text.to_ascii_lowercase();
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let scale: usize = match unit {
        _ if digits.is_empty() => None,
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        _ => None,
    }
    .context("expected a size such as 8, 64K, 1M or 2G")?;
    let bytes = digits.parse::<usize>().ok().and_then(|number| number.checked_mul(scale));
    bytes.filter(|&bytes| bytes < 1 << 43).context("a size must be less than 8192G")
}

impl FromStr for Sizes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let run = |run: &str| {
            let (len, count) = run.split_once(':').unwrap_or((run, "1"));
            let count = count.parse().ok().filter(|count| (1..=MAX_PIECES).contains(count));
            Ok((
                length(len)?,
                count.with_context(|| {
                    format!("expected a count from 1 to {MAX_PIECES}, such as 4K:16")
                })?,
            ))
        };
        let runs = text.split(',').map(run).collect::<Result<Vec<(usize, usize)>>>()?;
        ensure!(
            runs.iter().map(|run| run.1).sum::<usize>() <= MAX_PIECES,
            "a message has {MAX_PIECES} pieces at most"
        );
        Ok(Self(runs.leak()))
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self
                .0
                .iter()
                .map(|(len, count)| format!("{len}:{count}"))
                .collect::<Vec<_>>()
                .join(","),
        )
    }
}

/// Which sides give the library a list of pieces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Datatypes {
    pub(crate) sends_iov: bool,
    pub(crate) receives_iov: bool,
}

impl FromStr for Datatypes {
    type Err = Error;

    /// As in UCX, the receiver's is `contig` unless it is named.
    fn from_str(text: &str) -> Result<Self> {
        let is_iov = |name| match name {
            "iov" => Ok(true),
            "contig" => Ok(false),
            _ => bail!("there is no layout {name:?}; the layouts are contig and iov"),
        };
        let (sender, receiver) = text.split_once(',').unwrap_or((text, "contig"));
        Ok(Self { sends_iov: is_iov(sender)?, receives_iov: is_iov(receiver)? })
    }
}

impl fmt::Display for Datatypes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |is_iov| if is_iov { "iov" } else { "contig" };
        write!(f, "{},{}", name(self.sends_iov), name(self.receives_iov))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub(crate) sizes: Sizes,
    /// From the start of one piece of an iov to that of the next, or 0 if they touch.
    pub(crate) stride: usize,
    pub(crate) datatypes: Datatypes,
}

impl Layout {
    pub(crate) fn new(sizes: Sizes, stride: usize, datatypes: Datatypes) -> Result<Self> {
        ensure!(
            stride == 0 || sizes.each().all(|len| len <= stride),
            "-i {stride} is less than a size of -s, so pieces would overlap"
        );
        Ok(Self { sizes, stride, datatypes })
    }

    pub(crate) fn has_iov(self) -> bool {
        self.datatypes != Datatypes::default()
    }

    /// Where the pieces are in a buffer.
    pub(crate) fn pieces(self, is_iov: bool) -> Vec<Range<usize>> {
        if !is_iov {
            return std::iter::once(0..self.sizes.total()).collect();
        }
        let place = |next: &mut usize, len| {
            let start = std::mem::replace(next, *next + self.stride.max(len));
            Some(start..start + len)
        };
        self.sizes.each().scan(0, place).collect()
    }

    /// How long a buffer must be.
    pub(crate) fn span(self) -> usize {
        self.pieces(self.has_iov()).last().map_or(0, |last| last.end)
    }
}

#[cfg(test)]
mod tests;
