//! Shared memory's handshake, forged by a proxy that keeps the descriptors and so can write the rings.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::net::{SocketAddrUnix, SocketFlags, SocketType};
use ucx_facade::transport::Identity;
use ucx_facade::{Address, Builder, Context, WorkerId};

use super::{Forger, Network, entry_of, repack};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
const LINE: usize = 64;
/// What is watched of each half of a link's memory: the control words, and the first records of the
/// first three tiers.
const WATCHED: [(usize, usize); 3] = [(0, 4 << 10), (4 << 10, 512), (20 << 10, 512)];

pub(super) struct Shm {
    forger: Forger,
    /// Each of our sockets, and the worker that it leads to.
    doors: Vec<(OwnedFd, WorkerId)>,
    links: Vec<Link>,
}

struct Link {
    sockets: [OwnedFd; 2],
    to: WorkerId,
    /// Stretches of the files that have passed, as they were at the last step.
    watched: Vec<(File, usize, Vec<u8>)>,
}

impl Shm {
    pub(super) fn new(forger: &Forger) -> Self {
        Self { forger: forger.clone(), doors: Vec::new(), links: Vec::new() }
    }
}

fn socket() -> OwnedFd {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None).unwrap()
}

fn name_of(worker: WorkerId) -> SocketAddrUnix {
    SocketAddrUnix::new_abstract_name(format!("ucx-shm-{worker}").as_bytes()).unwrap()
}

impl Network for Shm {
    fn settings(&mut self) -> Builder {
        Context::builder().transports("shm").net_devices("lo")
    }

    fn detour(&mut self, address: &Address) -> Address {
        let (door, alias) = (socket(), WorkerId::new(!address.worker().get()).unwrap());
        net::bind(&door, &name_of(alias)).and_then(|()| net::listen(&door, 64)).unwrap();
        self.doors.push((door, address.worker()));
        repack(address, Identity { id: alias, ..address.identity() }, &entry_of(address))
    }

    fn step(&mut self) {
        for (door, to) in &self.doors {
            let Ok(near) = net::accept_with(door, FLAGS) else { continue };
            let far = socket();
            if net::connect(&far, &name_of(*to)).is_ok() {
                self.links.push(Link { sockets: [near, far], to: *to, watched: Vec::new() });
            }
        }
        self.links.retain_mut(|link| {
            link.scribble(&self.forger);
            link.relay(0, &self.forger) & link.relay(1, &self.forger)
        });
    }
}

impl Link {
    /// Passes one message on from this socket, and says whether the link goes on.
    fn relay(&mut self, from: usize, forger: &Forger) -> bool {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let (mut bytes, mut control) = ([0; 128], RecvAncillaryBuffer::new(&mut space));
        let room = &mut [IoSliceMut::new(&mut bytes)];
        let len =
            match net::recvmsg(&self.sockets[from], room, &mut control, RecvFlags::CMSG_CLOEXEC) {
                Ok(message) if message.bytes > 0 => message.bytes,
                other => return other.err() == Some(Errno::AGAIN),
            };
        let mut files = Vec::new();
        for part in control.drain() {
            if let RecvAncillaryMessage::ScmRights(passed) = part {
                files.extend(passed.map(File::from));
            }
        }
        if from == 0 && len > 16 {
            // The handshake asks for our alias.
            bytes[8..16].copy_from_slice(&self.to.get().to_ne_bytes());
        }
        for mut packet in forger.pass(&bytes[..len]) {
            // Bytes that were appended pick the descriptors instead, so that those can be wrong too.
            let picks = packet.split_off(packet.len().min(len.max(2)));
            let picked = picks.iter().take(3).filter_map(|&pick| files.get(usize::from(pick % 3)));
            let passed: Vec<_> = match picks.len() {
                1..16 => picked.map(File::as_fd).collect(),
                _ => files.iter().map(File::as_fd).collect(),
            };
            packet.extend(picks.iter().skip(16));
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&passed));
            let (to, message) = (&self.sockets[1 - from], [IoSlice::new(&packet)]);
            // A peer that has gone shows at the next read.
            let _ = net::sendmsg(to, &message, &mut control, SendFlags::NOSIGNAL);
        }
        files.into_iter().for_each(|file| self.watch(file));
        true
    }

    fn watch(&mut self, file: File) {
        let len = file.metadata().unwrap().len() as usize;
        if len < 64 << 10 {
            return self.watched.push((file, 0, vec![0; len.min(2 * LINE)]));
        }
        for (half, (offset, len)) in [0, len / 2].into_iter().flat_map(|h| WATCHED.map(|w| (h, w)))
        {
            self.watched.push((file.try_clone().unwrap(), half + offset, vec![0; len]));
        }
    }

    /// The first few lines of each run that has changed are packets. The others are mostly payload.
    fn scribble(&mut self, forger: &Forger) {
        for (file, offset, before) in &mut self.watched {
            let mut now = vec![0; before.len()];
            file.read_exact_at(&mut now, *offset as u64).unwrap();
            let mut run = 0;
            for (index, (line, old)) in now.chunks_mut(LINE).zip(before.chunks(LINE)).enumerate() {
                run = if line == old { 0 } else { run + 1 };
                if let Some(forged) = (1..=3).contains(&run).then(|| forger.forge(line)).flatten() {
                    line.iter_mut().zip(&forged[0]).for_each(|(old, new)| *old = *new);
                    file.write_all_at(line, (*offset + index * LINE) as u64).unwrap();
                }
            }
            *before = now;
        }
    }
}
