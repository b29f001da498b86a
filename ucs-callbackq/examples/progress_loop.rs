//! A loop that polls only while there is work, and sleeps until another thread posts some.

use std::thread;

use ucs_callbackq::{CallbackQueue, Control};

#[derive(Default)]
struct Worker {
    finished: usize,
}

/// Starts a transfer: a callback that sends a fragment per dispatch, and then removes itself.
fn start(name: &'static str, mut fragments: u32, control: &mut Control<Worker>) -> usize {
    control.add(move |worker, control| {
        fragments -= 1;
        println!("{name}: sent a fragment, {fragments} to go");
        if fragments == 0 {
            control.remove(control.current());
            worker.finished += 1;
        }
        1
    });
    1
}

fn main() {
    let transfers = [("large", 3), ("small", 1)];
    let mut queue = CallbackQueue::new();
    let owner = thread::current();
    queue.set_wake(move || owner.unpark());

    let remote = queue.remote();
    thread::spawn(move || {
        for (name, fragments) in transfers {
            let posted = remote.once(move |_, control| start(name, fragments, control));
            posted.expect("the loop runs until every transfer ends");
        }
    });

    let mut worker = Worker::default();
    while worker.finished < transfers.len() {
        if queue.is_empty() {
            thread::park();
        }
        queue.dispatch(&mut worker);
    }
}
