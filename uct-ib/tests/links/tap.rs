//! A bare QP that shows a test what a worker sends.

use std::mem::MaybeUninit;

use uct_api::conformance::End;
use uct_api::{Remote, Ticket};
use uct_ib::verbs::{Access, GRH, QpSpec, RecvRequest, Segment, Span, Status, Transition, Verbs};
use uct_ib_sim::{Cq, Mr, Qp};

use crate::support::{Net, Worker};

const RECEIVES: usize = 1024;
const SIZE: usize = GRH + 4096;
/// Where the QP's number is in an address, and the sender's in a wireup datagram.
const QP_IN_ADDRESS: usize = 21;
const QP_IN_WIREUP: usize = 22;
/// Where a wireup datagram has its opcode, and the key of its receiver.
pub(crate) const OPCODE: usize = 2;
pub(crate) const TO: usize = 26;

/// It is on a worker's host, so that it can stand in for that worker's UD QP.
pub(crate) struct Tap {
    qp: Qp,
    cq: Cq,
    _region: Mr,
    memory: Vec<u8>,
    behind: Worker,
    /// All that it has taken.
    pub(crate) seen: Vec<Vec<u8>>,
}

impl Tap {
    pub(crate) fn before(worker: &Worker) -> Self {
        let (host, mut memory) = (&worker.host, vec![0; RECEIVES * SIZE]);
        let start = memory.as_mut_ptr().expose_provenance();
        let span = Span::new(start, memory.len()).unwrap();
        // SAFETY: peers get no rights.
        let (region, keys) = unsafe { host.register(span, Access::LOCAL_WRITE) }.unwrap();
        let cq = host.create_cq(RECEIVES as u32).unwrap();
        let spec = QpSpec::Datagram { sends: 1, receives: RECEIVES as u32 };
        let mut qp = host.create_qp(&cq, spec).unwrap();
        host.modify(&mut qp, Transition::Init).unwrap();
        for offset in (0..memory.len()).step_by(SIZE) {
            let segment =
                Segment { address: (start + offset) as u64, len: SIZE as u32, key: keys.local };
            // SAFETY: the memory outlives the QP, and a piece is read only after its completion.
            unsafe { host.post_recv(&mut qp, &[RecvRequest { id: offset as u64, segment }]) }
                .unwrap();
        }
        host.modify(&mut qp, Transition::ReadyToReceive(None)).unwrap();
        Self { qp, cq, _region: region, memory, behind: worker.clone(), seen: Vec::new() }
    }

    fn number(&self) -> [u8; 4] {
        self.behind.host.qp_number(&self.qp).0.to_le_bytes()
    }

    /// Takes what has come, and says how many datagrams that was.
    pub(crate) fn take(&mut self) -> usize {
        let (mut room, before) = ([MaybeUninit::uninit(); 1], self.seen.len());
        while let [completion] = self.behind.host.poll(&mut self.cq, &mut room).unwrap() {
            assert_eq!(completion.status, Status::SUCCESS);
            self.seen
                .push(self.memory[completion.id as usize..][GRH..completion.len as usize].to_vec());
        }
        self.seen.len() - before
    }

    /// Passes what has come on to the worker.
    pub(crate) fn relay(&mut self) {
        let count = self.take();
        self.seen[self.seen.len() - count..]
            .iter()
            .for_each(|datagram| inject(&self.behind, datagram));
    }

    /// Opens a link to the worker, whose datagrams in that direction all come here.
    pub(crate) fn link(&mut self, net: &mut Net, from: &Worker) -> (End, End) {
        let (to, ticket) = (self.behind.node, Ticket(u64::MAX));
        let mut address = net.address(to);
        address[QP_IN_ADDRESS..][..4].copy_from_slice(&self.number());
        address.truncate(address.len() - 4);
        address.extend(crc32fast::hash(&address).to_le_bytes());
        let remote = Remote::new(net.identity(to), &address);
        let near = net.try_connect(from.node, remote, ticket).unwrap();
        net.until("a connect and a ready", |_| {
            self.relay();
            self.seen.len() >= 2
        });
        (near, net.far_end(to, ticket))
    }

    /// Makes itself the sender of a wireup datagram.
    pub(crate) fn sign(&self, header: &mut [u8]) {
        header[4..20].copy_from_slice(&self.behind.host.port().location.gid.0);
        header[QP_IN_WIREUP..][..4].copy_from_slice(&self.number());
    }
}

pub(crate) fn inject(worker: &Worker, datagram: &[u8]) {
    worker.host.inject_datagram(worker.host.datagram_qps()[0], datagram);
}
