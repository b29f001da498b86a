//! One QEMU process, and the line to the agent (`agent.sh`) within it.
//!
//! The line is a virtio port on QEMU's standard input and output. The kernel's console goes to a
//! file, so that it never mixes with a script's output.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::Sender;
use std::thread;

use anyhow::{Context, Result};

use super::image::Image;

/// A panic ends QEMU. The rest spare an emulated CPU work that does nothing for a test.
const KERNEL_OPTIONS: &str = "console=ttyS0 loglevel=5 panic=-1 mitigations=off init_on_alloc=0 \
                              cryptomgr.notests no_timer_check tsc=reliable";
/// Enough lines for a kernel panic with its backtrace.
const CONSOLE_TAIL: usize = 60;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Event {
    /// A line of the script's standard output or standard error.
    Line(String),
    /// The script has ended, with this status.
    Exit(u8),
    /// QEMU has ended.
    Gone,
}

pub(super) struct Guest {
    qemu: Child,
    console: PathBuf,
}

impl Guest {
    /// Starts guest number `host` of `hosts`, which count from 1. `folder` holds `common`.
    ///
    /// The guest dies with the calling thread, even if that is killed.
    pub(super) fn start(
        image: &Image,
        folder: &Path,
        (host, hosts): (usize, usize),
        events: Sender<(usize, Event)>,
    ) -> Result<Self> {
        let console = folder.join(format!("console{host}"));
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL", "qemu-system-x86_64"]);
        // Relative paths need no escaping, and fit in a socket's address.
        command.current_dir(folder).args(hardware(host, hosts).split_whitespace());
        command.arg("-kernel").arg(&image.kernel).arg("-initrd").arg(&image.initrd);
        command.args(["-append", KERNEL_OPTIONS]).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(File::options().create(true).append(true).open(&console)?);
        let mut guest = Self { qemu: command.spawn().context("cannot start QEMU")?, console };
        let output = guest.qemu.stdout.take().context("QEMU has no output")?;
        // A send fails only when nobody wants the events any more.
        thread::spawn(move || read_events(output, |event| drop(events.send((host, event)))));
        Ok(guest)
    }

    /// Has the agent run a Bash script, once it has booted.
    pub(super) fn send(&mut self, script: &str) {
        if let Some(input) = &mut self.qemu.stdin {
            // If QEMU has ended, `Event::Gone` says so.
            let _ = write!(input, "{script}\0");
        }
    }

    /// The last words of the kernel and of QEMU.
    pub(super) fn console_tail(&self) -> String {
        let bytes = fs::read(&self.console).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<&str> = text.lines().collect();
        lines[lines.len().saturating_sub(CONSOLE_TAIL)..].join("\n")
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        // A guest has no disk, so there is nothing to shut down. These fail only if it has gone.
        let _ = self.qemu.kill();
        let _ = self.qemu.wait();
    }
}

/// QEMU's arguments for the machine and its devices.
fn hardware(host: usize, hosts: usize) -> String {
    // QEMU takes the first accelerator that works.
    let kvm = if kvm_is_usable() { "-accel kvm" } else { "" };
    // Two CPUs in all, one for each side of a test.
    let cpus = 2 / hosts;
    // With ERMS, memcpy is `rep movsb`, which TCG runs a byte at a time.
    let mut args = format!(
        "-nodefaults -no-user-config -display none -no-reboot {kvm} -accel tcg,thread=multi
         -cpu max,erms=off,fsrm=off,la57=off -smp {cpus} -m 2G
         -chardev file,id=console,path=console{host},append=on -serial chardev:console
         -chardev stdio,id=agent,signal=off
         -device virtio-serial-pci,max_ports=2 -device virtserialport,chardev=agent,nr=1
         -virtfs local,mount_tag=root,path=/,security_model=none,readonly=on,multidevs=remap
         -virtfs local,mount_tag=common,path=common,security_model=none"
    );
    if hosts == 2 {
        let peer = 3 - host;
        args += &format!(
            " -netdev dgram,id=link,local.type=unix,local.path=link{host},\
              remote.type=unix,remote.path=link{peer}
              -device virtio-net-pci,netdev=link,romfile=,mac=52:54:00:00:00:0{host}"
        );
    }
    args
}

/// Some virtual machines have a `/dev/kvm` with no help from the CPU behind it. QEMU accepts that,
/// but an ordinary kernel stops in it with an emulation failure.
fn kvm_is_usable() -> bool {
    let cpu = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    cpu.split_whitespace().any(|flag| matches!(flag, "vmx" | "svm"))
        && File::options().read(true).write(true).open("/dev/kvm").is_ok()
}

fn read_events(output: impl Read, mut report: impl FnMut(Event)) {
    for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        let end = line.rsplit_once("\x1eexit ");
        match end.and_then(|(rest, status)| Some((rest, status.parse().ok()?))) {
            Some((rest, status)) => {
                if !rest.is_empty() {
                    report(Event::Line(rest.to_owned()));
                }
                report(Event::Exit(status));
            }
            None => report(Event::Line(line.into_owned())),
        }
    }
    report(Event::Gone);
}

#[cfg(test)]
mod tests;
