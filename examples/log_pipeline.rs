//! Several producers, one deduper and one sink, joined by bounded channels.
//!
//! Usage: `cargo run --release --example log_pipeline [FOLDER]`. Run it twice on one folder, and
//! the second run delivers nothing: the state remembers the first.

use std::error::Error;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use bloomline::{Deduper, keys_from_fn};
use crossbeam::channel::{Sender, bounded};

const PRODUCERS: u64 = 4;
const BATCHES_EACH: u64 = 100;
const BATCH_EVENTS: u64 = 1_000;
const COMMIT_EVERY_BATCHES: u64 = 64;

struct Event {
    host: &'static str,
    request: u64,
}

/// Each producer repeats half of its neighbour's events, as shippers that retry do.
fn produce(producer: u64, batches: &Sender<Vec<Event>>) {
    let first = producer * BATCHES_EACH / 2;
    for batch in first..first + BATCHES_EACH {
        let requests = batch * BATCH_EVENTS..(batch + 1) * BATCH_EVENTS;
        let events = requests
            .map(|request| Event { host: ["web-1", "web-2"][request as usize % 2], request });
        // This blocks while the channel is full, which slows producers to the sink's pace.
        if batches.send(events.collect()).is_err() {
            return;
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let folder = std::env::args_os().nth(1).map_or_else(|| scratch.path().into(), PathBuf::from);
    let options = Deduper::options().window(Duration::from_secs(3600)).key_rule("host, request");
    let mut deduper = options.open(folder.join("events.state"))?;
    let mut sink =
        BufWriter::new(File::options().create(true).append(true).open(folder.join("events.log"))?);

    // The sink first and the state second: a crash between the two repeats events and loses none.
    let commit =
        |sink: &mut BufWriter<File>, deduper: &mut Deduper| -> Result<(), Box<dyn Error>> {
            sink.flush()?;
            sink.get_ref().sync_data()?;
            Ok(deduper.commit()?)
        };

    std::thread::scope(|scope| {
        let (sender, batches) = bounded(2 * PRODUCERS as usize);
        for producer in 0..PRODUCERS {
            let sender = sender.clone();
            scope.spawn(move || produce(producer, &sender));
        }
        drop(sender);

        for (number, events) in (1..).zip(batches) {
            let keys = keys_from_fn(events.len(), |index| {
                Some((events[index].host, events[index].request))
            });
            // If the sink fails, `deliver` takes the batch back, so it could be tried again.
            deduper.deliver(keys, |first| -> io::Result<()> {
                let mut new = events.iter().zip(first).filter(|&(_, &first)| first);
                new.try_for_each(|(event, _)| writeln!(sink, "{} {}", event.host, event.request))
            })?;
            if number % COMMIT_EVERY_BATCHES == 0 {
                commit(&mut sink, &mut deduper)?;
            }
        }
        commit(&mut sink, &mut deduper)
    })?;

    let stats = deduper.stats();
    println!(
        "read {}, delivered {}, dropped {}, in {} bytes",
        stats.read, stats.emitted, stats.dropped, stats.memory
    );
    Ok(())
}
