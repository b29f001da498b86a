//! Denying a system call, as containers do.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter,
    sock_fprog,
};

const fn step(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: code as u16, jt, jf, k }
}

const LOAD_CALL: sock_filter = step(BPF_LD | BPF_W | BPF_ABS, 0, 0, 0);
/// Its low half, on a little-endian machine.
const LOAD_SECOND_ARGUMENT: sock_filter = step(BPF_LD | BPF_W | BPF_ABS, 24, 0, 0);
const DENY: sock_filter = step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0, 0);
const ALLOW: sock_filter = step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0);

/// Skips so many steps if what was loaded is `value`, and so many if not.
const fn compare(value: i64, if_equal: u8, if_not: u8) -> sock_filter {
    step(BPF_JMP | BPF_JEQ | BPF_K, value as u32, if_equal, if_not)
}

/// Makes `process_vm_readv` fail in every thread of this process, so that it cannot read a sender.
pub(crate) fn deny_cma() {
    install(&mut [LOAD_CALL, compare(libc::SYS_process_vm_readv, 0, 1), DENY, ALLOW]);
    let none = std::ptr::null();
    // SAFETY: the read has no ranges.
    assert_eq!(unsafe { libc::process_vm_readv(libc::getpid(), none, 0, none, 0, 0) }, -1);
}

/// Makes `userfaultfd` fail in every thread of this process, and every request to one that is open.
pub(crate) fn deny_userfaultfd() {
    install(&mut [
        LOAD_CALL,
        compare(libc::SYS_userfaultfd, 4, 0),
        compare(libc::SYS_ioctl, 0, 4),
        LOAD_SECOND_ARGUMENT,
        step(BPF_ALU | BPF_AND | BPF_K, 0xff00, 0, 0),
        compare(0xaa00, 0, 1),
        DENY,
        ALLOW,
    ]);
}

/// Makes `SIOCOUTQ` fail in every thread of this process, as it does under gVisor.
pub(crate) fn deny_siocoutq() {
    install(&mut [
        LOAD_CALL,
        compare(libc::SYS_ioctl, 0, 3),
        LOAD_SECOND_ARGUMENT,
        compare(libc::TIOCOUTQ as i64, 0, 1),
        DENY,
        ALLOW,
    ]);
}

fn install(steps: &mut [sock_filter]) {
    let program = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (mode, all_threads) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: the program and its steps outlive the call that copies them.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize), 0);
        assert_eq!(libc::syscall(libc::SYS_seccomp, mode, all_threads, &raw const program), 0);
    }
}
