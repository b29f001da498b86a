//! An echo over TCP, under tokio.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context as _, Result};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::codec::{Framed, LengthDelimitedCodec};
use ucx_facade::{Context, SharedEndpoint, SharedWorker};

use crate::grpc;

pub const NAMES: [&str; 3] = ["ours", "TcpStream", "tonic"];
pub const ANY_PORT: &str = "127.0.0.1:0";

pub type Frames = Framed<TcpStream, LengthDelimitedCodec>;

pub fn frames(stream: TcpStream) -> Result<Frames> {
    stream.set_nodelay(true)?;
    Ok(Framed::new(stream, LengthDelimitedCodec::new()))
}

pub fn worker() -> Result<SharedWorker> {
    Ok(Context::builder().transports("tcp").net_devices("lo").build()?.shared_worker()?)
}

pub enum Caller {
    Ours(SharedEndpoint),
    Stream(Frames),
    Tonic(grpc::Client),
}

impl Caller {
    pub async fn connect(name: &str, server: SocketAddr) -> Result<Self> {
        Ok(match name {
            "TcpStream" => Self::Stream(frames(TcpStream::connect(server).await?)?),
            "tonic" => Self::Tonic(grpc::Client::connect(server).await?),
            _ => Self::Ours(worker()?.dial(server, &[], Duration::from_secs(5))?),
        })
    }

    pub async fn call(&mut self, request: Bytes) -> Result<Bytes> {
        match self {
            Self::Ours(endpoint) => {
                Ok(endpoint.call(1, request, ucx_facade::Deadline::NEVER).await?.into())
            }
            Self::Stream(frames) => {
                frames.send(request).await?;
                Ok(frames.next().await.context("the server has gone")??.freeze())
            }
            Self::Tonic(client) => client.call(request).await,
        }
    }
}

pub async fn serve(name: String) -> Result<()> {
    if name == "ours" {
        let worker = worker()?;
        let (listener, mut calls) = (worker.listen(ANY_PORT.parse()?)?, worker.calls(1));
        println!("{}", listener.address());
        let _client = listener.next().await?.accept()?;
        while let Some(mut call) = calls.next().await {
            let request = call.recv_vec(1 << 20).await?;
            call.answer(request).await?;
        }
        return Ok(());
    }
    let listener = TcpListener::bind(ANY_PORT).await?;
    println!("{}", listener.local_addr()?);
    if name == "tonic" {
        return grpc::serve(listener, |request| async { request }).await;
    }
    let mut frames = frames(listener.accept().await?.0)?;
    while let Some(request) = frames.next().await {
        frames.send(request?.freeze()).await?;
    }
    Ok(())
}
