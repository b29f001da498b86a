//! Hosts, and the cables and firewalls between them.

use std::process::{self, Command};
use std::sync::atomic::{AtomicU32, Ordering};

/// A network namespace that has only loopback at first. Dropping this removes it.
pub(crate) struct Host {
    name: String,
}

impl Host {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let name = format!("ucx-test-{}-{}", process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        output_of(Command::new("ip").args(["netns", "add", &name]));
        let host = Self { name };
        host.ip("link set lo up");
        host
    }

    /// Two hosts with these addresses on the `eth0` that joins them.
    pub(crate) fn pair(a: &str, b: &str) -> (Self, Self) {
        let hosts = (Self::new(), Self::new());
        cable("eth0", (&hosts.0, a), (&hosts.1, b));
        hosts
    }

    /// A command that runs on this host. The program is its next argument.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new("ip");
        // Processes that differ only in their network are pods, and would use shared memory.
        command.args(["netns", "exec", &self.name, "unshare", "--ipc"]);
        command
    }

    #[track_caller]
    pub(crate) fn ip(&self, arguments: &str) -> String {
        output_of(Command::new("ip").args(["-n", &self.name]).args(arguments.split(' ')))
    }

    #[track_caller]
    pub(crate) fn nft(&self, script: &str) -> String {
        output_of(self.command().args(["nft", script]))
    }

    /// Sets one of this host's own network settings, such as `ipv4/ip_forward`.
    pub(crate) fn set(&self, setting: &str, value: u32) {
        output_of(self.command().args([
            "sh",
            "-c",
            &format!("echo {value} > /proc/sys/net/{setting}"),
        ]));
    }

    /// Applies rules to the packets that arrive. A packet dropped on its way out would be no silent
    /// loss, since the sender's kernel knows.
    pub(crate) fn filter(&self, rules: &str) {
        self.nft(&format!(
            "table inet wall {{ chain input {{ type filter hook input priority 0; {rules}; }}; }}"
        ));
    }

    /// Whether a rule with a `counter` has matched any packet.
    pub(crate) fn has_counted(&self) -> bool {
        let rules = self.nft("list ruleset");
        rules.contains("counter packets") && !rules.contains("counter packets 0 ")
    }

    /// How many bytes an interface has sent.
    pub(crate) fn sent_on(&self, device: &str) -> u64 {
        output_of(
            self.command().args(["cat", &format!("/sys/class/net/{device}/statistics/tx_bytes")]),
        )
        .trim()
        .parse()
        .unwrap()
    }

    /// Limits what an interface sends.
    pub(crate) fn shape(&self, device: &str, megabits: u32) {
        let rule = format!(
            "tc qdisc add dev {device} root tbf rate {megabits}mbit burst 128k latency 50ms"
        );
        output_of(self.command().args(rule.split(' ')));
    }

    /// The index of an interface, which is the scope of its link-local addresses.
    pub(crate) fn scope_of(&self, device: &str) -> u32 {
        self.ip(&format!("link show {device}")).split(':').next().unwrap().parse().unwrap()
    }

    /// Gives a device this address and no other, usable at once.
    fn bring_up(&self, device: &str, address: &str) {
        self.ip(&format!("link set {device} addrgenmode none"));
        let at_once = if address.contains(':') { " nodad" } else { "" };
        self.ip(&format!("address add {address} dev {device}{at_once}"));
        self.ip(&format!("link set {device} up"));
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = Command::new("ip").args(["netns", "delete", &self.name]).status();
    }
}

/// Joins two hosts by a device of this name on each, with an address such as `10.0.0.1/24`.
pub(crate) fn cable(device: &str, a: (&Host, &str), b: (&Host, &str)) {
    a.0.ip(&format!("link add {device} type veth peer name {device} netns {}", b.0.name));
    a.0.bring_up(device, a.1);
    b.0.bring_up(device, b.1);
    // The kernel reports a device as running up to a second after it is set up.
    let is_up = |host: &Host| host.ip(&format!("link show {device}")).contains("state UP");
    crate::common::progress_until(&[], || is_up(a.0) && is_up(b.0));
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().expect("iproute2 is installed");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
