//! A seccomp filter takes `membarrier(2)` away after start-up. A denial is remembered by the whole
//! process, so this test has one to itself.

#![cfg(not(ucx_loom))]

use std::time::{Duration, Instant};

use ucs_async::{Resumed, barrier, handoff};

/// Makes `membarrier` fail with `EPERM` on this thread. Returns false if filters are unavailable.
fn deny_membarrier() -> bool {
    let step = |code: u32, jt, jf, k| libc::sock_filter { code: code as u16, jt, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 0, 1, libc::SYS_membarrier as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    rustix::thread::set_no_new_privs(true).is_ok()
        // SAFETY: `program` points to `len` live instructions, which the kernel copies.
        && unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) } == 0
}

#[test]
fn a_handoff_survives_losing_the_barrier() {
    // Asking too early is not a denial.
    assert!(!barrier::is_ready() && !barrier::heavy());
    barrier::prepare();
    let deadline = Instant::now() + Duration::from_secs(10);
    while !barrier::is_ready() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
    if !barrier::is_ready() {
        let available =
            rustix::thread::membarrier(rustix::thread::MembarrierCommand::GlobalExpedited);
        assert!(available.is_err(), "membarrier works, yet the process did not register");
        return eprintln!("skipped: membarrier is unavailable");
    }
    assert!(barrier::heavy() && barrier::heavy_global());
    let early = [handoff(0), handoff(0)];
    for (owner, _) in &early {
        drop(owner.enter(|_, _| unreachable!()));
    }
    if !deny_membarrier() {
        return eprintln!("skipped: seccomp filters are unavailable");
    }

    for (_, visitor) in &early {
        assert!(visitor.visit().is_none(), "the nudge");
        assert!(visitor.visit().is_none(), "the denial");
        assert!(visitor.visit().is_some());
    }
    barrier::prepare();
    assert!(!barrier::is_ready() && !barrier::heavy() && !barrier::heavy_global());

    for (owner, visitor) in early.into_iter().chain([handoff(0)]) {
        drop(owner.enter(|_, why| assert_eq!(why, Resumed::AfterVisit)));
        let guard = owner.enter(|_, _| unreachable!());
        assert!(visitor.visit().is_none() && visitor.visit().is_none());
        drop(guard);
        *visitor.visit().unwrap() += 1;
        assert_eq!(*owner.enter(|_, why| assert_eq!(why, Resumed::AfterVisit)), 1);
    }
}
