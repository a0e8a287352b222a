//! Stored bytes as plain ones: decompressed, without a byte-order mark, UTF-16 as UTF-8.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

use bzip2::bufread::MultiBzDecoder;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_rw::DecodingReader;
use flate2::bufread::GzDecoder;
use infer::MatcherType;
use liblzma::bufread::XzDecoder;

pub(super) type Stream = Box<dyn Read + Send>;

/// Reads of compressed bytes are this large.
const COMPRESSED_READ_BYTES: usize = 128 << 10;

/// The first block of a tar archive, whose signature is the farthest from the start.
const START_BYTES: usize = 512;

/// Formats that `infer` does not know, or whose first line can be all printable.
const OTHER_FORMATS: &[(&[u8], &str)] = &[
    (b"\xff\xfe\0\0", "UTF-32 text"),
    (b"\0\0\xfe\xff", "UTF-32 text"),
    (b"\x5d\0\0", "lzma data"),
    (b"\xff\x06\0\0sNaPpY", "Snappy data"),
    (b"PAR1\x15", "a Parquet file, whose key column --parquet NAME reads"),
    (b"ARROW1\0\0", "an Arrow file"),
    (b"Obj\x01\x04", "an Avro file"),
    (b"!<arch>\n", "an ar archive"),
    (b"%PDF-1.", "a PDF file"),
    (&crate::file::format::MAGIC, "a Bloomline file"),
];

enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

enum Wrapping {
    Compressed(Compression),
    Mark(&'static Encoding, usize),
    /// Read as lines, it would give a filter of garbage without a word.
    Unsupported(String),
}

fn buffered(stream: impl Read) -> impl BufRead {
    BufReader::with_capacity(COMPRESSED_READ_BYTES, stream)
}

/// If a file that starts with these bytes holds its text as it is, the bytes to skip first.
pub(super) fn plain_from(start: &[u8], terminator: u8) -> Option<usize> {
    match Wrapping::of(start, terminator) {
        None => Some(0),
        Some(Wrapping::Mark(encoding, length)) if encoding == UTF_8 => Some(length),
        _ => None,
    }
}

/// The text of records that end with `terminator`.
pub(super) fn decode(stream: Stream, terminator: u8) -> io::Result<Stream> {
    let (start, rest) = decompress(stream, terminator)?;
    let from = |skipped: usize| Cursor::new(start[skipped..].to_vec()).chain(rest);
    match Wrapping::of(&start, terminator) {
        Some(Wrapping::Mark(encoding, length)) if encoding == UTF_8 => Ok(Box::new(from(length))),
        Some(Wrapping::Mark(..)) if terminator == 0 => Err(io::Error::other(
            "it starts with the mark of UTF-16, whose NULs cannot end records; convert it to UTF-8, or if it is not text, put a NUL before it",
        )),
        Some(Wrapping::Mark(encoding, length)) => {
            let decoder = encoding.new_decoder_without_bom_handling();
            Ok(Box::new(Named("UTF-16", DecodingReader::new(buffered(from(length)), decoder))))
        }
        Some(Wrapping::Unsupported(what)) => Err(io::Error::other(format!(
            "this is {what}; give records as text: plain, gzip, zstd, xz or bzip2"
        ))),
        _ => Ok(Box::new(from(0))),
    }
}

/// Takes off every layer of compression, and returns the first bytes under them and the rest.
pub(super) fn decompress(mut stream: Stream, terminator: u8) -> io::Result<(Vec<u8>, Stream)> {
    /// A file compressed twice is an accident; one nested deeper may never end.
    const MAX_LAYERS: usize = 4;
    for _ in 0..MAX_LAYERS {
        let start = read_start(&mut stream, terminator)?;
        let Some(Wrapping::Compressed(compression)) = Wrapping::of(&start, terminator) else {
            return Ok((start, stream));
        };
        let whole = buffered(Cursor::new(start).chain(stream));
        stream = match compression {
            Compression::Gzip => Box::new(Named("gzip", Members(Some(GzDecoder::new(whole))))),
            Compression::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(whole)?;
                // What `zstd --long` can write.
                decoder.window_log_max(if cfg!(target_pointer_width = "64") { 31 } else { 30 })?;
                Box::new(Named("zstd", decoder))
            }
            Compression::Xz => Box::new(Named("xz", XzDecoder::new_multi_decoder(whole))),
            Compression::Bzip2 => Box::new(Named("bzip2", MultiBzDecoder::new(whole))),
        };
    }
    Err(io::Error::other("it is compressed many times over; decompress it first"))
}

