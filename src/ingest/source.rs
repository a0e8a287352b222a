//! Opening an input, and waiting for a pipe.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Cursor, ErrorKind, Read, Seek};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::decode::{Stream, decode, decompress, plain_from, read_start};
use super::rule::Rule;
use crate::error::{Error, Result};

/// A file of up to this many bytes is not worth cutting into ranges.
const SMALL_FILE_BYTES: u64 = 64 << 10;

/// An input. gzip, zstd, xz and bzip2 are recognised by their first bytes, whatever the name.
pub struct Source {
    pub(super) name: Arc<str>,
    origin: Origin,
}

enum Origin {
    Path(PathBuf),
    Stdin,
    Reader(Stream),
}

/// What a run shares with the streams that it opens.
#[derive(Default)]
pub(super) struct Watch {
    /// The stored bytes that have been read.
    position: AtomicU64,
    /// See [`Ingest::until`](super::Ingest::until).
    pub(super) should_end: Option<Box<dyn Fn(Duration) -> bool + Send + Sync>>,
    /// See [`Ingest::promptly`](super::Ingest::promptly).
    pub(super) is_prompt: bool,
    /// `should_end` has ended a pipe, so an archive that stops short is not damaged.
    pub(super) has_ended_early: AtomicBool,
}

impl Watch {
    pub(super) fn position(&self) -> u64 {
        self.position.load(Relaxed)
    }

    pub(super) fn advance(&self, bytes: u64) {
        self.position.fetch_add(bytes, Relaxed);
    }
}

/// The text of an input, and its file if that holds the text as it is, and is at the same position.
pub(super) struct Text {
    pub(super) stream: Stream,
    pub(super) plain_file: Option<Arc<File>>,
}

impl Source {
    /// A file, which is opened when it is needed, or [the files of a folder](super::Rule::files_at).
    pub fn path(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { name: path.display().to_string().into(), origin: Origin::Path(path) }
    }

    /// Standard input.
    pub fn stdin() -> Self {
        Self { name: "stdin".into(), origin: Origin::Stdin }
    }

