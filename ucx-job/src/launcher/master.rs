//! Rank 0's address, from a TCP port of its own at `MASTER_ADDR`.
//!
//! Each side proves that it has the job's token, which never crosses the network:
//!
//! | From | Bytes |
//! |---|---|
//! | rank 0 | the magic, and a nonce |
//! | the other | a nonce, and its proof |
//! | rank 0, if that is right | its own proof, and its address |

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use hmac::{Hmac, Mac};
use rustix::rand::{GetRandomFlags, getrandom};
use ucp_worker::Address;

use super::{Launcher, PAUSE, poll, variable};
use crate::JobError;

const MAGIC: &[u8; 8] = b"ucx-job\x01";
const TOKEN: &str = "UCX_JOB_TOKEN";
/// How long one connection may take.
const EXCHANGE: Duration = Duration::from_secs(5);
/// The most that wait for their proof. The oldest gives way, and a rank would come again.
const MAX_CALLERS: usize = 256;
const MAX_ANSWER: u64 = 64 << 10;

type Nonce = [u8; 16];

pub(super) struct Master {
    host: String,
    port: u16,
    token: Vec<u8>,
    server: Option<(Arc<AtomicBool>, JoinHandle<()>)>,
}

fn proof(token: &[u8], side: &str, nonces: [&[u8]; 2], address: &[u8]) -> Hmac<sha2::Sha256> {
    let mac = Hmac::new_from_slice(token).expect("HMAC takes a key of any length");
    mac.chain_update(side).chain_update(nonces.concat()).chain_update(address)
}

fn nonce() -> io::Result<Nonce> {
    let mut nonce = Nonce::default();
    getrandom(&mut nonce, GetRandomFlags::empty())?;
    Ok(nonce)
}

impl Master {
    pub(super) fn new() -> Result<Self, JobError> {
        let host = variable::<String>("MASTER_ADDR")?.trim_matches(['[', ']']).to_owned();
        let token = variable::<String>(TOKEN).unwrap_or_default().into_bytes();
        let this = Self {
            host,
            port: variable::<std::num::NonZeroU16>("MASTER_PORT")?.get(),
            token,
            server: None,
        };
        if this.token.is_empty() && this.loopback().is_none() {
            return Err(JobError::Setup(format!(
                "MASTER_ADDR={} is not loopback, so strangers could get the job's addresses; set {TOKEN} to the same \
                 secret on every rank",
                this.host
            )));
        }
        Ok(this)
    }

    /// A name does not count, even if it leads to loopback here: on another host it may not.
    fn loopback(&self) -> Option<IpAddr> {
        let host = if self.host == "localhost" { "127.0.0.1" } else { &self.host };
        host.parse().ok().filter(IpAddr::is_loopback)
    }

    /// `Ok(None)` means that it has refused our proof.
    fn ask(&self, at: SocketAddr) -> io::Result<Option<Vec<u8>>> {
        let mut stream = TcpStream::connect_timeout(&at, EXCHANGE)?;
        stream.set_read_timeout(Some(EXCHANGE))?;
        let (mut greeting, ours, mut answer) = ([0; 24], nonce()?, Vec::new());
        stream.read_exact(&mut greeting)?;
        let theirs = greeting.strip_prefix(MAGIC).ok_or(io::ErrorKind::InvalidData)?;
        stream.write_all(
            &[&ours[..], &proof(&self.token, "rank", [theirs, &ours], &[]).finalize().into_bytes()]
                .concat(),
        )?;
        stream.take(MAX_ANSWER).read_to_end(&mut answer)?;
        match answer.split_at_checked(32) {
            Some((mac, address)) => Ok(proof(&self.token, "root", [theirs, &ours], address)
                .verify_slice(mac)
                .ok()
                .map(|()| address.to_vec())),
            None if answer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            None => Ok(None),
        }
    }
}

impl Launcher for Master {
    fn publish(&mut self, address: &Address) -> Result<(), JobError> {
        let failed = |error| {
            JobError::Setup(format!("rank 0 cannot listen on MASTER_PORT={}: {error}", self.port))
        };
        let hosts = self
            .loopback()
            .map_or(vec![Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()], |host| {
                vec![host]
            });
        let places: Vec<_> =
            hosts.into_iter().map(|host| SocketAddr::new(host, self.port)).collect();
        let listener = TcpListener::bind(&places[..]).map_err(failed)?;
        listener.set_nonblocking(true).map_err(failed)?;
        let (is_over, token, address) =
            (Arc::new(AtomicBool::new(false)), self.token.clone(), address.clone());
        let stop = is_over.clone();
        let serve = move || {
            let mut callers = Vec::new();
            while !is_over.load(Ordering::Relaxed) {
                let accepted = std::iter::from_fn(|| listener.accept().ok()).take(MAX_CALLERS);
                callers.extend(accepted.filter_map(|(stream, _)| Caller::greet(stream).ok()));
                thread::sleep(PAUSE / 4);
                callers.retain_mut(|caller| {
                    caller
                        .answer(&token, &address)
                        .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
                });
                callers.drain(..callers.len().saturating_sub(MAX_CALLERS));
            }
        };
        self.server = Some((
            stop,
            thread::Builder::new().name("ucx-job".into()).spawn(serve).map_err(failed)?,
        ));
        Ok(())
    }

    /// Rank 0 may start later, and in Kubernetes its name may not resolve until then.
    fn look_up(&mut self, deadline: Instant) -> Result<Option<Address>, JobError> {
        poll(deadline, || {
            let mut places = (&*self.host, self.port).to_socket_addrs().into_iter().flatten();
            let Some(answer) = places.find_map(|place| self.ask(place).ok()) else {
                return Ok(None);
            };
            let address = answer.ok_or_else(|| {
                JobError::Setup(format!(
                    "{TOKEN} is not that of the job at {}:{}",
                    self.host, self.port
                ))
            })?;
            Address::from_bytes(&address).map(Some).map_err(|error| {
                JobError::Setup(format!("the address of rank 0 is of no use: {error}"))
            })
        })
    }
}

impl Drop for Master {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.server.take() {
            stop.store(true, Ordering::Relaxed);
            _ = thread.join();
        }
    }
}

/// A connection that has yet to prove itself.
struct Caller {
    stream: TcpStream,
    nonce: Nonce,
    heard: Vec<u8>,
}

impl Caller {
    fn greet(mut stream: TcpStream) -> io::Result<Self> {
        let nonce = nonce()?;
        stream.set_nonblocking(true)?;
        stream.write_all(&[&MAGIC[..], &nonce].concat())?;
        Ok(Self { stream, nonce, heard: Vec::new() })
    }

    fn answer(&mut self, token: &[u8], address: &Address) -> io::Result<()> {
        (&self.stream).take(48 - self.heard.len() as u64).read_to_end(&mut self.heard)?;
        let (theirs, mac) = self.heard.split_at_checked(16).ok_or(io::ErrorKind::UnexpectedEof)?;
        if proof(token, "rank", [&self.nonce, theirs], &[]).verify_slice(mac).is_err() {
            return self.stream.write_all(b"no");
        }
        let mac =
            proof(token, "root", [&self.nonce, theirs], address.as_bytes()).finalize().into_bytes();
        self.stream.write_all(&[&mac[..], address.as_bytes()].concat())
    }
}
