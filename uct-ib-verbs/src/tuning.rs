//! The choices for a port that are no part of its addressing.

#![forbid(unsafe_code)]

use std::fs::File;
use std::io::{BufRead, BufReader};

/// How a port is used.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// Whether to find out if the card has DC, which takes a QP.
    pub probes_dc: bool,
    /// Whether the card may reorder its PCIe writes to regions that peers cannot write. By default it may on AMD's
    /// processors, which need that for the full speed of a card.
    pub relaxed_ordering: Option<bool>,
    /// The most that is used of the port's MTU: 1,024, 2,048 or 4,096.
    pub max_mtu: u16,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { probes_dc: true, relaxed_ordering: None, max_mtu: 4096 }
    }
}

impl Tuning {
    pub(crate) fn relaxes_ordering(&self) -> bool {
        self.relaxed_ordering.unwrap_or_else(|| {
            let lines = File::open("/proc/cpuinfo")
                .into_iter()
                .flat_map(|file| BufReader::new(file).lines());
            lines.map_while(Result::ok).take(4).any(|line| line.contains("AuthenticAMD"))
        })
    }
}
