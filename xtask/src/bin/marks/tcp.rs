//! Plain TCP over loopback, polled and never slept on.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use anyhow::{Result, bail};

use crate::pair;

struct End {
    socket: TcpStream,
    message: Vec<u8>,
}

impl End {
    fn pair(size: usize) -> Result<(Self, Self)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let client = TcpStream::connect(listener.local_addr()?)?;
        Ok((Self::new(client, size)?, Self::new(listener.accept()?.0, size)?))
    }

    fn new(socket: TcpStream, size: usize) -> Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, message: vec![1; size] })
    }

    fn send(&mut self) -> Result<()> {
        transfer(self.message.len(), |done| self.socket.write(&self.message[done..]))
    }

    fn receive(&mut self) -> Result<()> {
        transfer(self.message.len(), |done| self.socket.read(&mut self.message[done..]))
    }
}

fn transfer(len: usize, mut attempt: impl FnMut(usize) -> io::Result<usize>) -> Result<()> {
    let mut done = 0;
    while done < len {
        match attempt(done) {
            Ok(0) => bail!("the connection has closed"),
            Ok(moved) => done += moved,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

pub(crate) fn ping_pong(size: usize, batches: &[u64]) -> Result<Vec<f64>> {
    let (mut client, mut server) = End::pair(size)?;
    pair::time(
        batches,
        |_| client.send().and_then(|()| client.receive()),
        |_| server.receive().and_then(|()| server.send()),
    )
}

pub(crate) fn stream(size: usize, batches: &[u64]) -> Result<Vec<f64>> {
    let (mut client, mut server) = End::pair(size)?;
    pair::time(batches, |_| client.send(), |_| server.receive())
}
