//! The job's own messages. Every rank has an endpoint to rank 0, the *root*, which has one to each.
//!
//! A round is a message from each rank to the root, and its verdict to all: the values, or what has gone wrong. The
//! round's number is their tag. In round 0 the ranks say who they are.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join_all};
use ucp_worker::{Address, ErrorKind, Selector, SharedEndpoint, SharedWorker};

use crate::JobError;
use crate::launcher::{self, Place};

/// The most bytes that one rank gives to an all-gather.
pub const MAX_GATHERED: usize = 64 << 10;
/// How long the root tries to tell the others that the job has not formed.
const FAREWELL: Duration = Duration::from_secs(2);

type Verdict = Result<Vec<Vec<u8>>, JobError>;

pub(crate) struct Star {
    pub(crate) rank: usize,
    size: usize,
    /// The root's to the ranks from 1 on, or another's to the root.
    endpoints: Vec<SharedEndpoint>,
    worker: SharedWorker,
    round: AtomicU64,
}

impl Star {
    /// Also gives the addresses of the ranks' own workers, of which ours is `address`.
    pub(crate) fn form(
        worker: SharedWorker,
        address: &Address,
    ) -> Result<(Self, Vec<Address>), JobError> {
        let patience = launcher::patience()?;
        let deadline = Instant::now() + patience;
        let (Place { rank, size }, mut launcher) = launcher::find()?;
        let mut this = Self { rank, size, endpoints: Vec::new(), worker, round: AtomicU64::new(1) };
        let addresses = if rank == 0 {
            launcher.publish(this.worker.address())?;
            this.await_ranks(address, deadline, patience)
        } else {
            let root = launcher
                .look_up(deadline)?
                .ok_or(JobError::Missing { ranks: vec![0], waited: patience })?;
            this.endpoints
                .push(this.worker.connect(&root).map_err(|error| JobError::lost(0, error))?);
            let hello = [
                &word(rank)[..],
                &word(size),
                this.worker.address().as_bytes(),
                address.as_bytes(),
            ];
            pollster::block_on(this.ask_root(0, pack(hello)))
        }?;
        let addresses =
            addresses.iter().map(|bytes| Address::from_bytes(bytes).map_err(|_| malformed()));
        Ok((this, addresses.collect::<Result<_, _>>()?))
    }

    fn await_ranks(&mut self, ours: &Address, deadline: Instant, waited: Duration) -> Verdict {
        let mut seats: Vec<Option<(SharedEndpoint, Vec<u8>)>> = vec![None; self.size];
        let mut told = Vec::new();
        let outcome = (1..self.size).try_for_each(|_| {
            let hello = match self.worker.recv_vec_blocking(0, MAX_GATHERED, deadline) {
                Err(error) if error.kind() == ErrorKind::TimedOut => {
                    let ranks = (1..self.size).filter(|&rank| seats[rank].is_none()).collect();
                    return Err(JobError::Missing { ranks, waited });
                }
                hello => hello?.1,
            };
            let [rank, size, back, address] =
                unpack(&hello)?.try_into().map_err(|_| malformed())?;
            let (rank, size, back) = (
                number(&rank)?,
                number(&size)?,
                Address::from_bytes(&back).map_err(|_| malformed())?,
            );
            let endpoint =
                self.worker.connect(&back).map_err(|error| JobError::lost(rank, error))?;
            told.push(endpoint.clone());
            match seats.get_mut(rank).filter(|_| size == self.size) {
                Some(seat @ None) if rank > 0 => *seat = Some((endpoint, address)),
                Some(_) => return Err(JobError::Setup(format!("two processes have rank {rank}"))),
                None => {
                    return Err(JobError::Setup(format!(
                        "rank {rank} takes the job's size for {size}, and rank 0 for {}",
                        self.size
                    )));
                }
            }
            Ok(())
        });
        let (endpoints, addresses): (_, Vec<_>) = seats.into_iter().flatten().unzip();
        self.endpoints = endpoints;
        let verdict =
            outcome.map(|()| [ours.as_bytes().to_vec()].into_iter().chain(addresses).collect());
        pollster::block_on(announce(&told, 0, &verdict));
        verdict
    }

