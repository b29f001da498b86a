//! The receiving side of a rendezvous, with this program playing the sender and the wire.

use ucp_core::{Core, Envelope, Id, Lanes, Limits, Offer, Requests, TransportId, Work};
use ucp_rndv::Transfers;
use uct_api::{Error, Payload, RndvGet, WorkerId};

fn main() -> Result<(), Error> {
    let mut core = Core { requests: Requests::default(), lanes: Lanes::new(Limits::default()) };
    let mut transfers = Transfers::default();
    let peer = WorkerId::new(1).expect("it is not zero");
    let link = core.lanes.open(TransportId(0), peer).id();

    let message = b"a message that waited for its receive";
    let mut buffer = [0; 64];
    // SAFETY: the buffer is left alone until the operation is over, and there is only this pool.
    let (handle, op) =
        unsafe { core.requests.start(Work::Receive, (&mut buffer[..]).into(), None) };
    let offer = Offer { id: Id::from_wire(5), len: message.len(), loan: None };
    transfers.accept(
        &mut core,
        link,
        RndvGet::Never,
        offer,
        Envelope::new(42, offer.len, peer),
        op,
    );

    let clear = core.lanes.get(link).and_then(|lane| lane.replies().pop_front());
    let clear = clear.expect("the receiver answers an offer");
    let mut words = Payload::from(clear.payload());
    let (receive, wanted) = words.take_word().zip(words.take_word()).expect("it has two words");
    println!("receive {receive} wants {wanted} bytes of send {}", clear.header.word);

    for piece in message.chunks(16) {
        transfers.on_data(&mut core, link, receive, piece.into())?;
        println!("after {} more bytes, complete: {}", piece.len(), handle.is_complete());
    }
    println!("{}", String::from_utf8_lossy(&buffer[..handle.envelope().len]));
    Ok(())
}
