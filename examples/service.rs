//! A service whose threads share one blocklist, and take up each new file without pausing.
//!
//! Usage: `cargo run --release --example service`. The main thread plays the job that publishes.

use std::error::Error;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock};
use std::thread;

use bloomline::{AtomicBloomFilter, BloomFilter};

const HANDLERS: u32 = 4;
const CLIENTS: u32 = 100_000;

struct Service {
    path: PathBuf,
    /// A request holds the lock only to clone the `Arc`, and the last one frees an old filter.
    blocked: RwLock<Arc<BloomFilter>>,
    /// Every handler writes it, through `&self`.
    seen: AtomicBloomFilter,
}

#[derive(PartialEq)]
enum Reply {
    Refused,
    Welcome,
    WelcomeBack,
}

impl Service {
    fn start(path: &Path) -> bloomline::Result<Self> {
        let blocked = RwLock::new(Arc::new(BloomFilter::load(path)?));
        Ok(Self { path: path.into(), blocked, seen: AtomicBloomFilter::new(1_000_000, 1e-9)? })
    }

    /// Loads and verifies before it takes the lock. If the file is damaged, the old filter stays.
    fn reload(&self) -> bloomline::Result<()> {
        let fresh = Arc::new(BloomFilter::load(&self.path)?);
        let _freed_outside_the_lock = std::mem::replace(&mut *self.blocked.write().unwrap(), fresh);
        Ok(())
    }

    fn handle(&self, client: Ipv4Addr) -> Reply {
        let blocked = Arc::clone(&self.blocked.read().unwrap());
        if blocked.contains(client) {
            Reply::Refused
        } else if self.seen.insert_new(client) {
            Reply::Welcome
        } else {
            Reply::WelcomeBack
        }
    }
}

fn client(number: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(10 << 24 | number)
}

/// Saving replaces the file by rename, so a reader never sees half of one.
fn publish(path: &Path, blocked_clients: u32) -> bloomline::Result<()> {
    (0..blocked_clients).map(client).collect::<BloomFilter>().save(path)
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("blocked.bloom");
    publish(&path, 1_000)?;
    let service = Service::start(&path)?;

    // Every handler meets every client, while the list changes under them.
    let welcome =
        || (0..CLIENTS).filter(|&it| service.handle(client(it)) == Reply::Welcome).count();
    let welcomed = thread::scope(|scope| {
        let handlers: Vec<_> = (0..HANDLERS).map(|_| scope.spawn(welcome)).collect();
        publish(&path, 2_000).and_then(|()| service.reload())?;
        bloomline::Result::<usize>::Ok(handlers.into_iter().map(|it| it.join().unwrap()).sum())
    })?;
    assert!(service.handle(client(1_500)) == Reply::Refused);

    service.seen.check_capacity()?;
    service.seen.save(folder.path().join("seen.bloom"))?;
    println!("{HANDLERS} handlers met {CLIENTS} clients each, and welcomed {welcomed} as new");
    Ok(())
}
