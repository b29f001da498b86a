//! Misuse that safe code cannot write, and what may cross threads.

use ucx_facade::{Address, Context, Detached, Error, Message, RecvRequest, Request, SendRequest};
use ucx_facade::{Shared, SharedEndpoint, SharedWorker};

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/*.rs");
}

const fn is_send<T: Send>() {}
const fn is_send_and_sync<T: Send + Sync>() {}

const _: () = {
    is_send_and_sync::<Context>();
    is_send_and_sync::<Address>();
    is_send_and_sync::<Error>();
    is_send_and_sync::<SharedWorker>();
    is_send_and_sync::<SharedEndpoint>();
    is_send::<SendRequest<Vec<u8>, Shared>>();
    is_send::<RecvRequest<Vec<u8>, Shared>>();
    is_send::<Request<(), Shared>>();
    is_send::<Message<Shared>>();
    is_send::<Detached>();
};

#[expect(dead_code, reason = "it only has to compile")]
fn a_task_on_a_shared_worker_is_send(
    worker: SharedWorker,
    endpoint: SharedEndpoint,
) -> impl Future<Output = Result<(), Error>> + Send + 'static {
    let task = async move {
        let (envelope, bytes) = worker.claim(1).await?.recv_vec().await?;
        endpoint.send(envelope.tag, bytes).await?;
        endpoint.flush().await
    };
    Box::pin(task)
}
