//! Moves numbers in order over two loopback UDP sockets, though one datagram in ten is dropped.
//!
//! It needs only the reliability machine: `cargo run --no-default-features --example udp_socket`.

use std::io;
use std::net::UdpSocket;
use std::time::{Duration, Instant};

use uct_ib_ud::reliability::{ACK_DELAY, Ack, AckDue, Arrival, Receiver, Sender, Serial};
use uct_ib_ud::reliability::{Timeouts, Timer, Transmission, WINDOW};

const COUNT: u32 = 5000;
const LIMITS: Timeouts =
    Timeouts { longest_wait: Duration::from_millis(200), give_up: Some(Duration::from_secs(10)) };

/// A socket that does not block, and drops every tenth datagram that it is to send.
struct Lossy {
    socket: UdpSocket,
    sent: u32,
}

impl Lossy {
    fn pair() -> io::Result<[Self; 2]> {
        let sockets = [UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?];
        for (socket, other) in sockets.iter().zip(sockets.iter().rev()) {
            socket.connect(other.local_addr()?)?;
            socket.set_nonblocking(true)?;
        }
        Ok(sockets.map(|socket| Self { socket, sent: 0 }))
    }

    /// Sends these words, and then `tail`.
    fn send(&mut self, words: &[u32], tail: &[u8]) {
        self.sent += 1;
        if !self.sent.is_multiple_of(10) {
            let words = words.iter().flat_map(|word| word.to_le_bytes());
            // A full socket buffer is only more loss.
            let _ = self.socket.send(&words.chain(tail.iter().copied()).collect::<Vec<u8>>());
        }
    }

    /// The next datagram, if it has so many words and so long a tail.
    fn receive<const WORDS: usize, const TAIL: usize>(&self) -> Option<([u32; WORDS], [u8; TAIL])> {
        let mut bytes = [0; 64];
        let len = self.socket.recv(&mut bytes).ok()?;
        let (words, tail) = bytes[..len].split_at_checked(4 * WORDS)?;
        let word =
            |index: usize| u32::from_le_bytes(std::array::from_fn(|at| words[4 * index + at]));
        Some((std::array::from_fn(word), tail.try_into().ok()?))
    }
}

fn main() -> io::Result<()> {
    let ([mut near, mut far], start) = (Lossy::pair()?, Instant::now());
    let (mut sender, mut receiver) = (Sender::new(), Receiver::new());
    sender.set_limit(WINDOW);
    let (mut pushed, mut delivered, mut last_ack) = (0, Vec::new(), start);
    while pushed < COUNT || sender.in_flight() > 0 {
        let now = start.elapsed().as_nanos() as u64;

        // The sender takes acknowledgements, runs its timer, and sends lost packets before new ones.
        while let Some(([next, echo], sack)) = near.receive() {
            sender.on_delivered(Serial(next), drop);
            sender.on_ack(&Ack { next: Serial(next), echo: Serial(echo), sack }, now);
        }
        if sender.on_time(now, LIMITS) == Timer::GiveUp {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let mut send = |(header, value): (Transmission, &mut u32)| {
            near.send(&[header.number.0, header.stamp.0, *value], &[header.ack_request.into()]);
        };
        while let Some(packet) = sender.resend(now) {
            send(packet);
        }
        while pushed < COUNT && sender.has_room() {
            send(sender.push(pushed, pushed + 1 == COUNT, now));
            pushed += 1;
        }

        // The receiver puts packets in order, and acknowledges them.
        while let Some(([number, stamp, value], [request])) = far.receive() {
            let (number, stamp) = (Serial(number), Serial(stamp));
            match receiver.on_packet(Transmission { number, stamp, ack_request: request != 0 }) {
                Arrival::InOrder => {
                    delivered.extend(std::iter::successors(Some(value), |_| receiver.next_kept()));
                }
                Arrival::Early => receiver.keep(number, value),
                Arrival::Discard => {}
            }
        }
        let due = receiver.ack_due();
        if due == AckDue::Now || due == AckDue::Later && last_ack.elapsed() >= ACK_DELAY {
            let ack = receiver.ack();
            far.send(&[ack.next.0, ack.echo.0], &ack.sack);
            last_ack = Instant::now();
        }
    }
    assert!(delivered.into_iter().eq(0..COUNT));
    println!("{COUNT} numbers came in order, with {} transmissions", near.sent);
    Ok(())
}