/// Stops once the first record has ended, so that a short line on a live pipe is never held back.
pub(super) fn read_start(stream: &mut impl Read, terminator: u8) -> io::Result<Vec<u8>> {
    let (mut start, mut length) = (vec![0; START_BYTES], 0);
    while length < START_BYTES && !start[..length].contains(&terminator) {
        match stream.read(&mut start[length..]) {
            Ok(0) => break,
            Ok(read) => length += read,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    start.truncate(length);
    Ok(start)
}

impl Wrapping {
    fn of(start: &[u8], terminator: u8) -> Option<Self> {
        // Only the first line, or the answer would depend on how far a read happened to reach.
        // Formats have NULs in their signatures, so that cannot hold for NUL-terminated records.
        let start = match terminator {
            0 => start,
            _ => start.split_inclusive(|&byte| byte == terminator).next()?,
        };
        if let Some((_, name)) = OTHER_FORMATS.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Some(Self::Unsupported((*name).into()));
        }
        if let Some((encoding, length)) = Encoding::for_bom(start) {
            return Some(Self::Mark(encoding, length));
        }
        // `infer` knows zstd's skippable frames only if it can see past them.
        if let [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] = start {
            return Some(Self::Compressed(Compression::Zstd));
        }
        let kind = infer::get(start)?;
        match kind.extension() {
            "gz" => Some(Self::Compressed(Compression::Gzip)),
            "zst" => Some(Self::Compressed(Compression::Zstd)),
            "xz" => Some(Self::Compressed(Compression::Xz)),
            // Its three letters may start a key, but not with the mark of a block, or of the end.
            "bz2" if matches!(start.get(4..10), Some(b"1AY&SY" | b"\x17rE8P\x90")) => {
                Some(Self::Compressed(Compression::Bzip2))
            }
            name => {
                use MatcherType::{Archive, Book, Doc};
                let is_container = matches!(kind.matcher_type(), Archive | Book | Doc);
                (is_container && is_binary(start, terminator))
                    .then(|| Self::Unsupported(format!("a {name} file ({})", kind.mime_type())))
            }
        }
    }
}

/// Some signatures are a few letters or digits, such as "CWS" and "070701", which may start a key.
fn is_binary(start: &[u8], terminator: u8) -> bool {
    let is_foreign = |&byte: &u8| byte < b' ' && byte != terminator && !byte.is_ascii_whitespace();
    // Further on, text has control bytes too: colours, and Hive's separators.
    start.iter().take(4).any(is_foreign)
        || (terminator != 0 && start.contains(&0))
        || start.windows(2).any(|pair| pair == [0, 0])
        || start.utf8_chunks().next().is_some_and(|chunk| chunk.valid().is_empty())
}

/// The members of a gzip file, between and after which tapes and block devices leave zeros.
struct Members<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Members<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let read = member.read(buffer)?;
            if read > 0 || buffer.is_empty() {
                return Ok(read);
            }
            let rest = member.get_mut().fill_buf()?;
            match rest.iter().take_while(|&&byte| byte == 0).count() {
                _ if rest.is_empty() => self.0 = None,
                0 => self.0 = self.0.take().map(|member| GzDecoder::new(member.into_inner())),
                zeros => member.get_mut().consume(zeros),
            }
        }
        Ok(0)
    }
}

/// Names the format in a decoder's errors.
struct Named<R>(&'static str, R);

impl<R: Read> Read for Named<R> {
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
