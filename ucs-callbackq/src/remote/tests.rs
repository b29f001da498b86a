use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use super::*;
use crate::CallbackQueue;

#[test]
fn posts_from_each_thread_arrive_in_order_and_wake_the_owner() {
    const POSTS: usize = 500;
    let mut queue = CallbackQueue::<[usize; 2]>::new();
    let remotes = [queue.remote(), queue.remote()];
    let (wake, woken) = channel();
    queue.set_wake(move || _ = wake.send(()));
    let posters = [0, 1].map(|poster| {
        let remote = remotes[poster].clone();
        thread::spawn(move || {
            for number in 0..POSTS {
                let arrive = move |seen: &mut [usize; 2], _: &mut Control<_>| {
                    assert_eq!(seen[poster], number);
                    seen[poster] += 1;
                    1
                };
                remote.once(arrive).unwrap();
            }
        })
    });
    let mut seen = [0; 2];
    while seen != [POSTS; 2] {
        if queue.pending_once() == 0 {
            woken.recv_timeout(Duration::from_secs(60)).unwrap();
        }
        queue.dispatch(&mut seen);
    }
    posters.into_iter().for_each(|poster| poster.join().unwrap());
}

#[test]
fn a_post_made_during_a_dispatch_waits_for_the_next() {
    let mut queue = CallbackQueue::<()>::new();
    let remote = queue.remote();
    queue.once(move |_, _| {
        remote.once(|_, _| 2).unwrap();
        1
    });
    assert_eq!(queue.dispatch(&mut ()), 1);
    assert_eq!(queue.len(), 1);
    assert_eq!(queue.dispatch(&mut ()), 2);
    assert!(queue.is_empty());
}

#[test]
fn closures_that_miss_the_queue_are_dropped_and_may_post_as_they_go() {
    struct PostsOnDrop(Remote<()>);
    impl Drop for PostsOnDrop {
        fn drop(&mut self) {
            assert_eq!(self.0.once(|_, _| 0), Err(Closed));
        }
    }
    let queue = CallbackQueue::<()>::new();
    let remote = queue.remote();
    let post = || {
        let captured = PostsOnDrop(remote.clone());
        remote.once(move |_, _| {
            drop(captured);
            unreachable!()
        })
    };
    assert_eq!(post(), Ok(()));
    drop(queue);
    assert_eq!(post(), Err(Closed));
    assert_eq!(Arc::strong_count(&remote.inbox), 1);
}
