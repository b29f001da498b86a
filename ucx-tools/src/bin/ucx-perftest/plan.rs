//! The tests, and what both sides must agree on to run one.

use crate::layout::{Layout, length};
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};

/// The most operations that may be outstanding.
const MAX_WINDOW: usize = 1 << 20;
const MAX_THREADS: usize = 1024;

/// The tests of UCX's own tool that are not in [`Test::ALL`].
const ONLY_IN_UCX: &str = "am_lat put_lat add_lat get fadd swap cswap am_bw put_bw get_bw add_mr";

/// How messages travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    /// There and back, one at a time.
    PingPong,
    /// One way, with many outstanding.
    Stream,
}

/// Which calls move them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Api {
    Tag,
    TagSync,
    Active,
    Stream,
    OneSided(Access),
}

/// What a one-sided test does to the peer's window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Put,
    Get,
    Add,
    FetchAdd,
    Swap,
    CompareSwap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Test {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) api: Api,
    pub(crate) pattern: Pattern,
    /// How many operations are outstanding unless `-O` says otherwise.
    window: usize,
}

impl Test {
    pub(crate) const TAG_LAT: Self = Self::ping_pong("tag_lat", "tag match latency", Api::Tag);
    pub(crate) const TAG_BW: Self = Self::stream("tag_bw", "tag match bandwidth", Api::Tag, 32);
    const ALL: &[Self] = &[
        Self::TAG_LAT,
        Self::TAG_BW,
        Self::ping_pong("tag_sync_lat", "tag sync match latency", Api::TagSync),
        Self::stream("tag_sync_bw", "tag sync match bandwidth", Api::TagSync, 32),
        Self::ping_pong("ucp_put_lat", "put latency", Api::OneSided(Access::Put)),
        Self::stream("ucp_put_bw", "put bandwidth", Api::OneSided(Access::Put), 32),
        Self::stream("ucp_get", "get rate", Api::OneSided(Access::Get), 1),
        Self::stream("ucp_add", "atomic add rate", Api::OneSided(Access::Add), 1),
        Self::stream("ucp_fadd", "fetch-and-add rate", Api::OneSided(Access::FetchAdd), 1),
        Self::stream("ucp_swap", "atomic swap rate", Api::OneSided(Access::Swap), 1),
        Self::stream("ucp_cswap", "compare-and-swap rate", Api::OneSided(Access::CompareSwap), 1),
        Self::ping_pong("ucp_am_lat", "active message latency", Api::Active),
        Self::stream("ucp_am_bw", "active message bandwidth", Api::Active, 32),
        Self::ping_pong("stream_lat", "stream latency", Api::Stream),
        Self::stream("stream_bw", "stream bandwidth", Api::Stream, 1),
    ];

    const fn ping_pong(name: &'static str, title: &'static str, api: Api) -> Self {
        Self { name, title, api, pattern: Pattern::PingPong, window: 1 }
    }

    const fn stream(name: &'static str, title: &'static str, api: Api, window: usize) -> Self {
        Self { name, title, api, pattern: Pattern::Stream, window }
    }

    pub(crate) fn names() -> String {
        Self::ALL.iter().map(|test| test.name).collect::<Vec<_>>().join(", ")
    }
}

impl FromStr for Test {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        if let Some(test) = Self::ALL.iter().find(|test| test.name == name) {
            return Ok(*test);
        }
        let ours = Self::names();
        if ONLY_IN_UCX.split(' ').any(|theirs| theirs == name) {
            bail!("UCX's test {name} is not implemented here; the tests are {ours}");
        }
        bail!("there is no test {name:?}; the tests are {ours}")
    }
}

/// What buffers the messages use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Memory {
    Heap,
    /// From `Context::allocate_buffer`.
    Library,
    /// On the heap, one for each operation, with every byte verified.
    Checked,
}

impl Memory {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Heap => "heap",
            Self::Library => "library",
            Self::Checked => "checked",
        }
    }
}

impl FromStr for Memory {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found =
            [Self::Heap, Self::Library, Self::Checked].into_iter().find(|m| m.name() == name);
        found.with_context(|| format!("there are no {name:?} buffers"))
    }
}

/// The workers of one side. Each has a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Workers {
    pub(crate) count: usize,
    pub(crate) are_shared: bool,
    /// Whether they wait in the kernel.
    pub(crate) sleep: bool,
}

/// A test with its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Plan {
    pub(crate) test: Test,
    /// The sum of the layout's sizes.
    pub(crate) size: usize,
    pub(crate) layout: Layout,
    pub(crate) workers: Workers,
    /// At least 1.
    pub(crate) window: usize,
    pub(crate) memory: Memory,
}

impl Plan {
    /// A `window` of 0 is the test's default.
    pub(crate) fn new(
        test: Test,
        layout: Layout,
        window: usize,
        memory: Memory,
        workers: Workers,
    ) -> Result<Self> {
        let size = layout.sizes.total();
        ensure!((1..=MAX_THREADS).contains(&workers.count), "-T must be from 1 to {MAX_THREADS}");
        ensure!(layout.stride == 0 || memory != Memory::Checked, "--check cannot be used with -i");
        let takes_iov = !matches!(test.api, Api::OneSided(_))
            || matches!(
                (test.api, test.pattern),
                (Api::OneSided(Access::Put | Access::Get), Pattern::Stream)
            );
        ensure!(takes_iov || !layout.has_iov(), "{} takes no iov", test.name);
        ensure!(window <= MAX_WINDOW, "-O {window} is too large: the most is {MAX_WINDOW}");
        let name = test.name;
        match (test.api, test.pattern) {
            (Api::OneSided(Access::Put), Pattern::PingPong) | (Api::Stream, _) => {
                ensure!(size > 0, "{name} needs at least one byte");
            }
            (Api::OneSided(Access::Put | Access::Get), _) => {}
            (Api::OneSided(_), _) => ensure!(matches!(size, 4 | 8), "{name} needs -s 4 or -s 8"),
            _ => {}
        }
        let window = if window == 0 { test.window } else { window };
        Ok(Self { test, size, layout, workers, window, memory })
    }

    pub(crate) fn checks(&self) -> bool {
        self.memory == Memory::Checked
    }

    /// How many messages follow one another in an iteration.
    pub(crate) fn legs(&self) -> f64 {
        match self.test.pattern {
            Pattern::PingPong => 2.0,
            Pattern::Stream => 1.0,
        }
    }
}

/// The form in which a plan crosses the control socket.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Layout { sizes, stride, datatypes }, Workers { count, are_shared, sleep }) =
            (self.layout, self.workers);
        write!(
            f,
            "{} {sizes} {stride} {datatypes} {} {} {count} {are_shared} {sleep}",
            self.test.name,
            self.window,
            self.memory.name()
        )
    }
}

impl FromStr for Plan {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let [test, sizes, stride, datatypes, window, memory, count, are_shared, sleep] =
            text.split(' ').collect::<Vec<_>>()[..]
        else {
            bail!("expected a test and its eight parameters");
        };
        let layout = Layout::new(sizes.parse()?, length(stride)?, datatypes.parse()?)?;
        let workers = Workers {
            count: count.parse()?,
            are_shared: are_shared.parse()?,
            sleep: sleep.parse()?,
        };
        Self::new(test.parse()?, layout, window.parse()?, memory.parse()?, workers)
    }
}
