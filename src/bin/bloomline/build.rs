//! `build` and `add`: keys into a filter, which is saved only if it keeps its rate.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use bloomline::ingest::{Batch, Event, KindRule, Summary};
use bloomline::{
    BloomFilter, Builder, Collector, Error, Estimate, FileType, HashAlgorithm, Header, Kind, Kinds,
    TokenList, WriteLock, check_available_memory, parse_count,
};
use clap::Args;

use crate::args::{Common, TUNING, parse_seed, parse_size};
use crate::failure::{Failure, Outcome, refuse};
use crate::input::{Input, expand_without, is_among_inputs};
use crate::key_args::KeyArgs;
use crate::report::Report;

/// Build a filter from the keys in files or stdin
#[derive(Args)]
#[command(after_help = "\
Examples:
  bloomline build -o ids.bloom ids.txt
  bloomline build -o users.bloom --csv email --trim -i users.csv.gz
  bloomline build -o events.bloom --parquet event_id --max-memory 512MB events/
  bloomline build -o pwned.bloom --compact -f 1 -d : pwned-passwords.txt
  bloomline build -o feed.bloom --tokens ips.txt hosts domains.txt.gz
  bloomline build -o part-2.bloom --like part-1.bloom part-2.txt")]
pub struct Build {
    /// The filter to write
    #[arg(short, long, value_name = "FILTER")]
    output: PathBuf,
    /// The false-positive rate [default: 1e-6, and 1e-12 with --tokens]
    #[arg(short = 'p', long, allow_negative_numbers = true)]
    rate: Option<f64>,
    /// The most distinct keys that it will ever hold, such as 2.5M [default: those in the input]
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = parse_count, allow_negative_numbers = true)]
    capacity: Option<u64>,
    /// Make it a third smaller; it then takes no more keys
    #[arg(long, conflicts_with_all = ["capacity", "like", "blocks_per_key"])]
    compact: bool,
    /// Read a list of addresses, ranges, domains, URLs, digests or ids, for scan to find
    #[arg(long)]
    tokens: bool,
    /// Use no more memory than this, such as 512MB; a larger filter is built from a temporary file
    /// beside the output [default: what is free]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_memory: Option<u64>,
    #[command(flatten)]
    load: Load,
    /// Take the size, rate, hash, seed and normalisation of this filter, so that the two merge
    #[arg(long, value_name = "FILTER", conflicts_with_all = ["rate", "capacity", "hash", "seed", "blocks_per_key"], help_heading = TUNING)]
    like: Option<PathBuf>,
    /// xxh3, murmur3, or siphash for keys that an adversary chooses
    #[arg(long, value_name = "NAME", default_value = "xxh3", help_heading = TUNING)]
    hash: HashAlgorithm,
    /// Up to 128 bits, in decimal or 0x hex [default: 0, but random for siphash]
    #[arg(long, value_name = "N", value_parser = parse_seed, help_heading = TUNING)]
    seed: Option<u128>,
    /// The cache lines that each key touches; fewer are faster and need more memory
    #[arg(long, value_name = "C", help_heading = TUNING)]
    blocks_per_key: Option<u32>,
}

/// Add keys to an existing filter
#[derive(Args)]
#[command(after_help = "\
A filter takes keys up to its capacity, so build it with -n to leave room.

Example:
  bloomline add ids.bloom new-ids.txt")]
pub struct Add {
    /// The filter to update
    filter: PathBuf,
    #[command(flatten)]
    load: Load,
}

#[derive(Args)]
struct Load {
    /// Files or folders, plain or compressed; none or - is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Skip and count records that cannot be parsed, rather than stop
    #[arg(long)]
    skip_malformed: bool,
    #[command(flatten)]
    keys: KeyArgs,
}

impl Build {
    pub fn has_memory_limit(&self) -> bool {
        self.max_memory.is_some()
    }

