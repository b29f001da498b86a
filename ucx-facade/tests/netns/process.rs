//! A process on a host, with one worker, that does what the test tells it.

use std::time::Duration;
use std::{env, fs};

use ucx_facade::{
    Deadline, Endpoint, Error, ErrorKind, LaneUse, Listener, Selector, SendRequest, Worker, raw,
};

use crate::common::{Parent, Peer, TIMEOUT, builder, pattern};
use crate::host::Host;

const SIZES: [usize; 9] = [8, 0, 1 << 20, 1, 1500, 64 << 10, (256 << 10) + 1, 48, 8 << 20];

/// Runs `test`, or obeys it if this is one of the processes that it has started.
pub(crate) fn scenario(test: impl FnOnce()) {
    match Parent::of_this_process() {
        Some(parent) => Puppet::new(&parent.role).obey(parent),
        None => test(),
    }
}

/// The test's handle on a process.
pub(crate) struct Process(Peer);

impl Process {
    pub(crate) fn on(host: &Host) -> Self {
        Self::start(host, "all", Duration::from_secs(20))
    }

    pub(crate) fn with_tcp_only(host: &Host) -> Self {
        Self::start(host, "tcp", Duration::from_secs(20))
    }

    pub(crate) fn with_keepalive(host: &Host, keepalive: Duration) -> Self {
        Self::start(host, "all", keepalive)
    }

    fn start(host: &Host, transports: &str, keepalive: Duration) -> Self {
        let mut command = host.command();
        command.arg(env::current_exe().unwrap());
        command.env("UCX_KEEPALIVE_INTERVAL", format!("{}ms", keepalive.as_millis()));
        Self(Peer::spawn_with(transports, command))
    }

    /// Gives one of the orders of [`Puppet::run`], and returns its result or its error.
    fn ask(&mut self, order: &str) -> Result<String, String> {
        self.0.lines.say(order);
        let answer: String = self.0.lines.hear();
        answer.strip_prefix("ok").map(|result| result.trim().to_owned()).ok_or(answer)
    }

    #[track_caller]
    pub(crate) fn must(&mut self, order: &str) -> String {
        self.ask(order).unwrap()
    }

    #[track_caller]
    pub(crate) fn must_fail(&mut self, order: &str, kind: ErrorKind) {
        let error = self.ask(order).unwrap_err();
        assert!(error.starts_with(&format!("{kind}:")) && error.contains("(peer "), "{error}");
    }

    /// Connects to the other's worker address.
    #[track_caller]
    pub(crate) fn connect(&mut self, other: &mut Self) {
        self.must(&format!("connect {}", other.must("address")));
        assert_eq!(self.must("connected"), "tcp");
    }

    /// Has `server` listen at one address, and dials it at another. Returns the client's address as
    /// the server sees it.
    #[track_caller]
    pub(crate) fn call(&mut self, server: &mut Self, listen: &str, dial: &str) -> String {
        server.must(&format!("listen {listen}"));
        self.must(&format!("dial {dial}"));
        let from = server.must("accept");
        assert_eq!([self.must("connected"), server.must("connected")], ["tcp"; 2]);
        from
    }

    /// Checks that messages of all sizes arrive in both directions at once.
    #[track_caller]
    pub(crate) fn exchange(&mut self, other: &mut Self) {
        for order in ["send", "receive", "sent"] {
            self.must(order);
            other.must(order);
        }
    }
}

/// The process's own side. Orders are for its newest endpoint.
struct Puppet {
    worker: Worker,
    listener: Option<Listener>,
    endpoints: Vec<Endpoint>,
    sends: Vec<SendRequest<Vec<u8>>>,
}

impl Puppet {
    fn new(transports: &str) -> Self {
        let network_of = |pid| fs::read_link(format!("/proc/{pid}/ns/net")).unwrap();
        let (ours, tests) = (std::process::id(), std::os::unix::process::parent_id());
        assert_ne!(network_of(ours), network_of(tests), "only a namespace may use all devices");
        let worker = builder(transports).net_devices("all").build().unwrap().worker().unwrap();
        Self { worker, listener: None, endpoints: Vec::new(), sends: Vec::new() }
    }

    /// It goes on until it is killed.
    fn obey(mut self, mut parent: Parent) {
        loop {
            let order: String = parent.lines.hear();
            let (verb, argument) = order.split_once(' ').unwrap_or((&order, ""));
            match self.run(verb, argument) {
                Ok(result) => parent.lines.say(format_args!("ok {result}")),
                Err(error) => parent.lines.say(error),
            }
        }
    }

    fn run(&mut self, verb: &str, argument: &str) -> Result<String, Error> {
        let worker = &self.worker;
        match verb {
            "address" => return Ok(worker.address().to_string()),
            "connect" => self.endpoints.push(worker.connect(&argument.parse().unwrap())?),
            "listen" => self.listener = Some(worker.listen(argument.parse().unwrap())?),
            "dial" => {
                self.endpoints.push(worker.dial(argument.parse().unwrap(), &[], Deadline::NEVER)?)
            }
            "accept" => {
                let request = self.listener.as_ref().unwrap().next_blocking(TIMEOUT)?;
                let from = request.client_address();
                self.endpoints.push(request.accept()?);
                return Ok(from.ip().to_string());
            }
            "connected" => {
                self.endpoint().connected().wait_timeout(TIMEOUT)?;
                return Ok(self.endpoint().transport().unwrap().to_owned());
            }
            "patient" => raw::be_patient(self.endpoint()),
            "lanes" => {
                let used = self
                    .endpoint()
                    .lanes()
                    .into_iter()
                    .filter(|lane| lane.usage != LaneUse::Standby);
                return Ok(used.filter_map(|lane| lane.device).collect::<Vec<_>>().join(","));
            }
            "send" => {
                let send = |(tag, size)| self.endpoint().send(tag, pattern(tag, size));
                self.sends = (0..).zip(SIZES).map(send).collect();
            }
            "sent" => {
                self.sends.drain(..).try_for_each(|send| send.wait_timeout(TIMEOUT).map(drop))?
            }
            "receive" => self.receive()?,
            "close" => self.endpoint().close(Deadline::NEVER).wait_timeout(TIMEOUT)?,
            "closed" => self.endpoint().closed().wait_timeout(TIMEOUT)?,
            _ => panic!("there is no order {verb:?}"),
        }
        Ok(String::new())
    }

    fn endpoint(&self) -> &Endpoint {
        self.endpoints.last().unwrap()
    }

    fn receive(&self) -> Result<(), Error> {
        for (tag, size) in (0..).zip(SIZES) {
            let receive = self.worker.recv(Selector::ANY, Vec::with_capacity(size));
            let (envelope, bytes) = receive.wait_timeout(TIMEOUT)?;
            assert!(
                envelope.tag == tag && bytes == pattern(tag, size),
                "{envelope:?} is not {tag}"
            );
        }
        Ok(())
    }
}
