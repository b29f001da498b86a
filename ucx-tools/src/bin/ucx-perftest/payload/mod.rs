//! Where the messages' bytes come from and go to.

mod checked;
#[expect(unsafe_code)]
mod listed;
#[expect(unsafe_code)]
mod plain;

use anyhow::{Context as _, Result};
use ucx_facade::{Context, RecvBuffer, SendBuffer};

use self::checked::Checked;
use self::plain::Plain;
use crate::link::Mode;
use crate::loops::{Role, Run};
use crate::meter::{Observer, Reading};
use crate::plan::{Api, Memory, Plan};

const FILLING: u8 = 0xa5;

/// Lends buffers to operations. Each comes back when its operation is over, receives in order.
pub(crate) trait Payload {
    type Buffer: SendBuffer + RecvBuffer;
    /// Whether [`received`](Self::received) looks at the bytes.
    const CHECKS: bool;

    fn outgoing(&mut self) -> Self::Buffer;
    fn sent(&mut self, buffer: Self::Buffer);
    fn incoming(&mut self) -> Self::Buffer;
    fn received(&mut self, buffer: Self::Buffer) -> Result<()>;
}

/// One side's memory for a test.
#[derive(Debug)]
pub(crate) enum Buffers {
    Plain(Plain),
    Checked(Checked),
}

impl Buffers {
    pub(crate) fn new(context: &Context, plan: Plan, role: Role) -> Result<Self> {
        let (sends, receives) = match plan.test.api {
            Api::OneSided(_) => (true, true),
            _ => role.directions(plan.test.pattern),
        };
        if plan.checks() {
            let count = plan.window * (usize::from(sends) + usize::from(receives));
            Checked::new(plan.size, count).map(Self::Checked)
        } else {
            let library = (plan.memory == Memory::Library).then_some(context);
            Plain::new(library, plan.layout.span(), sends, receives).map(Self::Plain)
        }
    }

    pub(crate) fn time<M: Mode>(
        &mut self,
        run: Run<'_, M>,
        observer: Observer<'_>,
    ) -> Result<Reading> {
        match self {
            Self::Plain(plain) => plain.time(run, observer),
            Self::Checked(checked) => time_laid_out(run, checked, observer),
        }
    }
}

fn time_laid_out<M: Mode>(
    run: Run<'_, M>,
    payload: &mut impl Payload,
    observer: Observer<'_>,
) -> Result<Reading> {
    let layout = run.plan.layout;
    match layout.has_iov() {
        true => run.time(&mut listed::Listed::new(payload, layout), observer),
        false => run.time(payload, observer),
    }
}

/// `len` bytes, all written to so that no page fault falls in the timed part.
fn touched(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes
        .try_reserve_exact(len)
        .with_context(|| format!("cannot allocate {len} bytes; lower -s"))?;
    bytes.resize(len, FILLING);
    Ok(bytes)
}