    pub(crate) async fn all_gather(&self, value: &[u8]) -> Verdict {
        let round = self.round.fetch_add(1, Ordering::Relaxed);
        // One byte too many tells the root, which tells everyone.
        let value = value[..value.len().min(MAX_GATHERED + 1)].to_vec();
        if self.rank > 0 {
            return self.ask_root(round, value).await;
        }
        let from = |(endpoint, rank)| async move {
            let received = self
                .worker
                .recv_vec(Selector::from(round).sent_by(endpoint), MAX_GATHERED + 1)
                .await;
            received.map(|(_, value)| value).map_err(|error| JobError::lost(rank, error))
        };
        let verdict =
            try_join_all(self.endpoints.iter().zip(1..).map(from)).await.and_then(|mut values| {
                values.insert(0, value);
                match values.iter().position(|value| value.len() > MAX_GATHERED) {
                    Some(rank) => Err(JobError::Setup(format!(
                        "rank {rank} gave an all-gather more than {MAX_GATHERED} bytes"
                    ))),
                    None => Ok(values),
                }
            });
        announce(&self.endpoints, round, &verdict).await;
        verdict
    }

    async fn ask_root(&self, round: u64, value: Vec<u8>) -> Verdict {
        let root = &self.endpoints[0];
        // If the root has gone, it may have left a verdict that says why.
        drop(root.send(round, value));
        let limit = self.size.saturating_add(1).saturating_mul(MAX_GATHERED + 8);
        let received = self.worker.recv_vec(Selector::from(round).sent_by(root), limit).await;
        decode(&received.map_err(|error| JobError::lost(0, error))?.1)
    }
}

/// A rank that cannot be told is found out in the next round.
async fn announce(endpoints: &[SharedEndpoint], round: u64, verdict: &Verdict) {
    let (bytes, deadline) =
        (std::sync::Arc::<[u8]>::from(encode(verdict)), verdict.is_err().then_some(FAREWELL));
    join_all(
        endpoints.iter().map(|endpoint| endpoint.send(round, bytes.clone()).timeout(deadline)),
    )
    .await;
}

/// Its first part says which kind it is.
fn encode(verdict: &Verdict) -> Vec<u8> {
    match verdict {
        Ok(values) => {
            pack([&b"values"[..]].into_iter().chain(values.iter().map(|value| &value[..])))
        }
        Err(JobError::Missing { ranks, waited }) => {
            let ranks: Vec<u8> = ranks.iter().flat_map(|&rank| word(rank)).collect();
            pack([&b"missing"[..], &ranks, &word(waited.as_millis() as usize)])
        }
        Err(JobError::Lost { rank, cause }) => pack([&b"lost"[..], &word(*rank), cause.as_bytes()]),
        Err(error) => pack([&b"other"[..], error.to_string().as_bytes()]),
    }
}

fn decode(bytes: &[u8]) -> Verdict {
    let mut parts = unpack(bytes)?;
    let values = parts.split_off(parts.len().min(1));
    Err(match (parts.first().map(Vec::as_slice), &values[..]) {
        (Some(b"values"), _) => return Ok(values),
        (Some(b"missing"), [ranks, waited]) => JobError::Missing {
            ranks: ranks.chunks(8).map(number).collect::<Result<_, _>>()?,
            waited: Duration::from_millis(number(waited)? as u64),
        },
        (Some(b"lost"), [rank, cause]) => {
            JobError::lost(number(rank)?, String::from_utf8_lossy(cause))
        }
        (Some(b"other"), [text]) => JobError::Setup(String::from_utf8_lossy(text).into_owned()),
        _ => malformed(),
    })
}

/// Each part behind its length.
fn pack<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    parts
        .into_iter()
        .flat_map(|part| word(part.len()).into_iter().chain(part.iter().copied()))
        .collect()
}

fn unpack(mut bytes: &[u8]) -> Result<Vec<Vec<u8>>, JobError> {
    let mut parts = Vec::new();
    while let Some(len) = bytes.split_off(..8) {
        parts.push(bytes.split_off(..number(len)?).ok_or_else(malformed)?.to_vec());
    }
    Ok(parts)
}

fn word(number: usize) -> [u8; 8] {
    (number as u64).to_le_bytes()
}

fn number(bytes: &[u8]) -> Result<usize, JobError> {
    bytes
        .try_into()
        .ok()
        .and_then(|word| u64::from_le_bytes(word).try_into().ok())
        .ok_or_else(malformed)
}

fn malformed() -> JobError {
    JobError::Setup("a message of the job makes no sense; do all ranks run the same build?".into())
}
