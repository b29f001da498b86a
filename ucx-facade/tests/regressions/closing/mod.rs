//! Plays one way of parting, and checks that everything ends.

mod case;

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::thread;

use ucx_facade::{
    Context, Deadline, Endpoint, ErrorKind, RecvRequest, Request, SendRequest, Worker,
};

pub(crate) use self::case::Case;
use self::case::{Ending, LONG, Moment, Plan};
use crate::common::{pattern, progress_until};

/// How many messages a side sends. Each has its number as its tag, and as its offset in `BYTES`.
const MESSAGES: usize = 3;
static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| pattern(1, LONG + MESSAGES));

fn message(number: usize, size: usize) -> &'static [u8] {
    &BYTES[number..][..size]
}

/// One end of the connection, and all that it has started.
struct Side {
    endpoint: Endpoint,
    plan: Plan,
    peer_plan: Plan,
    sends: Vec<SendRequest<&'static [u8]>>,
    receives: Vec<RecvRequest<Vec<u8>>>,
    close: Option<Request<()>>,
}

impl Side {
    fn new(worker: &Worker, endpoint: Endpoint, case: Case, is_first: bool) -> Self {
        let (plan, peer_plan) =
            if is_first { (case.first, case.second) } else { (case.second, case.first) };
        let sizes = peer_plan.sends.filter(|_| case.receives_posted).map(|size| [size; MESSAGES]);
        let receives = (0..)
            .zip(sizes.into_iter().flatten())
            .map(|(tag, size)| worker.recv_from(&endpoint, tag, Vec::with_capacity(size)))
            .collect();
        Self { endpoint, plan, peer_plan, sends: Vec::new(), receives, close: None }
    }

    fn send(&mut self) {
        let Some(size) = self.plan.sends else { return };
        let send = |number| self.endpoint.send(number as u64, message(number, size));
        // The helper may have seen the peer close already. A send that is refused then is not lost.
        let was_taken =
            |send: &SendRequest<_>| !send.is_complete() || self.endpoint.error().is_none();
        self.sends = (0..MESSAGES).map(send).filter(was_taken).collect();
    }

    fn close(&mut self, case: Case) {
        self.close = Some(match self.plan.ending {
            Ending::Force => self.endpoint.force_close(),
            Ending::Graceful => self.endpoint.close(case.deadline()),
            Ending::Never => self.endpoint.closed(),
        });
    }

    fn has_closed(&self) -> bool {
        self.close.as_ref().is_some_and(Request::is_complete)
    }

    /// Checks the results of a side that has closed.
    fn check(self, case: Case) {
        assert!(self.sends.iter().all(Request::is_complete), "a send outlives the close");
        assert!(self.receives.iter().all(Request::is_complete), "a receive outlives the close");
        let closed = self.close.unwrap().wait();
        let is_patient = |plan: Plan| plan.ending == Ending::Never && !case.needs_deadline();
        match self.plan.ending {
            Ending::Force => assert_eq!(closed, Ok(())),
            Ending::Graceful if is_patient(self.peer_plan) => assert_eq!(closed, Ok(())),
            _ if case.needs_deadline() => {}
            _ => assert_ne!(closed.map_err(|error| error.kind()), Err(ErrorKind::TimedOut)),
        }
        for send in self.sends {
            let sent = send.wait();
            assert!(
                sent.is_ok() || closed.is_err() || self.plan.ending == Ending::Force,
                "{sent:?}"
            );
        }
        let must_arrive = self.peer_plan.ending == Ending::Graceful && is_patient(self.plan);
        for (number, receive) in self.receives.into_iter().enumerate() {
            match receive.wait() {
                Ok((_, bytes)) => assert!(bytes == message(number, self.peer_plan.sends.unwrap())),
                Err(error) => assert!(!must_arrive, "a graceful close lost a message: {error}"),
            }
        }
    }
}

/// Names the case if it fails.
struct Note(String);

impl Drop for Note {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("the failing case: {}", self.0);
        }
    }
}

pub(crate) fn check(context: &Context, listen_at: SocketAddr, case: Case, carrier: &str) {
    let _note = Note(format!("{carrier} at {listen_at}, {case:?}"));
    let (client, server) = (context.worker().unwrap(), context.worker().unwrap());
    let workers = [&client, &server];
    let sides = match case.moment {
        Moment::Dialling | Moment::BeforeAccept => close_unaccepted(workers, listen_at, case),
        _ => close_accepted(workers, listen_at, case, carrier),
    };
    progress_until(&workers, || sides.iter().all(Side::has_closed));
    sides.into_iter().for_each(|side| side.check(case));
}

fn close_unaccepted(workers: [&Worker; 2], listen_at: SocketAddr, case: Case) -> Vec<Side> {
    let listener = workers[1].listen(listen_at).unwrap();
    let endpoint = workers[0].dial(listener.address(), &[], Deadline::NEVER).unwrap();
    let mut client = Side::new(workers[0], endpoint, case, true);
    client.send();
    if case.moment == Moment::Dialling {
        client.close(case);
    }
    let mut request = None;
    progress_until(&workers, || {
        request = listener.try_next();
        request.is_some() || client.has_closed()
    });
    if case.moment == Moment::BeforeAccept {
        client.close(case);
    }
    // A client that has left may never be seen, or be gone by the time it is accepted.
    let Some(Ok(endpoint)) = request.map(|request| request.accept()) else { return vec![client] };
    let mut server = Side::new(workers[1], endpoint, case, false);
    server.send();
    server.close(case);
    vec![client, server]
}

fn close_accepted(
    workers: [&Worker; 2],
    listen_at: SocketAddr,
    case: Case,
    carrier: &str,
) -> Vec<Side> {
    let listener = workers[1].listen(listen_at).unwrap();
    let client = workers[0].dial(listener.address(), &[], Deadline::NEVER).unwrap();
    let mut request = None;
    progress_until(&workers, || {
        request = listener.try_next();
        request.is_some()
    });
    let server = request.unwrap().accept().unwrap();
    if case.moment != Moment::MidConnect {
        progress_until(&workers, || client.transport().and(server.transport()).is_some());
        assert_eq!(client.transport(), Some(carrier));
    }
    let client = Side::new(workers[0], client, case, case.client_is_first);
    let server = Side::new(workers[1], server, case, !case.client_is_first);
    let (mut first, mut second) =
        if case.client_is_first { (client, server) } else { (server, client) };
    second.send();
    first.send();
    first.close(case);
    if case.moment == Moment::Connected && !case.is_held_up(case.first) {
        progress_until(&workers, || first.has_closed());
    }
    second.close(case);
    vec![first, second]
}
