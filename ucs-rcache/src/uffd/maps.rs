//! What kind of memory lies at an address.
//!
//! A userfaultfd accepts shared memory too, but hears nothing when another process, or a call on
//! the file, replaces its pages. So the kind has to be looked up.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use super::sys;
use crate::Span;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Mapping {
    pub(super) span: Span,
    pub(super) private_anonymous: bool,
}

/// The extent of the mappings that hold `span`, if it has no gap and all are private and anonymous.
pub(super) fn private_anonymous(span: Span) -> io::Result<Option<Span>> {
    // `/proc/self` shows no mappings once the main thread has exited.
    let maps = File::open("/proc/thread-self/maps")?;
    // Kernels before 6.11 have no query, and the text takes time linear in the mappings.
    by_query(&maps, span).or_else(|_| by_text(BufReader::new(maps), span))
}

fn by_query(maps: &File, span: Span) -> io::Result<Option<Span>> {
    extent(span, |address| sys::query_mapping(maps, address))
}

fn by_text(maps: impl BufRead, span: Span) -> io::Result<Option<Span>> {
    // File names need not be UTF-8.
    let mut lines = maps.split(b'\n');
    extent(span, |address| {
        for line in &mut lines {
            let mapping = parse(&String::from_utf8_lossy(&line?));
            let mapping = mapping.ok_or(io::ErrorKind::InvalidData)?;
            if address < mapping.span.end() {
                return Ok((mapping.span.start() <= address).then_some(mapping));
            }
        }
        Ok(None)
    })
}

/// Asks `mapping_at` about ever higher addresses.
fn extent(
    span: Span,
    mut mapping_at: impl FnMut(usize) -> io::Result<Option<Mapping>>,
) -> io::Result<Option<Span>> {
    let (mut extent, mut address) = (span, span.start());
    while address < span.end() {
        let Some(Mapping { span: found, private_anonymous: true }) = mapping_at(address)? else {
            return Ok(None);
        };
        extent = extent.hull(found);
        address = found.end();
    }
    Ok(Some(extent))
}

/// Reads `start-end permissions offset device inode [name]`.
fn parse(line: &str) -> Option<Mapping> {
    let mut fields = line.split_ascii_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    let (permissions, device, inode) = (fields.next()?, fields.nth(1)?, fields.next()?);
    let address = |text| usize::from_str_radix(text, 16).ok();
    Some(Mapping {
        span: Span::between(address(start)?, address(end)?)?,
        private_anonymous: permissions.ends_with('p') && device == "00:00" && inode == "0",
    })
}

#[cfg(test)]
mod tests;
