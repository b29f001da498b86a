//! Calls with tonic. Its messages are plain bytes, so it pays nothing for protobuf.

use std::convert::Infallible;
use std::net::SocketAddr;

use anyhow::Result;
use bytes::{Buf, BufMut, Bytes};
use futures_util::FutureExt;
use tokio::net::TcpListener;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::codegen::http;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Request, Response, Status};
use tower::service_fn;

struct Plain;

impl Codec for Plain {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Plain {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, item: Bytes, target: &mut EncodeBuf<'_>) -> Result<(), Status> {
        target.put(item);
        Ok(())
    }
}

impl Decoder for Plain {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, source: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(source.copy_to_bytes(source.remaining())))
    }
}

pub struct Client(tonic::client::Grpc<Channel>);

impl Client {
    pub async fn connect(server: SocketAddr) -> Result<Self> {
        Ok(Self(tonic::client::Grpc::new(
            Channel::from_shared(format!("http://{server}"))?.connect().await?,
        )))
    }

    pub async fn call(&mut self, request: Bytes) -> Result<Bytes> {
        self.0.ready().await?;
        let path = http::uri::PathAndQuery::from_static("/Echo/Call");
        Ok(self.0.unary(Request::new(request), path, Plain).await?.into_inner())
    }
}

pub async fn serve<F: Future<Output = Bytes> + Send + 'static>(
    listener: TcpListener,
    answer: impl Fn(Bytes) -> F + Clone + Send + Sync + 'static,
) -> Result<()> {
    let service = service_fn(move |request: http::Request<tonic::body::Body>| {
        let answer = answer.clone();
        let method = service_fn(move |request: Request<Bytes>| {
            answer(request.into_inner()).map(|it| Ok(Response::new(it)))
        });
        async { Ok::<_, Infallible>(tonic::server::Grpc::new(Plain).unary(method, request).await) }
    });
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    Ok(Server::builder().serve_with_incoming(service, incoming).await?)
}
