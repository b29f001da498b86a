//! Copies a file to a server, and checks it end to end.
//!
//! ```sh
//! cargo run --example file_transfer                       # a demonstration on loopback
//! cargo run --example file_transfer serve ADDRESS DIR
//! cargo run --example file_transfer send ADDRESS FILE
//! ```
//!
//! The client gives the file's name as it dials, and then sends chunks and a checksum. The server
//! answers once the file is safe under its name. It serves whoever can reach it, one at a time.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, process, thread};

use ucx_facade::{ConnectionRequest, Context, Deadline, Endpoint, Selector, SendRequest, Worker};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const CHUNK: u64 = 1;
const CHECKSUM: u64 = 2;
const STORED: u64 = 3;

const CHUNK_LEN: usize = 1 << 20;
/// How many chunks are on their way at once, so that disks and network all stay busy.
const WINDOW: usize = 4;
const MAX_FILE_LEN: u64 = 16 << 30;
const TIMEOUT: Duration = Duration::from_secs(60);

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => demonstrate(),
        ["serve", address, dir] => {
            let worker = Context::new()?.worker()?;
            let listener = worker.listen(address.parse()?)?;
            println!("listening at {}", listener.address());
            loop {
                serve(&worker, listener.next_blocking(Deadline::NEVER)?, dir.as_ref());
            }
        }
        ["send", address, file] => {
            let name = Path::new(file).file_name().ok_or("that is not a file")?;
            let worker = Context::new()?.worker()?;
            send(&worker, address.parse()?, &name.to_string_lossy(), File::open(file)?)
        }
        _ => Err("usage: file_transfer [serve ADDRESS DIR | send ADDRESS FILE]".into()),
    }
}

fn send(worker: &Worker, server: SocketAddr, name: &str, mut file: impl Read) -> Result<()> {
    let server = worker.dial(server, name.as_bytes(), TIMEOUT)?;
    let mut window: VecDeque<SendRequest<Vec<u8>>> = VecDeque::new();
    let mut checksum = crc32fast::Hasher::new();
    loop {
        let oldest = if window.len() == WINDOW { window.pop_front() } else { None };
        let mut chunk = oldest.map_or(Ok(Vec::new()), |send| send.wait_timeout(TIMEOUT))?;
        chunk.clear();
        if file.by_ref().take(CHUNK_LEN as u64).read_to_end(&mut chunk)? == 0 {
            break;
        }
        checksum.update(&chunk);
        window.push_back(server.send(CHUNK, chunk));
    }
    server.send_blocking(CHECKSUM, &checksum.finalize().to_le_bytes(), TIMEOUT)?;
    worker.recv_from(&server, STORED, Vec::new()).wait_timeout(TIMEOUT)?;
    Ok(())
}

/// Whatever a client does is reported, and costs nothing but its own transfer.
fn serve(worker: &Worker, request: ConnectionRequest, dir: &Path) {
    let from = request.client_address();
    match store(worker, request, dir) {
        Ok(path) => println!("{from}: stored {}", path.display()),
        Err(error) => println!("{from}: {error}"),
    }
}

fn store(worker: &Worker, request: ConnectionRequest, dir: &Path) -> Result<PathBuf> {
    let path = dir.join(plain_name(request.private_data()).ok_or("not a plain file name")?);
    let partial = Removed(dir.join(format!(".partial-{}", process::id())));
    let file = File::create(&partial.0)?;
    let client = request.accept()?;
    // Unlike renaming, linking never replaces a file.
    let stored =
        receive(worker, &client, file).and_then(|()| Ok(fs::hard_link(&partial.0, &path)?));
    match stored {
        Ok(()) => client.send_blocking(STORED, &[], TIMEOUT)?,
        Err(_) => client.force_close().wait()?,
    }
    // What the client sent beyond the end would otherwise be held for ever.
    while worker.try_claim(Selector::ANY).is_some() {}
    stored.map(|()| path)
}

/// The buffers are ours, so a chunk that is too long is an error and not an allocation.
fn receive(worker: &Worker, client: &Endpoint, mut file: File) -> Result<()> {
    let post = |buffer| worker.recv_from(client, Selector::ANY, buffer);
    let mut window: VecDeque<_> =
        (0..WINDOW).map(|_| post(Vec::with_capacity(CHUNK_LEN))).collect();
    let (mut checksum, mut len) = (crc32fast::Hasher::new(), 0);
    loop {
        let (envelope, bytes) = window.pop_front().expect("it is full").wait_timeout(TIMEOUT)?;
        len += bytes.len() as u64;
        match envelope.tag {
            CHUNK if len <= MAX_FILE_LEN => file.write_all(&bytes)?,
            CHUNK => return Err("the file is too long".into()),
            CHECKSUM if bytes == checksum.clone().finalize().to_le_bytes() => {
                return Ok(file.sync_all()?);
            }
            _ => return Err("the file arrived damaged".into()),
        }
        checksum.update(&bytes);
        window.push_back(post(bytes));
    }
}

/// A name that stays in its directory, is not hidden, and is safe to print.
fn plain_name(bytes: &[u8]) -> Option<&str> {
    let is_plain = |c: char| c != '/' && !c.is_control();
    let name = str::from_utf8(bytes).ok()?;
    (!name.is_empty() && !name.starts_with('.') && name.chars().all(is_plain)).then_some(name)
}

/// A file that is removed when this is dropped.
struct Removed(PathBuf);

impl Drop for Removed {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// One transfer that works, and two that the server refuses.
fn demonstrate() -> Result<()> {
    let dir = env::temp_dir().join(format!("file_transfer-{}", process::id()));
    fs::create_dir(&dir)?;
    let contents: Vec<u8> = (0..10_000_000).map(|index| (index % 251) as u8).collect();
    let context = Context::builder().net_devices("lo").build()?;
    let worker = context.worker()?;
    let listener = worker.listen(([127, 0, 0, 1], 0).into())?;
    let (address, names) = (listener.address(), ["data.bin", "data.bin", "../data.bin"]);

    let sent = thread::scope(|scope| -> Result<_> {
        let client = scope.spawn(|| {
            let worker = context.worker()?;
            Ok(names.map(|name| send(&worker, address, name, &contents[..]).is_ok()))
        });
        for _ in names {
            serve(&worker, listener.next_blocking(TIMEOUT)?, &dir);
        }
        client.join().expect("the client does not panic")
    })?;

    assert_eq!(sent, [true, false, false]);
    assert!(fs::read(dir.join("data.bin"))? == contents);
    assert_eq!(fs::read_dir(&dir)?.count(), 1);
    Ok(fs::remove_dir_all(dir)?)
}
