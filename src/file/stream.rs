//! Reading a filter from its start to its end, as from a pipe or a decompressor.

use std::fmt;
use std::io::{self, Read};

use super::format::{Checksums, Image, Stored, body_offset, image_bytes, piece_checksum};
use crate::bulk::PIECE_BLOCKS;
use crate::error::{Error, Result};
use crate::filter::{BloomFilter, Combine};
use crate::layout::Header;
use crate::memory::Blocks;

/// A filter file whose header has been read from a stream, and whose blocks are still to come.
///
/// ```
/// use bloomline::{BloomFilter, Combine, FilterReader};
///
/// let mut shards = [BloomFilter::new(100, 1e-6)?, BloomFilter::new(100, 1e-6)?];
/// shards[1].insert("alice");
/// let [first, second] = shards.map(|shard| std::io::Cursor::new(shard.to_bytes()));
///
/// let merged = FilterReader::new("first", first)?.load()?;
/// let merged = FilterReader::new("second", second)?.merge_into(merged, Combine::Union)?;
/// assert!(merged.contains("alice"));
/// # Ok::<(), bloomline::Error>(())
/// ```
pub struct FilterReader<R> {
    header: Header,
    body_checksum: u64,
    input: R,
    origin: String,
    position: u64,
}

impl<R: Read> FilterReader<R> {
    /// Reads and verifies the header. Errors call the stream `name`.
    pub fn new(name: &str, mut input: R) -> Result<Self> {
        let mut start = Vec::new();
        while let missing @ 1.. = Image::header_bytes(&start) - start.len() {
            let read = input.by_ref().take(missing as u64).read_to_end(&mut start);
            if read.map_err(Error::io(name))? == 0 {
                break;
            }
        }
        let (header, body_checksum) =
            Image::read_header(Stored { origin: name, ..Stored::in_memory(&&start[..]) }, 0)?;
        Ok(Self { header, body_checksum, input, origin: name.into(), position: start.len() as u64 })
    }

    /// The spec, capacity, rate and kinds of key.
    pub fn header(&self) -> Header {
        self.header
    }

    /// Reads the rest of the stream into a filter, and verifies it.
    pub fn load(self) -> Result<BloomFilter> {
        let empty = BloomFilter::like(&self.header)?;
        self.merge_into(empty, Combine::Union)
    }

    /// Like [`BloomFilter::merge_file`], for the rest of the stream.
    pub fn merge_into(mut self, mut filter: BloomFilter, how: Combine) -> Result<BloomFilter> {
        let spec = self.header.spec;
        filter.header.spec.check_same_as_file(&spec, &self.origin)?;
        let mut padding = vec![0; body_offset(&spec) - self.position as usize];
        self.read(&mut padding)?;
        Image::check_padding(&padding, &self.origin)?;
        let (mut buffer, mut found) =
            (Blocks::zeroed(spec.blocks.min(PIECE_BLOCKS as u64))?, Vec::new());
        for ours in filter.blocks.chunks_mut(PIECE_BLOCKS) {
            let theirs = &mut buffer[..ours.len()];
            self.read(bytemuck::cast_slice_mut(theirs))?;
            found.push(piece_checksum(found.len(), bytemuck::cast_slice(theirs)));
            how.blocks(ours, theirs);
        }
        let mut listed = vec![0; found.len()];
        self.read(bytemuck::cast_slice_mut(&mut listed))?;
        let checksums =
            Checksums::new(listed, self.body_checksum, body_offset(&spec) as u64, &self.origin)?;
        found
            .iter()
            .enumerate()
            .try_for_each(|(index, &sum)| checksums.compare(index, sum, &self.origin))?;
        // This also lets a decompressor check its own trailer.
        if io::copy(&mut self.input.take(1), &mut io::sink()).map_err(Error::io(&self.origin))? > 0
        {
            return Err(Error::damaged_file(&self.origin, "bytes follow its end"));
        }
        how.headers(&mut filter.header, &self.header);
        Ok(filter)
    }

    fn read(&mut self, mut into: &mut [u8]) -> Result<()> {
        let wanted = into.len() as u64;
        let read = io::copy(&mut self.input.by_ref().take(wanted), &mut into);
        self.position += read.map_err(Error::io(&self.origin))?;
        if into.is_empty() {
            return Ok(());
        }
        Err(Error::cut_short(&self.origin, self.position, image_bytes(&self.header.spec)))
    }
}

impl<R> fmt::Debug for FilterReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FilterReader").field("header", &self.header).finish_non_exhaustive()
    }
}