    /// Any reader; errors call it `name`.
    pub fn reader(name: &str, reader: impl Read + Send + 'static) -> Self {
        Self { name: name.into(), origin: Origin::Reader(Box::new(reader)) }
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its bytes, decompressed if need be, for content other than records.
    pub fn decompressed(self) -> Result<impl Read + Send> {
        let name = self.name.clone();
        let opened = self.open(&Arc::default()).and_then(|(stream, _)| decompress(stream, b'\n'));
        opened.map(|(start, rest)| Cursor::new(start).chain(rest)).map_err(Error::io(&*name))
    }

    /// Itself, or the files of its folder.
    pub(super) fn expanded(self, rule: &Rule) -> Result<Vec<Self>> {
        let Origin::Path(path) = &self.origin else { return Ok(vec![self]) };
        Ok(rule.files_at(path)?.into_iter().map(Self::path).collect())
    }

    pub(super) fn is_regular_path(&self) -> bool {
        matches!(&self.origin, Origin::Path(path) if path.is_file())
    }

    #[cfg(feature = "parquet")]
    pub(super) fn into_file(self) -> io::Result<File> {
        match self.origin {
            Origin::Path(path) if path.is_file() => File::open(path),
            Origin::Stdin if stdin()?.metadata()?.is_file() => stdin(),
            _ => Err(io::Error::other(
                "Parquet is read from its end, so give it as a file, not through a pipe",
            )),
        }
    }

    /// Its size as stored, if it is a regular file. Fails if it is a folder or is not there.
    pub(super) fn size(&self) -> Result<Option<u64>> {
        let metadata = match &self.origin {
            Origin::Path(path) => fs::metadata(path),
            Origin::Stdin => stdin().and_then(|file| file.metadata()),
            Origin::Reader(_) => return Ok(None),
        };
        let metadata = metadata.map_err(Error::io(&*self.name))?;
        if metadata.is_dir() {
            return Err(Error::io(&*self.name)(ErrorKind::IsADirectory.into()));
        }
        Ok(metadata.is_file().then_some(metadata.len()))
    }

    /// Its bytes as they are stored, and its file if that is a regular one.
    fn open(self, watch: &Arc<Watch>) -> io::Result<(Stream, Option<Arc<File>>)> {
        let counted = |inner| Box::new(Counted { inner, watch: watch.clone() });
        let file = match self.origin {
            Origin::Path(path) => File::open(path)?,
            Origin::Stdin => stdin()?,
            Origin::Reader(reader) => return Ok((counted(reader), None)),
        };
        if !file.metadata()?.is_file() {
            return Ok((counted(pipe::waiting(file, watch)), None));
        }
        let file = Arc::new(file);
        Ok((counted(Box::new(file.clone())), Some(file)))
    }

    pub(super) fn text(self, watch: &Arc<Watch>, terminator: u8) -> io::Result<Text> {
        let (stream, file) = self.open(watch)?;
        // The files of /proc have no length, and may say something else when they are read again.
        if let Some(mut file) =
            file.filter(|file| file.metadata().is_ok_and(|it| it.len() > SMALL_FILE_BYTES))
        {
            let start = read_start(&mut file, terminator)?;
            let skipped = plain_from(&start, terminator);
            file.seek_relative(skipped.unwrap_or(0) as i64 - start.len() as i64)?;
            if skipped.is_some() {
                return Ok(Text { stream, plain_file: Some(file) });
            }
        }
        Ok(Text { stream: decode(stream, terminator)?, plain_file: None })
    }
}

/// Without the buffer of [`io::Stdin`], which could hold bytes that waiting does not see.
fn stdin() -> io::Result<File> {
    same_file::Handle::stdin()?.as_file().try_clone()
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.name).finish()
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("position", &self.position).finish_non_exhaustive()
    }
}

struct Counted {
    inner: Stream,
    watch: Arc<Watch>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&bytes| self.watch.advance(bytes as u64))
    }
}

#[cfg(unix)]
mod pipe {
    use std::time::Instant;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::io::retry_on_intr;

    use super::*;

    const ASK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

    pub(super) fn waiting(file: File, watch: &Arc<Watch>) -> Stream {
        // A larger pipe means fewer switches between us and the writer. This fails, with no harm,
        // on anything but a pipe.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
        Box::new(Pipe { file, watch: watch.clone(), has_ended: false })
    }

    /// Waits before it reads, so that it can stop waiting, and `O_NONBLOCK` makes no difference.
    struct Pipe {
        file: File,
        watch: Arc<Watch>,
        has_ended: bool,
    }

    impl Read for Pipe {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let started = Instant::now();
            while !self.has_ended {
                if self.watch.should_end.as_ref().is_some_and(|asks| asks(started.elapsed())) {
                    self.watch.has_ended_early.store(true, Relaxed);
                    self.has_ended = true;
                    break;
                }
                let mut watched = [PollFd::new(&self.file, PollFlags::IN)];
                if retry_on_intr(|| poll(&mut watched, Some(&ASK_EVERY)))? == 0 {
                    continue;
                }
                match self.file.read(buffer) {
                    Err(error)
                        if matches!(
                            error.kind(),
                            ErrorKind::WouldBlock | ErrorKind::Interrupted
                        ) => {}
                    // A terminal would wait again after its end.
                    Ok(0) if !buffer.is_empty() => self.has_ended = true,
                    result => return result,
                }
            }
            Ok(0)
        }
    }
}

/// Here a pipe blocks, and no signal asks for an early end.
#[cfg(not(unix))]
mod pipe {
    use super::*;

    pub(super) fn waiting(file: File, _: &Arc<Watch>) -> Stream {
        Box::new(file)
    }
}
