//! Randomness: from the kernel, or from a seed so that a run repeats.

use rustix::rand::{GetRandomFlags, getrandom};
use uct_api::{Error, Secret, WorkerId};

#[derive(Debug)]
pub(crate) struct Entropy(Option<fastrand::Rng>);

impl Entropy {
    pub(crate) fn new(seed: Option<u64>) -> Self {
        Self(seed.map(fastrand::Rng::with_seed))
    }

    /// A source for one worker, whose draws do not depend on those of other workers.
    pub(crate) fn fork(&mut self) -> Self {
        Self(self.0.as_mut().map(fastrand::Rng::fork))
    }

    pub(crate) fn word(&mut self) -> Result<u64, Error> {
        self.bytes().map(u64::from_le_bytes)
    }

    pub(crate) fn worker_id(&mut self) -> Result<WorkerId, Error> {
        loop {
            if let Some(id) = WorkerId::new(self.word()?) {
                return Ok(id);
            }
        }
    }

    pub(crate) fn secret(&mut self) -> Result<Secret, Error> {
        self.bytes().map(Secret::new)
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let mut bytes = [0; N];
        match &mut self.0 {
            Some(random) => random.fill(&mut bytes),
            // The kernel never cuts a request this small short.
            None => drop(
                rustix::io::retry_on_intr(|| getrandom(&mut bytes[..], GetRandomFlags::empty()))
                    .map_err(|error| Error::os("drawing random bytes", error))?,
            ),
        }
        Ok(bytes)
    }
}
