//! Mixed traffic for a long time, while peers are killed and restarted. Nothing may grow.
//!
//! `SOAK_SECONDS` says how long. It is paced, and leaves the processors mostly idle.

use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{env, fmt, fs, thread};

use fastrand::Rng;
use ucx_facade::{
    Atomic, Context, Endpoint, Fill, Listener, RemoteWindow, Rights, Selector, Worker,
};

use crate::common::{self, Parent, Peer, TIMEOUT, builder, pattern};
use crate::procfs::{mappings, memory_kib};

/// Each peer's transport, and how it connects. The first is never killed.
const ROLES: [&str; 5] = ["shm connect", "shm connect", "tcp connect", "shm,tcp dial", "tcp dial"];
const LENGTHS: [usize; 6] = [0, 8, 1000, 20_000, 200_000, 1 << 20];
const LONGEST: usize = 1 << 20;
const PAUSE: Duration = Duration::from_millis(20);
const ROUNDS_PER_KILL: usize = 20;

/// Tags, and the id of the active message.
const KEY: u64 = 0;
const ECHO: u64 = 1;
const UNWANTED: u64 = 2;
const READ_STREAM: u64 = 3;
const SHOUT: u16 = 1;

#[test]
#[ignore = "takes ten minutes"]
fn memory_and_descriptors_stay_flat_while_peers_come_and_go() {
    if let Some(parent) = Parent::of_this_process() {
        return serve(parent);
    }
    let seconds = env::var("SOAK_SECONDS").map_or(600, |text| text.parse().expect("a number"));
    let context = builder("shm,tcp").build().unwrap();
    let worker = context.worker().unwrap();
    let listener = worker.listen(([127, 0, 0, 1], 0).into()).unwrap();
    let mut hub =
        Hub { context, worker, listener, rng: common::seeded(), bytes: pattern(1, 2 * LONGEST) };
    let mut guests = ROLES.map(|role| hub.start(role));
    let survivor = guests[0].process.pid().as_raw_nonzero().to_string();

    let (mut kills, mut floors) = (0, Vec::with_capacity(10));
    for tenth in 1..=10 {
        let (end, mut floor) = (Instant::now() + Duration::from_secs(seconds) / 10, None);
        while floor.is_none() || Instant::now() < end {
            for _ in 0..ROUNDS_PER_KILL {
                let guest = &guests[hub.rng.usize(..ROLES.len())];
                hub.talk(guest);
                thread::sleep(PAUSE);
            }
            let index = 1 + kills % (ROLES.len() - 1);
            hub.kill(&mut guests[index]);
            guests[index] = hub.start(ROLES[index]);
            kills += 1;
            let now = Sample::take(&hub.worker, &survivor);
            floor = Some(floor.map_or(now, |floor: Sample| floor.min(now)));
        }
        floors.extend(floor);
        println!("{tenth:>2}/10, {kills:>5} kills: {}", floors[tenth - 1]);
    }
    // Pools and rings have their sizes by half time. In any one period, one may have been trimmed.
    floors[9].assert_no_growth_since(floors[2].max(floors[3]).max(floors[4]));
}

/// What can leak, with how much each may rise by chance. A leak raises the lowest value of a period.
const GAUGES: [(&str, usize); 8] = [
    ("heap KiB", 128),
    ("RSS KiB", 4096),
    ("descriptors", 0),
    ("mappings", 4),
    ("threads", 0),
    ("requests", 0),
    ("survivor's RSS KiB", 2048),
    ("survivor's descriptors", 0),
];

#[derive(Clone, Copy)]
struct Sample([usize; GAUGES.len()]);

impl Sample {
    fn take(worker: &Worker, survivor: &str) -> Self {
        let entries = |folder: &str| fs::read_dir(folder).unwrap().count();
        // SAFETY: it has no precondition.
        let heap = unsafe { libc::mallinfo2() };
        Self([
            (heap.uordblks + heap.hblkhd) >> 10,
            memory_kib("self", "Rss"),
            entries("/proc/self/fd"),
            mappings().len(),
            entries("/proc/self/task"),
            worker.open_requests(),
            memory_kib(survivor, "Rss"),
            entries(&format!("/proc/{survivor}/fd")),
        ])
    }

    fn min(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].min(other.0[index])))
    }

    fn max(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].max(other.0[index])))
    }

    fn assert_no_growth_since(self, earlier: Self) {
        for ((name, slack), (now, then)) in
            GAUGES.into_iter().zip(self.0.into_iter().zip(earlier.0))
        {
            assert!(now <= then + slack, "{name}: {then} has grown to {now}");
        }
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = GAUGES.iter().zip(self.0).map(|((name, _), value)| format!("{name} {value}"));
        f.write_str(&parts.collect::<Vec<_>>().join(", "))
    }
}

struct Hub {
    context: Context,
    worker: Worker,
    listener: Listener,
    rng: Rng,
    bytes: Vec<u8>,
}

struct Guest {
    process: Peer,
    endpoint: Endpoint,
    window: RemoteWindow,
}