    pub fn run(mut self, common: &Common) -> Outcome {
        let started = Instant::now();
        expand_without(&mut self.load.files, &self.load.keys, Some(&self.output))?;
        let load = &self.load;
        if self.output.is_file()
            && is_among_inputs(same_file::Handle::from_path(&self.output), &load.files)
        {
            return refuse(format!(
                "{} is also an input; write to another file",
                self.output.display()
            ));
        }
        let lock = lock_target(&self.output, common)?;
        let like = self.like.as_deref().map(|path| self.model(path)).transpose()?;
        let rule = match (&self.like, like) {
            (Some(path), Some(header)) => load.keys.rule_for(path, header.into())?,
            _ if self.tokens => load.keys.rule_for_tokens()?,
            _ => {
                let mut rule = load.keys.rule()?;
                rule.kind = KindRule::AsFirst;
                rule
            }
        };
        let kind = rule.integers.then_some(Kind::Integer);
        let (mut input, builder) = (Input::files(&load.files, rule, common)?, self.builder()?);
        let header = match like {
            Some(header) => Some(header),
            None => self.capacity.map(|capacity| builder.header(capacity)).transpose()?,
        };
        let mut collector = match &header {
            Some(header) => Collector::like(header, lock.folder()),
            None => Collector::new(builder, lock.folder()),
        }?;
        if let Some(bytes) = self.max_memory {
            collector = collector.max_memory(bytes)?;
            input = input.within_memory(bytes);
        }
        let (report, summary) = match header {
            Some(header) if collector.fits_in_memory()? => {
                let (mut filter, summary) = load.fill(BloomFilter::like(&header)?, input)?;
                kind.into_iter().for_each(|kind| filter.declare_kind(kind));
                (save_if_sound(&filter, &self.output, keys_in(&summary), "build it")?, summary)
            }
            _ => {
                header.map_or(Ok(()), |header| {
                    check_disk_has_room(lock.folder(), header.spec.bytes())
                })?;
                let summary = match header.map_or(self.tokens, |header| header.spec.tokens) {
                    true => load.read_list(input, |list| collector.insert_list(list)),
                    false => load.read(input, |batch| {
                        collector.insert_batch(batch.keys())?;
                        collector.insert_batch(batch.elements().0)
                    }),
                }?;
                kind.into_iter().for_each(|kind| collector.declare_kind(kind));
                let kinds = collector.shape().kinds();
                let save = || match self.compact {
                    true => collector.save_compact(&self.output),
                    false => collector.save(&self.output),
                };
                (report_saving(kinds, save, &self.output, keys_in(&summary), "build it")?, summary)
            }
        };
        report.with_input(&summary).print_stats(common, started);
        Ok(ExitCode::SUCCESS)
    }

    /// The header of the filter that `--like` names.
    fn model(&self, path: &Path) -> Outcome<Header> {
        let header = Header::read(path)?;
        header.spec.check_takes_keys(path.display())?;
        if self.tokens {
            header.spec.check_has_tokens(path.display())?;
        }
        Ok(header)
    }

    fn builder(&self) -> Outcome<Builder> {
        let builder = BloomFilter::builder()
            .tokens(self.tokens)
            .hash(self.hash)
            .normalization(self.load.keys.normalization())
            .masks(self.load.keys.masks()?);
        let builder = self.rate.into_iter().fold(builder, Builder::rate);
        let builder = self.blocks_per_key.into_iter().fold(builder, Builder::blocks_per_key);
        Ok(self.seed.into_iter().fold(builder, Builder::seed))
    }
}

impl Add {
    pub fn run(mut self, common: &Common) -> Outcome {
        let started = Instant::now();
        expand_without(&mut self.load.files, &self.load.keys, Some(&self.filter))?;
        let _lock = lock_target(&self.filter, common)?;
        let spec = Header::read(&self.filter)?.spec;
        spec.check_takes_keys(self.filter.display())?;
        check_available_memory(spec.bytes())?;
        let filter = BloomFilter::load(&self.filter)?;
        let header = filter.header();
        let input = Input::files(
            &self.load.files,
            self.load.keys.rule_for(&self.filter, header.into())?,
            common,
        )?;
        let (filter, summary) = self.load.fill(filter, input)?;
        let report = save_if_sound(
            &filter,
            &self.filter,
            header.capacity.saturating_add(keys_in(&summary)),
            "build it from all its keys",
        )?;
        report.with_input(&summary).print_stats(common, started);
        Ok(ExitCode::SUCCESS)
    }
}

impl Load {
    fn fill(&self, mut filter: BloomFilter, input: Input) -> Outcome<(BloomFilter, Summary)> {
        if filter.header().spec.tokens {
            let shared = Mutex::new(&mut filter);
            let insert =
                |list: &_| shared.lock().unwrap_or_else(PoisonError::into_inner).insert_list(list);
            return self.read_list(input, insert).map(|summary| (filter, summary));
        }
        let loader = filter.loader();
        let summary = self.read(input, |batch| {
            loader.insert_batch(batch.keys());
            loader.insert_batch(batch.elements().0);
            Ok(())
        })?;
        drop(loader);
        Ok((filter, summary))
    }

