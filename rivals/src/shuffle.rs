//! A hash shuffle of two typed columns between two processes, over TCP and under tokio. All contenders use
//! their buffers again, or else page faults would be most of the time.

use std::mem::take;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use bytes::{Bytes, BytesMut};
use futures_util::{SinkExt, StreamExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::try_join;
use ucx_facade::{SharedEndpoint, SharedWorker, Typed};
use zerocopy::{FromBytes, IntoBytes};

use crate::calls::{ANY_PORT, Frames, frames, worker};
use crate::grpc;

const ROWS: u64 = 200_000;
const KEYS: u64 = 1;
const PRICES: u64 = 2;

#[derive(Default)]
struct Table {
    keys: Vec<u64>,
    prices: Vec<f64>,
}

impl Table {
    /// Both columns as one message, for the contenders that send bytes.
    fn encode(&self, buffer: &mut BytesMut) -> Bytes { buffer.reserve(16 * self.keys.len()); buffer.extend_from_slice(self.keys.as_bytes()); buffer.extend_from_slice(self.prices.as_bytes()); buffer.split().freeze() }

    fn append_encoded(&mut self, bytes: &[u8]) -> Result<()> {
        let (keys, prices) = bytes.split_at(bytes.len() / 2);
        let words = |column| <[[u8; 8]]>::ref_from_bytes(column).ok().context("a row is cut short");
        self.keys.extend(words(keys)?.iter().copied().map(u64::from_ne_bytes));
        self.prices.extend(words(prices)?.iter().copied().map(f64::from_ne_bytes));
        Ok(())
    }
}

fn owner(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 63) as usize
}

#[derive(Default)]
pub struct Buffers { ours: Table, theirs: Table, received: Table, encoded: BytesMut }

/// One side's way to the other.
pub enum Peer {
    Ours(SharedWorker, SharedEndpoint),
    Stream(Frames),
    TonicClient(grpc::Client),
    /// The requests, and their answers.
    TonicServer(mpsc::Receiver<Bytes>, mpsc::Sender<Bytes>),
}

impl Peer {
    pub async fn connect(name: &str, server: SocketAddr) -> Result<Self> {
        Ok(match name {
            "TcpStream" => Self::Stream(frames(TcpStream::connect(server).await?)?),
            "tonic" => Self::TonicClient(grpc::Client::connect(server).await?),
            _ => {
                let worker = worker()?;
                let endpoint = worker.dial(server, &[], Duration::from_secs(5))?;
                Self::Ours(worker, endpoint)
            }
        })
    }

    async fn accept(name: &str) -> Result<Self> {
        if name == "ours" {
            let worker = worker()?;
            let listener = worker.listen(ANY_PORT.parse()?)?;
            println!("{}", listener.address());
            return Ok(Self::Ours(worker, listener.next().await?.accept()?));
        }
        let listener = TcpListener::bind(ANY_PORT).await?;
        println!("{}", listener.local_addr()?);
        if name == "TcpStream" {
            return Ok(Self::Stream(frames(listener.accept().await?.0)?));
        }
        let ((tell, requests), (answer, answers)) = (mpsc::channel(1), mpsc::channel(1));
        let answers = std::sync::Arc::new(tokio::sync::Mutex::new(answers));
        tokio::spawn(grpc::serve(listener, move |request| {
            let (tell, answers) = (tell.clone(), answers.clone());
            async move {
                _ = tell.send(request).await;
                answers.lock().await.recv().await.unwrap_or_default()
            }
        }));
        Ok(Self::TonicServer(requests, answer))
    }

    /// Sends `theirs`, and appends the peer's rows to `ours`.
    async fn exchange(&mut self, buffers: &mut Buffers) -> Result<()> { let Buffers { ours, theirs, received, encoded } = buffers;
        let gone = "the peer has gone";
        match self {
            Self::Ours(worker, endpoint) => {
                received.keys.reserve_exact(ROWS as usize - received.keys.len());
                received.prices.reserve_exact(ROWS as usize - received.prices.len());
                let keys = worker.recv(KEYS, Typed(take(&mut received.keys)));
                let prices = worker.recv(PRICES, Typed(take(&mut received.prices)));
                let sent_keys = endpoint.send(KEYS, Typed(take(&mut theirs.keys)));
                let sent_prices = endpoint.send(PRICES, Typed(take(&mut theirs.prices)));
                *received = Table { keys: keys.await?.1.0, prices: prices.await?.1.0 };
                *theirs = Table { keys: sent_keys.await?.0, prices: sent_prices.await?.0 };
                ours.keys.extend(&received.keys);
                ours.prices.extend(&received.prices);
                Ok(())
            }
            Self::Stream(frames) => {
                let (mut sink, mut stream) = frames.split();
                let receive = async { stream.next().await.transpose() };
                let ((), frame) = try_join!(sink.send(theirs.encode(encoded)), receive)?;
                ours.append_encoded(&frame.context(gone)?)
            }
            Self::TonicClient(client) => ours.append_encoded(&client.call(theirs.encode(encoded)).await?),
            Self::TonicServer(requests, answer) => {
                answer.send(theirs.encode(encoded)).await?;
                ours.append_encoded(&requests.recv().await.context(gone)?)
            }
        }
    }

    /// Makes a rank's rows, and ends with those whose keys hash to it.
    pub async fn shuffle(&mut self, rank: usize, buffers: &mut Buffers) -> Result<()> {
        let mut parts = [&mut buffers.ours, &mut buffers.theirs];
        for part in &mut parts { part.keys.clear(); part.prices.clear(); }
        for key in rank as u64 * ROWS..(rank as u64 + 1) * ROWS {
            let part = &mut parts[owner(key) ^ rank];
            part.keys.push(key);
            part.prices.push(key as f64);
        }
        let kept = buffers.ours.keys.len();
        self.exchange(buffers).await?;
        let ours = &buffers.ours;
        let is_right = |(&key, &price)| owner(key) == rank && price == key as f64;
        let mut received = ours.keys[kept..].iter().zip(&ours.prices[kept..]);
        ensure!(received.len() > ROWS as usize / 3 && received.all(is_right), "a row is wrong");
        Ok(())
    }
}

pub async fn serve(name: String) -> Result<()> {
    let (mut peer, mut buffers) = (Peer::accept(&name).await?, Buffers::default());
    loop {
        peer.shuffle(1, &mut buffers).await?;
    }
}
