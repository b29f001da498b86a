//! The real [`Sleepers`] in a model of a worker with one transport. Loom fails a model in which a thread
//! sleeps for ever.

use std::task::Wake;

use loom::sync::{Arc, Condvar, Mutex};
use loom::thread;

use super::*;

/// What the kernel knows. As in `poll`, a sleeper goes on only if its descriptor is readable when it runs.
#[derive(Default)]
struct Descriptors {
    message: bool,
    armed: bool,
    transport: bool,
    doorbell: bool,
    driver: bool,
}

#[derive(Default)]
struct Kernel(Mutex<Descriptors>, Condvar);

impl Kernel {
    fn change<T>(&self, change: impl FnOnce(&mut Descriptors) -> T) -> T {
        let result = change(&mut self.0.lock().unwrap());
        self.1.notify_all();
        result
    }

    fn poll(&self, is_readable: impl Fn(&Descriptors) -> bool) {
        let mut descriptors = self.0.lock().unwrap();
        while !is_readable(&descriptors) {
            descriptors = self.1.wait(descriptors).unwrap();
        }
    }
}

impl Doorbell for Kernel {
    fn ring(&self) {
        self.change(|it| it.doorbell = true);
    }

    fn clear(&self) {
        self.change(|it| it.doorbell = false);
    }
}

#[derive(Default)]
struct Engine {
    sleepers: Sleepers,
    received: bool,
}

#[derive(Default)]
struct Worker {
    engine: Mutex<Engine>,
    kernel: Kernel,
}

struct DriverWaker(Arc<Worker>);

impl Wake for DriverWaker {
    fn wake(self: std::sync::Arc<Self>) {
        self.0.kernel.change(|it| it.driver = true);
    }
}

impl Worker {
    fn arm_transport(&self) -> bool {
        self.kernel.change(|it| {
            it.armed = !it.message;
            it.armed
        })
    }

    /// Any call disarms the transport, and one that polls takes its event.
    fn call(&self, engine: &mut Engine, thread: Thread, cause: Cause) -> bool {
        let has_news = self.kernel.change(|it| {
            it.armed = false;
            it.transport &= cause == Cause::Other;
            cause == Cause::Poll && std::mem::take(&mut it.message)
        });
        if has_news {
            engine.received = true;
            engine.sleepers.note_taker(thread);
        }
        if engine.sleepers.any_asleep()
            && !(engine.sleepers.may_sleep_on(cause, has_news) && self.arm_transport())
        {
            engine.sleepers.ring(&self.kernel);
        }
        has_news
    }

    /// Looks for the message outside the engine, as a program does, and sleeps until it is there.
    fn sleep_for_message(&self, thread: Thread, way: Way, now: Instant) {
        while !self.engine.lock().unwrap().received {
            let mut engine = self.engine.lock().unwrap();
            engine.sleepers.remove((thread, way), &self.kernel);
            let sleeps = !self.call(&mut engine, thread, Cause::Poll)
                && !(way == Way::Request && engine.received)
                && self.arm_transport()
                && engine.sleepers.admit((thread, way), now, &self.kernel).is_ok();
            drop(engine);
            if sleeps {
                self.kernel.poll(|it| it.transport || it.doorbell);
            } else {
                thread::yield_now();
            }
        }
        self.engine.lock().unwrap().sleepers.remove((thread, way), &self.kernel);
    }

    fn drive_for_message(&self, thread: Thread, waker: &Waker) {
        loop {
            let mut engine = self.engine.lock().unwrap();
            engine.sleepers.remove_driver(waker);
            self.kernel.change(|it| it.driver = false);
            self.call(&mut engine, thread, Cause::Poll);
            if engine.received {
                return;
            }
            if self.arm_transport() {
                engine.sleepers.admit_driver(waker);
                drop(engine);
                self.kernel.poll(|it| it.transport || it.driver);
            }
        }
    }

    fn deliver_message(&self) {
        self.kernel.change(|it| {
            it.message = true;
            it.transport |= std::mem::take(&mut it.armed);
        });
    }
}

/// Runs `sleeper` and `other` on threads of their own, while a message arrives.
fn check(
    sleeper: impl Fn(&Arc<Worker>, Instant) + Copy + Send + Sync + 'static,
    other: impl Fn(&Arc<Worker>, Instant) + Copy + Send + Sync + 'static,
) {
    let (mut model, now) = (loom::model::Builder::new(), Instant::now());
    model.preemption_bound.get_or_insert(2);
    model.check(move || {
        let worker = Arc::new(Worker::default());
        let (first, second) = (worker.clone(), worker.clone());
        let threads = [
            thread::spawn(move || sleeper(&first, now)),
            thread::spawn(move || other(&second, now)),
        ];
        worker.deliver_message();
        for thread in threads {
            thread.join().unwrap();
        }
        let mut engine = worker.engine.lock().unwrap();
        assert!(engine.received);
        engine.sleepers.drivers.clear();
    });
}

const WAYS: [Way; 3] = [Way::Descriptor, Way::Wait, Way::Request];

fn drive(worker: &Arc<Worker>, _: Instant) {
    let waker = Waker::from(std::sync::Arc::new(DriverWaker(worker.clone())));
    worker.drive_for_message(Thread(1), &waker);
}

#[test]
fn loom_a_call_of_another_thread_loses_no_wakeup() {
    for cause in [Cause::Poll, Cause::Other] {
        let other = move |worker: &Arc<Worker>, _| {
            worker.call(&mut worker.engine.lock().unwrap(), Thread(2), cause);
        };
        for way in WAYS {
            check(move |worker, now| worker.sleep_for_message(Thread(1), way, now), other);
        }
        check(drive, other);
    }
}

#[test]
fn loom_both_of_two_sleepers_are_woken() {
    for (index, second) in WAYS.into_iter().enumerate() {
        let other =
            move |worker: &Arc<Worker>, now| worker.sleep_for_message(Thread(2), second, now);
        for &first in &WAYS[..=index] {
            check(move |worker, now| worker.sleep_for_message(Thread(1), first, now), other);
        }
        check(drive, other);
    }
}

/// The second thread takes the message and goes to sleep for something else.
#[test]
fn loom_the_doorbell_stays_set_until_the_sleeper_is_back() {
    let other = |worker: &Arc<Worker>, now| {
        let mut engine = worker.engine.lock().unwrap();
        worker.call(&mut engine, Thread(2), Cause::Poll);
        if worker.arm_transport() {
            let _ = engine.sleepers.admit((Thread(2), Way::Request), now, &worker.kernel);
        }
        engine.sleepers.remove((Thread(2), Way::Request), &worker.kernel);
    };
    for way in WAYS {
        check(move |worker, now| worker.sleep_for_message(Thread(1), way, now), other);
    }
}
