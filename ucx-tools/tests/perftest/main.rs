//! `ucx-perftest` and `ucx-info` as people run them, on loopback.

mod faults;
mod info;
mod runs;

use std::io::{BufRead, BufReader, Read, read_to_string};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

/// Ends a test that would otherwise hang.
const TIMEOUT: Duration = Duration::from_secs(60);

struct Tool(Child);

impl Tool {
    fn start(transport: &str, args: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ucx-perftest"));
        command
            .args(args.split_whitespace())
            .env("UCX_NET_DEVICES", "lo")
            .env("UCX_TLS", transport);
        Self(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// A server, and the port on which it listens.
    fn server(transport: &str) -> (Self, u16) {
        let mut server = Self::start(transport, "-p 0");
        let port = server.line_with("127.0.0.1:").rsplit(':').next().unwrap().parse().unwrap();
        (server, port)
    }

    /// Reads standard output up to the end of the first line that contains `part`, and no further.
    fn line_with(&mut self, part: &str) -> String {
        let lines = BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap()).lines();
        let line = lines.map(Result::unwrap).find(|line| line.contains(part));
        line.unwrap_or_else(|| panic!("no line has {part:?}: {}", text(self.0.stderr.take())))
    }

    /// The exit code, standard output and standard error.
    fn end(mut self) -> (Option<i32>, String, String) {
        eventually("the tool ends", || self.0.try_wait().unwrap().is_some());
        (self.0.wait().unwrap().code(), text(self.0.stdout.take()), text(self.0.stderr.take()))
    }

    #[track_caller]
    fn succeeds(self) -> String {
        let (code, output, errors) = self.end();
        assert_eq!(code, Some(0), "{errors}");
        output
    }

    /// It must exit by itself, without a panic, and name `cause`.
    #[track_caller]
    fn fails_with(self, cause: &str) {
        let (code, _, errors) = self.end();
        assert!(matches!(code, Some(1 | 2)), "exit code {code:?}: {errors}");
        assert!(errors.contains(cause), "{cause:?} is not in: {errors}");
    }
}

impl Drop for Tool {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn text(pipe: Option<impl Read>) -> String {
    read_to_string(pipe.unwrap()).unwrap()
}

fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TIMEOUT, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}
