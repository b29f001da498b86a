use ucx_facade::{Endpoint, Message, SendRequest, Worker};

// The compiler's words for a missing `Send` quote private types and the standard library. So each
// line instead compiles only for a type that is `Send`, and its error names just that type.
struct Check<T>(T);

trait Stays {
    const MAY_MOVE: Local = Local;
}

struct Local;

impl<T> Stays for Check<T> {}

impl<T: Send> Check<T> {
    const MAY_MOVE: () = ();
}

fn main() {
    let _: () = Check::<ucx_facade::SharedWorker>::MAY_MOVE;

    let _: () = Check::<Worker>::MAY_MOVE;
    let _: () = Check::<&Worker>::MAY_MOVE;
    let _: () = Check::<Endpoint>::MAY_MOVE;
    let _: () = Check::<SendRequest<Vec<u8>>>::MAY_MOVE;
    let _: () = Check::<Message>::MAY_MOVE;
}
