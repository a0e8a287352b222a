//! Opening an input as plain bytes: decompressed, without a byte-order mark, UTF-16 as UTF-8.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufReader, Cursor, ErrorKind, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs_io::DecodeReaderBytes;
use flate2::bufread::MultiGzDecoder;

use crate::error::{Error, Result};

pub(super) type Stream = Box<dyn Read + Send>;

/// Reads of compressed bytes are this large.
const COMPRESSED_READ_BYTES: usize = 128 << 10;

/// An input. gzip and zstd are recognised by their first bytes, whatever the name.
pub struct Source {
    pub(super) name: Arc<str>,
    origin: Origin,
}

enum Origin {
    Path(PathBuf),
    Stdin,
    Reader(Stream),
}

impl Source {
    /// A file, which is opened when its turn comes.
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

    /// Its size as stored, if it is a regular file. Fails if it is a folder or is not there.
    pub(super) fn size(&self) -> Result<Option<u64>> {
        let Origin::Path(path) = &self.origin else { return Ok(None) };
        let metadata = fs::metadata(path).map_err(Error::io(path))?;
        if metadata.is_dir() {
            return Err(Error::io(path)(ErrorKind::IsADirectory.into()));
        }
        Ok(metadata.is_file().then_some(metadata.len()))
    }

    /// Opens it, adding the stored bytes that are read to `position`.
    pub(super) fn open(self, position: Arc<AtomicU64>) -> io::Result<Stream> {
        let inner: Stream = match self.origin {
            Origin::Path(path) => Box::new(File::open(path)?),
            Origin::Stdin => {
                // A larger pipe means fewer switches between us and the writer. This fails, with
                // no harm, on anything but a pipe.
                #[cfg(target_os = "linux")]
                let _ = rustix::pipe::fcntl_setpipe_size(io::stdin(), 1 << 20);
                Box::new(io::stdin())
            }
            Origin::Reader(reader) => reader,
        };
        decode(Box::new(Counted { inner, position }))
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.name).finish()
    }
}

#[derive(Clone, Copy)]
enum Wrapping {
    Gzip,
    Zstd,
    Utf8Mark,
    Utf16,
    /// Read as lines, it would give a filter of garbage without a word.
    Unsupported(&'static str),
}

/// The first match wins, and `?` is any digit.
const SIGNATURES: &[(&[u8], Wrapping)] = &[
    (b"\x1f\x8b\x08", Wrapping::Gzip),
    (b"\x28\xb5\x2f\xfd", Wrapping::Zstd),
    // The skippable frame that pzstd starts with.
    (b"\x50\x2a\x4d\x18", Wrapping::Zstd),
    (b"\xef\xbb\xbf", Wrapping::Utf8Mark),
    (b"\xff\xfe\0\0", Wrapping::Unsupported("UTF-32 text")),
    (b"\0\0\xfe\xff", Wrapping::Unsupported("UTF-32 text")),
    (b"\xff\xfe", Wrapping::Utf16),
    (b"\xfe\xff", Wrapping::Utf16),
    (b"\xfd7zXZ\0", Wrapping::Unsupported("xz data")),
    (b"BZh?1AY&SY", Wrapping::Unsupported("bzip2 data")),
    (b"\x04\x22\x4d\x18", Wrapping::Unsupported("LZ4 data")),
    (b"PK\x03\x04", Wrapping::Unsupported("a zip archive or a spreadsheet")),
    (b"PAR1\x15", Wrapping::Unsupported("a Parquet file")),
    (&crate::format::MAGIC, Wrapping::Unsupported("a Bloomline file")),
];

fn decode(mut stream: Stream) -> io::Result<Stream> {
    /// A file compressed twice is an accident; one nested deeper may never end.
    const MAX_LAYERS: usize = 4;
    for _ in 0..MAX_LAYERS {
        let start = read_signature(&mut stream)?;
        let signature = SIGNATURES
            .iter()
            .find(|(signature, _)| start.len() >= signature.len() && agrees(signature, &start));
        let mut start = Cursor::new(start);
        if let Some((mark, Wrapping::Utf8Mark)) = signature {
            start.set_position(mark.len() as u64);
        }
        let whole = start.chain(stream);
        stream = match signature.map(|&(_, wrapping)| wrapping) {
            None | Some(Wrapping::Utf8Mark) => return Ok(Box::new(whole)),
            Some(Wrapping::Utf16) => return Ok(Box::new(DecodeReaderBytes::new(whole))),
            Some(Wrapping::Gzip) => Box::new(Archive(
                "gzip",
                MultiGzDecoder::new(BufReader::with_capacity(COMPRESSED_READ_BYTES, whole)),
            )),
            Some(Wrapping::Zstd) => {
                let mut decoder = zstd::Decoder::with_buffer(BufReader::with_capacity(
                    COMPRESSED_READ_BYTES,
                    whole,
                ))?;
                // What `zstd --long` can write.
                decoder.window_log_max(if cfg!(target_pointer_width = "64") { 31 } else { 30 })?;
                Box::new(Archive("zstd", decoder))
            }
            Some(Wrapping::Unsupported(what)) => {
                return Err(io::Error::other(format!(
                    "this is {what}; give records as text: plain, gzip or zstd"
                )));
            }
        };
    }
    Err(io::Error::other("it is compressed many times over; decompress it first"))
}

fn agrees(signature: &[u8], start: &[u8]) -> bool {
    signature.iter().zip(start).all(|(&expected, byte)| {
        if expected == b'?' { byte.is_ascii_digit() } else { expected == *byte }
    })
}

/// Reads on only while the bytes so far could still become a signature, so that a short first line
/// on a live pipe is never held back.
fn read_signature(stream: &mut Stream) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    while SIGNATURES
        .iter()
        .any(|(signature, _)| signature.len() > start.len() && agrees(signature, &start))
    {
        if stream.take(1).read_to_end(&mut start)? == 0 {
            break;
        }
    }
    Ok(start)
}

struct Counted {
    inner: Stream,
    position: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&bytes| _ = self.position.fetch_add(bytes as u64, Relaxed))
    }
}

/// Names the format in a decoder's errors.
struct Archive<R>(&'static str, R);

impl<R: Read> Read for Archive<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.read(buffer).map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            None => io::Error::new(
                error.kind(),
                format!("the {} data is cut short or damaged ({error})", self.0),
            ),
        })
    }
}