impl Hub {
    fn start(&self, role: &str) -> Guest {
        let mut process = Peer::spawn(role);
        let endpoint = if role.ends_with("dial") {
            process.lines.say(self.listener.address());
            self.listener.next_blocking(TIMEOUT).unwrap().accept().unwrap()
        } else {
            process.lines.say(self.worker.address());
            self.worker.connect(&process.lines.hear()).unwrap()
        };
        let key = self.worker.recv_from(&endpoint, KEY, Vec::with_capacity(1024));
        let window = endpoint.remote_window(&key.wait_timeout(TIMEOUT).unwrap().1).unwrap();
        // A client's message may come before the move to shared memory is confirmed.
        endpoint.connected().wait_timeout(TIMEOUT).unwrap();
        assert_eq!(endpoint.transport(), Some(&role[..3]));
        Guest { process, endpoint, window }
    }

    fn message(&mut self) -> Vec<u8> {
        self.bytes[self.rng.usize(..LONGEST)..][..self.rng.choice(LENGTHS).unwrap()].to_vec()
    }

    /// One exchange of any kind, whose bytes are checked.
    fn talk(&mut self, Guest { endpoint, window, .. }: &Guest) {
        let message = self.message();
        let (len, room) = (message.len(), Vec::with_capacity(message.len()));
        match self.rng.u8(..7) {
            0 => endpoint.send_blocking(ECHO, &message, TIMEOUT).unwrap(),
            1 => endpoint.send_sync_blocking(ECHO, &message, TIMEOUT).unwrap(),
            2 => drop(endpoint.send_active(SHOUT, b"header", message.clone())),
            3 => {
                let mut buffer = self.context.allocate_buffer(len).unwrap();
                buffer.copy_from_slice(&message);
                endpoint.send(ECHO, buffer).wait_timeout(TIMEOUT).unwrap();
            }
            4 if len > 0 => {
                drop(endpoint.send(READ_STREAM, len.to_le_bytes().to_vec()));
                drop(endpoint.stream_send(message.clone()));
            }
            5 => {
                drop(window.put(8, message.clone()));
                endpoint.fence();
                return assert!(window.get(8, len, room).wait_timeout(TIMEOUT).unwrap() == message);
            }
            _ => {
                let add = || window.fetch(0, Atomic::Add(1_u64)).wait_timeout(TIMEOUT).unwrap();
                return assert_eq!(add() + 1, add());
            }
        }
        let echo = self.worker.recv_from(endpoint, ECHO, room);
        assert!(
            echo.wait_timeout(TIMEOUT).unwrap().1 == message,
            "an echo of {len} bytes is wrong"
        );
    }

    /// Kills a peer at a random moment of transfers in both directions. They must all end.
    fn kill(&mut self, Guest { process, endpoint, window }: &mut Guest) {
        let sends = [ECHO, ECHO, ECHO, UNWANTED].map(|tag| endpoint.send(tag, self.message()));
        let others = [endpoint.stream_send(self.message()), window.put(8, self.message())];
        let receive = self.worker.recv_from(endpoint, ECHO, Vec::with_capacity(LONGEST));
        let get = window.get(8, LONGEST, Vec::with_capacity(LONGEST));
        thread::sleep(Duration::from_micros(self.rng.u64(..5000)));
        process.kill();

        assert!(endpoint.closed().completes_by(TIMEOUT) && endpoint.error().is_some());
        assert!(sends.iter().chain(&others).all(|send| send.completes_by(TIMEOUT)));
        assert!(receive.completes_by(TIMEOUT) && get.completes_by(TIMEOUT));
        // This fails once nothing more can come.
        while let Ok(message) = self.worker.claim_blocking(Selector::ANY.sent_by(endpoint), TIMEOUT)
        {
            drop(message);
        }
    }
}

/// Sends back whatever comes, until it is killed.
fn serve(mut parent: Parent) {
    let (transports, manner) = parent.role.split_once(' ').unwrap();
    let context = builder(transports).build().unwrap();
    let worker = context.worker().unwrap();
    let endpoint = if manner == "dial" {
        worker.dial(parent.lines.hear(), b"", TIMEOUT).unwrap()
    } else {
        parent.lines.say(worker.address());
        worker.connect(&parent.lines.hear()).unwrap()
    };
    let window = context.allocate_window(8 + LONGEST, Rights::ReadWrite).unwrap();
    window.write(8, &vec![0; LONGEST]).unwrap();
    drop(endpoint.send(KEY, window.key().to_vec()));
    let endpoint = Rc::new(endpoint);
    let back = endpoint.clone();
    worker.set_handler(SHOUT, move |message| {
        let room = Vec::with_capacity(message.data_len());
        drop(back.send(ECHO, message.recv(room).wait().unwrap().1));
    });
    loop {
        // The two tags that it wants are the odd ones.
        let (envelope, mut bytes) =
            worker.recv(Selector::masked(1, 1), Vec::with_capacity(LONGEST)).wait().unwrap();
        if envelope.tag == READ_STREAM {
            let room = vec![0; usize::from_le_bytes(bytes.try_into().unwrap())];
            bytes = endpoint.stream_recv(room, Fill::All).wait().unwrap().1;
        }
        drop(endpoint.send(ECHO, bytes));
    }
}
