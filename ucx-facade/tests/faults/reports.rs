//! What a process logs, and what its endpoints say of calls that it is denied. The log is one for a
//! process, so each of these tests has one of its own.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io};

use tracing::subscriber::NoSubscriber;
use ucx_facade::sim::{Clock, Helper};
use ucx_facade::{Builder, Context, Endpoint};

use crate::cast::{as_peer, connect, with_peer};
use crate::common::rdma::{Rank, fabric};
use crate::common::{Parent, Peer, TIMEOUT, builder, progress_until, unique};
use crate::seccomp::{deny_cma, deny_userfaultfd};
use crate::traffic::exchange;

/// Runs `test` in a new process.
fn alone(test: impl FnOnce()) {
    match Parent::of_this_process() {
        Some(_) => test(),
        None => Peer::spawn("alone").finish(),
    }
}

struct Log(PathBuf);

impl Log {
    fn of(settings: Builder) -> (Self, Context) {
        let name = |id: &str| env::temp_dir().join(format!("ucx-log-{id}"));
        let context = settings.set("UCX_LOG_FILE", name("%p").display()).build().unwrap();
        (Self(name(&std::process::id().to_string())), context)
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.0).unwrap()
    }

    fn dumps(&self) -> usize {
        self.text().matches("no progress for").count()
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn has_subscriber() -> bool {
    tracing::dispatcher::get_default(|current| !current.is::<NoSubscriber>())
}

#[test]
fn the_log_settings_install_no_subscriber() {
    alone(|| {
        let noted = || builder("shm,cuda").set("UCX_RNDV_SCHEME", "am");
        builder("shm").set("UCX_MEMTYPE_CACHE", "n").build().unwrap().worker().unwrap();
        assert!(!has_subscriber());

        let (log, _) = Log::of(noted().set("UCX_LOG_LEVEL", "info"));
        let (_same, _) = Log::of(noted().set("UCX_LOG_LEVEL", "info"));
        assert!(!has_subscriber());
        for note in ["UCX_RNDV_SCHEME (program) has no effect", "cuda has no effect"] {
            assert_eq!(log.text().matches(note).count(), 1, "{}", log.text());
        }
    });
}

#[test]
fn a_subscriber_that_is_installed_later_takes_over() {
    alone(|| {
        let (log, _) = Log::of(builder("shm").set("UCX_LOG_LEVEL", "info"));
        let theirs = Log(log.0.with_extension("theirs"));
        tracing_subscriber::fmt().with_writer(fs::File::create(&theirs.0).unwrap()).init();
        builder("shm").set("UCX_RNDV_SCHEME", "am").build().unwrap();
        let note = "UCX_RNDV_SCHEME (program) has no effect";
        assert!(theirs.text().contains(note), "{}", theirs.text());
        assert!(!log.text().contains(note), "{}", log.text());
    });
}

#[test]
fn a_scoped_subscriber_leaves_the_log_file_to_other_threads() {
    alone(|| {
        let _scope = tracing::subscriber::set_default(tracing_subscriber::registry());
        let (log, _) = Log::of(builder("shm").set("UCX_LOG_LEVEL", "info"));
        let build = || drop(builder("shm").set("UCX_RNDV_SCHEME", "am").build().unwrap());
        std::thread::spawn(build).join().unwrap();
        assert!(log.text().contains("UCX_RNDV_SCHEME (program) has no effect"), "{}", log.text());
    });
}

#[test]
fn a_programs_own_subscriber_stays() {
    alone(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
        let (log, _) = Log::of(builder("shm"));
        assert!(!log.0.exists());
        assert!(tracing::dispatcher::get_default(|it| it.is::<tracing_subscriber::Registry>()));
    });
}

#[test]
fn a_subscriber_may_call_the_worker_that_logs() {
    thread_local!(static TO_SELF: RefCell<Option<Endpoint>> = const { RefCell::new(None) });
    alone(|| {
        let send = || {
            TO_SELF
                .with_borrow(|to_self| to_self.iter().for_each(|it| it.try_send(7, b"").unwrap()));
            io::sink()
        };
        tracing_subscriber::fmt().with_writer(send).init();
        let context = builder("self,shm").set("UCX_PROTO_INFO", "y").build().unwrap();
        let [worker, peer] = [(); 2].map(|()| context.worker().unwrap());
        TO_SELF.set(Some(connect(&worker, worker.address())));
        let logged = worker.recv(7, Vec::new());
        // The engine logs the explanation of each new endpoint.
        let _endpoint = connect(&worker, peer.address());
        logged.wait_timeout(TIMEOUT).unwrap();
        TO_SELF.take();
    });
}