    /// The summary counts the keys that stand for the entries as its elements.
    fn read_list(
        &self,
        input: Input,
        insert: impl Fn(&TokenList) -> bloomline::Result<()> + Sync,
    ) -> Outcome<Summary> {
        let keys = AtomicU64::new(0);
        let mut summary = self.read(input, |batch| {
            let list = batch.read_as_list();
            keys.fetch_add(list.len() as u64, Relaxed);
            insert(&list)
        })?;
        summary.elements = keys.into_inner();
        Ok(summary)
    }

    fn read(
        &self,
        input: Input,
        insert: impl Fn(&mut Batch) -> bloomline::Result<()> + Sync,
    ) -> Outcome<Summary> {
        input.run(
            |batch| insert(batch).map(|()| batch.discard()),
            |event| {
                if let Event::Batch(batch, inserted) = event {
                    inserted?;
                    if let (Err(error), false) = (batch.check_well_formed(), self.skip_malformed) {
                        return refuse(format!("{error}; --skip-malformed skips such records"));
                    }
                }
                Ok(ControlFlow::Continue(()))
            },
        )
    }
}

fn keys_in(summary: &Summary) -> u64 {
    (summary.records - summary.blank - summary.no_key).max(summary.elements)
}

/// Checks that `target` may be written, before any work is done, and waits for its lock.
pub fn lock_target(target: &Path, common: &Common) -> Outcome<WriteLock> {
    FileType::Filter.check_replaceable(target)?;
    match WriteLock::try_acquire(target) {
        Err(Error::Locked { origin }) => {
            if !common.quiet && std::io::IsTerminal::is_terminal(&std::io::stderr()) {
                crate::say(format_args!("waiting for another writer of {origin}"));
            }
            Ok(WriteLock::acquire(target)?)
        }
        taken => Ok(taken?),
    }
}

/// Saves `filter` unless it mixes kinds of key or has lost its rate. It holds at most `most_keys`;
/// `remedy` is what to do again with a larger `-n`.
pub fn save_if_sound(
    filter: &BloomFilter,
    target: &Path,
    most_keys: u64,
    remedy: &str,
) -> Outcome<Report> {
    let save = || {
        let estimate = filter.check_capacity()?;
        filter.save(target).map(|()| (filter.header(), estimate))
    };
    report_saving(filter.header().kinds, save, target, most_keys, remedy)
}

fn report_saving(
    kinds: Kinds,
    save: impl FnOnce() -> bloomline::Result<(Header, Estimate)>,
    target: &Path,
    most_keys: u64,
    remedy: &str,
) -> Outcome<Report> {
    let name = target.display();
    kinds.sole().map_err(|error| Failure::Error(format!("{name} was not written: {error}")))?;
    let (header, estimate) = save().map_err(|error| {
        let Error::OverCapacity { estimated_count, .. } = error else { return error.into() };
        // The estimate of an overfull filter is rough, most of all a small one's.
        let enough = estimated_count
            .map_or(most_keys, |count| most_keys.min(count + count / 10 + 3 * count.isqrt()));
        Failure::BrokenPromise(format!(
            "{name} was not written: {error}; {remedy} with -n {enough}"
        ))
    })?;
    Ok(Report::default().with_filter(&header, &estimate))
}

/// Fails at once, rather than when the input has been read and the disk is full.
#[cfg(unix)]
fn check_disk_has_room(folder: &Path, needed: u64) -> Outcome<()> {
    match rustix::fs::statvfs(folder)
        .map(|disk| (disk.f_blocks, disk.f_bfree.saturating_mul(disk.f_frsize)))
    {
        // Some file systems give no size at all.
        Ok((1.., free)) if free < needed => {
            let [needed, free] =
                [needed, free].map(|bytes| bytesize::ByteSize(bytes).display().si());
            refuse(format!(
                "the filter needs {needed}, but {} has only {free} free; lower the count or raise the rate",
                folder.display()
            ))
        }
        _ => Ok(()),
    }
}

#[cfg(not(unix))]
fn check_disk_has_room(_: &Path, _: u64) -> Outcome<()> {
    Ok(())
}
