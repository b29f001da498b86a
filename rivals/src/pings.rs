//! A word there and back through shared memory, with both sides polling.

use anyhow::{Result, ensure};
use iceoryx2::port::publisher::Publisher;
use iceoryx2::port::subscriber::Subscriber;
use iceoryx2::prelude::{NodeBuilder, ipc};
use ucx_facade::{Context, Deadline, Endpoint, Worker};

use crate::server::Server;

pub const NAMES: [&str; 2] = ["ours", "iceoryx2"];

pub enum Pinger {
    Ours(Worker, Endpoint),
    Iceoryx(Publisher<ipc::Service, u64, ()>, Subscriber<ipc::Service, u64, ()>),
}

impl Pinger {
    pub fn start(name: &str) -> Result<(Server, Self)> {
        if name == "ours" {
            let worker = Context::new()?.worker()?;
            let (server, address) = Server::start(&["pings", name, &worker.address().to_string()])?;
            let endpoint = worker.connect(&address.parse()?)?;
            return Ok((server, Self::Ours(worker, endpoint)));
        }
        let topic = std::time::UNIX_EPOCH.elapsed()?.as_nanos().to_string();
        let this = Self::iceoryx(&topic, ["ping", "pong"])?;
        Ok((Server::start(&["pings", name, &topic])?.0, this))
    }

    fn iceoryx(topic: &str, [out, back]: [&str; 2]) -> Result<Self> {
        let node = NodeBuilder::new().create::<ipc::Service>()?;
        let open = |way| {
            let name = format!("{topic}/{way}").as_str().try_into()?;
            anyhow::Ok(node.service_builder(&name).publish_subscribe::<u64>().open_or_create()?)
        };
        Ok(Self::Iceoryx(
            open(out)?.publisher_builder().create()?,
            open(back)?.subscriber_builder().create()?,
        ))
    }

    pub fn ping(&self, word: u64) -> Result<()> {
        self.send(word)?;
        ensure!(self.receive()? == word, "the answer is wrong");
        Ok(())
    }

    fn send(&self, word: u64) -> Result<()> {
        match self {
            Self::Ours(_, endpoint) => {
                endpoint.send_blocking(1, &word.to_ne_bytes(), Deadline::NEVER)?
            }
            Self::Iceoryx(publisher, _) => _ = publisher.send_copy(word)?,
        }
        Ok(())
    }

    fn receive(&self) -> Result<u64> {
        match self {
            Self::Ours(worker, _) => {
                let mut word = [0; 8];
                worker.recv_blocking(1, &mut word, Deadline::NEVER)?;
                Ok(u64::from_ne_bytes(word))
            }
            Self::Iceoryx(_, subscriber) => loop {
                if let Some(sample) = subscriber.receive()? {
                    break Ok(*sample);
                }
            },
        }
    }
}

pub fn serve(name: &str, client: &str) -> Result<()> {
    let pinger = if name == "ours" {
        let worker = Context::new()?.worker()?;
        println!("{}", worker.address());
        let endpoint = worker.connect(&client.parse()?)?;
        Pinger::Ours(worker, endpoint)
    } else {
        let pinger = Pinger::iceoryx(client, ["pong", "ping"])?;
        println!("ready");
        pinger
    };
    loop {
        pinger.send(pinger.receive()?)?;
    }
}