#[test]
fn short_active_messages_that_nobody_handles_are_logged_once() {
    alone(|| {
        let (log, context) = Log::of(builder("shm"));
        let [sender, receiver] = [(); 2].map(|()| context.worker().unwrap());
        let endpoint = connect(&sender, receiver.address());
        (0..3).for_each(|_| drop(endpoint.send_active(77, b"", "nobody's")));
        endpoint.try_send(1, b"").unwrap();
        let last = receiver.recv(1, Vec::new());
        progress_until(&[&sender, &receiver], || last.is_complete());
        receiver.progress();
        let warning = "WARN an active message was dropped";
        assert_eq!(log.text().matches("id 77").count(), 1, "{}", log.text());
        assert!(log.text().contains(warning), "{}", log.text());
    });
}

#[test]
fn explanations_and_counters_are_logged_when_the_settings_say_so() {
    alone(|| {
        for (level, proto_info, expected) in
            [("error", "y", 1), ("debug", "auto", 1), ("info", "auto", 0), ("debug", "n", 0)]
        {
            let settings = builder("shm").set("UCX_LOG_LEVEL", level);
            let (log, context) = Log::of(settings.set("UCX_PROTO_INFO", proto_info));
            let [sender, receiver] = [(); 2].map(|()| context.worker().unwrap());
            connect(&sender, receiver.address()).try_send(1, b"hello").unwrap();
            let elsewhere = receiver.address().without(&["shm"]);
            sender.connect(&elsewhere).unwrap_err();
            drop(sender);

            let (text, peer) = (log.text(), receiver.id());
            for report in [
                format!("endpoint to worker {peer} over shm\n  0 to "),
                format!("{peer} has no transport\n  not shm: the peer does not offer it"),
                format!("end of the link to worker {peer}: sent 1 (5 bytes), arrived 0"),
            ] {
                assert_eq!(text.matches(&report).count(), expected, "{level} {proto_info}: {text}");
            }
        }
    });
}

#[test]
fn any_traffic_puts_the_dump_off_and_each_silence_gets_one() {
    alone(|| {
        let (clock, second) = (Clock::manual(), Duration::from_secs(1));
        let helper = Arc::new(Helper::manual(clock.clone()));
        let settings = builder("shm").simulated(clock.clone(), helper, unique());
        let (log, context) = Log::of(settings.linger(Duration::ZERO).set("UCX_DUMP_AFTER", "8s"));
        let [sender, receiver] = [(); 2].map(|()| context.worker().unwrap());
        let endpoint = sender.connect(receiver.address()).unwrap();
        let (workers, connected) = ([&sender, &receiver], endpoint.connected());
        progress_until(&workers, || connected.is_complete());
        let _awaited = receiver.recv(0xbad, Vec::new());
        let pass = |seconds: usize, each: &dyn Fn()| {
            for _ in 0..seconds {
                each();
                clock.advance(second);
                (0..4).for_each(|_| workers.iter().for_each(|worker| _ = worker.progress()));
            }
        };
        for silences in 0..2 {
            pass(12, &|| endpoint.try_send(1, b"").unwrap());
            pass(12, &|| drop(endpoint.stream_send("bytes")));
            pass(7, &|| ());
            assert_eq!(log.dumps(), 2 * silences);
            pass(3, &|| ());
            assert_eq!(log.dumps(), 2 * silences + 2, "one for each worker");
            pass(30, &|| ());
        }
        assert!(log.text().contains("posted receives:\n    tag 0xbad"), "{}", log.text());
    });
}

#[test]
fn an_endpoint_says_when_process_vm_readv_is_denied() {
    if let Some((_parent, worker, endpoint)) = as_peer(builder("shm")) {
        deny_cma();
        let explanation = endpoint.explain().to_string();
        let denial = "fallback: process_vm_readv is denied: Operation not permitted";
        assert!(explanation.contains(denial), "{explanation}");
        assert!(explanation.contains("come only through the ring"), "{explanation}");
        let context = builder("shm").build().unwrap();
        assert!(context.transports()[0].fallback().unwrap().contains("seccomp"));
        return exchange(&worker, &endpoint);
    }
    // A parent may read its child's memory under Yama's usual rule too.
    let (peer, worker, endpoint) = with_peer(builder("shm"), "denied");
    assert!(!endpoint.explain().to_string().contains("fallback"));
    exchange(&worker, &endpoint);
    peer.finish();
}

#[test]
fn an_endpoint_says_when_userfaultfd_is_denied() {
    alone(|| {
        deny_userfaultfd();
        let fabric = fabric();
        let [ours, theirs] = [(); 2].map(|()| Rank::new("rc", fabric.add_host(), |it| it));
        let explanation = ours.connect(&theirs).explain().to_string();
        let fallback = explanation.lines().find(|line| line.contains("fallback")).unwrap();
        assert!(fallback.contains("cannot open a userfaultfd: Operation not permitted"));
        assert!(fallback.ends_with("each long message is registered anew"), "{fallback}");
    });
}
