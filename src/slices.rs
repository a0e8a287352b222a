//! Building one filter on many machines: route entries, build slices, assemble them.
//!
//! A slice is a run of the partition's ranges, so a key costs the same in transit however many
//! workers there are.

use std::fmt;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::block::{BLOCK_BYTES, plain_data};
use crate::bulk::{Buckets, Partition, Word};
use crate::error::{Error, Result};
use crate::file::format::{Image, Stored, write_header};
use crate::filter::{BloomFilter, Builder};
use crate::hash::KeyHasher;
use crate::key::{Keys, Kinds, Shape, StoredShape};
use crate::layout::Header;
use crate::memory::Blocks;
use crate::probe::Prober;

/// With this many ranges in a slice, rounding to whole ranges leaves slices nearly even.
const RANGES_PER_SLICE: u64 = 8;

/// A router is full at this much per slice, so that a parcel outweighs the cost of sending one.
const PARCEL_BYTES: usize = 256 << 10;

/// And at this much in all, however many slices there are.
const ROUTER_BYTES: usize = 64 << 20;

/// Seeds the checksums. Change it with the layout of any message, so that releases cannot mix.
const MESSAGE_VERSION: u64 = 3;

/// The plan for building one filter in slices, so that no worker holds or sends a whole table.
///
/// Each reader of keys has a [`Router`], whose parcels go to the [`SliceBuilder`] of their slice,
/// whose bytes go to one [`Assembler`]. The result has the bits of a filter built in one place,
/// in whatever order and however often parcels arrive; delivering each at least once is the
/// caller's part. The bytes are checksummed and opaque, and are not a storage format.
///
/// ```
/// use bloomline::{BloomFilter, Slicing};
///
/// let slicing = Slicing::new(BloomFilter::builder(), 1_000, 4)?;
/// let mut router = slicing.router();
/// router.insert_batch(0..1_000);
///
/// let mut assembler = slicing.assembler()?;
/// for (slice, parcel) in router.take_parcels().iter().enumerate() {
///     let mut builder = slicing.slice_builder(slice)?;
///     builder.add(parcel)?;
///     assembler.add(&builder.to_bytes())?;
/// }
/// assert!(assembler.finish()?.contains(999));
/// # Ok::<(), bloomline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Slicing {
    header: Header,
    partition: Partition,
    slices: u64,
    /// The plan's checksum. It seeds that of every message, which ties them to the plan.
    identity: u64,
}

/// A plan is the filter's header, with the number of slices in the place of its body's checksum.
fn plan_bytes(header: &Header, slices: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_header(header, slices, &mut bytes).expect("a Vec takes every write");
    bytes
}

/// What a message holds. It is mixed into the checksum, so that one cannot pass for the other.
#[derive(Clone, Copy)]
enum Message {
    Parcel = 1,
    Slice = 2,
}

fn seal(mut bytes: Vec<u8>, seed: u64) -> Vec<u8> {
    bytes.extend(xxh3_64_with_seed(&bytes, seed).to_le_bytes());
    bytes
}

fn unseal(bytes: &[u8], seed: u64) -> Result<&[u8]> {
    let (body, checksum) = bytes.split_last_chunk().ok_or_else(foreign)?;
    (xxh3_64_with_seed(body, seed).to_le_bytes() == *checksum).then_some(body).ok_or_else(foreign)
}

fn foreign() -> Error {
    Error::damaged("a sliced build", "bytes are damaged, or from another step, build or release")
}

impl Slicing {
    /// Plans the filter that `builder` would build for `capacity` keys, in `slices` slices, or in
    /// one per block or page if it has fewer of those. It allocates no table.
    pub fn new(builder: Builder, capacity: u64, slices: usize) -> Result<Self> {
        Self::of(builder.header(capacity)?, slices as u64)
    }

    fn of(header: Header, slices: u64) -> Result<Self> {
        header.check_in_range()?;
        if slices == 0 {
            return Err(Error::InvalidParameter("there must be at least one slice".into()));
        }
        let partition =
            Partition::new(Prober::new(&header.spec)?, slices.saturating_mul(RANGES_PER_SLICE));
        let slices = slices.min(partition.ranges() as u64);
        let identity = xxh3_64_with_seed(&plan_bytes(&header, slices), MESSAGE_VERSION);
        Ok(Self { header, partition, slices, identity })
    }

    /// The plan as bytes, to send to workers. They include the seed.
    pub fn to_bytes(&self) -> Vec<u8> {
        seal(plan_bytes(&self.header, self.slices), MESSAGE_VERSION)
    }

    /// Verifies and reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let bytes = unseal(bytes, MESSAGE_VERSION)?;
        let stored = Stored { bytes: &bytes, length: bytes.len() as u64, origin: "a sliced build" };
        Image::read_header(stored, 0).and_then(|(header, slices)| Self::of(header, slices))
    }

    /// The spec, capacity and rate of the filter.
    pub fn header(&self) -> Header {
        self.header
    }

    /// The number of slices.
    pub fn slices(&self) -> usize {
        self.slices as usize
    }

    /// Hashes keys as the finished filter does.
    pub fn hasher(&self) -> &KeyHasher {
        &self.partition.prober.hasher
    }

    /// The first step, for each reader of keys.
    pub fn router(&self) -> Router {
        let buckets = Buckets::new(&self.partition, PARCEL_BYTES);
        let ranges = vec![Vec::new(); self.partition.ranges()];
        Router { slicing: self.clone(), buckets, ranges, words: 0, shape: Shape::default() }
    }

    /// The second step, for each slice. It allocates that slice of the table.
    pub fn slice_builder(&self, slice: usize) -> Result<SliceBuilder> {
        if slice >= self.slices() {
            let message = format!("no slice {slice}; there are {}", self.slices);
            return Err(Error::InvalidParameter(message));
        }
        let blocks =
            Blocks::zeroed((self.first_block(slice + 1) - self.first_block(slice)) as u64)?;
        Ok(SliceBuilder { slicing: self.clone(), slice, blocks, shape: Shape::default() })
    }

    /// The last step, in one place. It allocates the whole table.
    pub fn assembler(&self) -> Result<Assembler> {
        let filter = BloomFilter::like(&self.header)?;
        Ok(Assembler { slicing: self.clone(), filter, arrived: vec![false; self.slices()] })
    }

    fn first_range(&self, slice: usize) -> usize {
        (self.partition.ranges() as u128 * slice as u128 / u128::from(self.slices)) as usize
    }

    fn first_block(&self, slice: usize) -> usize {
        (self.first_range(slice) * self.partition.range_blocks())
            .min(self.header.spec.blocks as usize)
    }

    /// A message is a label with its slice and its keys' shape, then `parts`, then a checksum.
    fn write(&self, message: Message, slice: usize, shape: Shape, parts: &[&[u8]]) -> Vec<u8> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let mut bytes = Vec::with_capacity(size_of::<Label>() + length + size_of::<Word>());
        let kinds = shape.kinds();
        let label =
            Label { slice: slice as u64, kinds: kinds.0.into(), shape: shape.to_stored(kinds) };
        bytes.extend(bytemuck::bytes_of(&label));
        parts.iter().for_each(|part| bytes.extend_from_slice(part));
        seal(bytes, self.identity ^ message as u64)
    }

    fn read<'a>(&self, message: Message, bytes: &'a [u8]) -> Result<(usize, Shape, &'a [u8])> {
        let body = unseal(bytes, self.identity ^ message as u64)?;
        let (label, payload) = body.split_at_checked(size_of::<Label>()).ok_or_else(foreign)?;
        let Label { slice, kinds, shape } = bytemuck::pod_read_unaligned(label);
        Ok((slice as usize, Shape::from_stored(shape, Kinds(kinds as u8)), payload))
    }
}

plain_data! {
    struct Label {
        slice: u64,
        kinds: u64,
        shape: StoredShape,
    }
}

/// Turns keys into parcels, one for each slice. See [`Slicing`].
pub struct Router {
    slicing: Slicing,
    buckets: Buckets,
    /// For each range, the entries of the buckets that have filled.
    ranges: Vec<Vec<Word>>,
    words: usize,
    shape: Shape,
}

impl Router {
    /// Takes every key of a batch, on the calling thread.
    pub fn insert_batch(&mut self, keys: impl Keys) {
        self.shape |= self.buckets.fill(&self.slicing.partition, keys, |range, words| {
            self.ranges[range].extend_from_slice(words);
            self.words += words.len();
        });
    }

    /// Whether it is time to [`take_parcels`](Self::take_parcels): at 64 MiB at the latest.
    pub fn is_full(&self) -> bool {
        self.words * size_of::<Word>() >= ROUTER_BYTES.min(self.slicing.slices() * PARCEL_BYTES)
    }

    /// Empties the router into one parcel for each slice, in the order of the slices. Call it
    /// after the last batch too.
    #[must_use = "the keys are only in the parcels"]
    pub fn take_parcels(&mut self) -> Vec<Vec<u8>> {
        self.take_parcels_of(usize::MAX).into_iter().map(|(_, parcel)| parcel).collect()
    }

    /// Like [`take_parcels`](Self::take_parcels), for a transport that limits the size of a message:
    /// each slice gets one or more parcels of about `most_bytes` at most, each with its slice.
    #[must_use = "the keys are only in the parcels"]
    pub fn take_parcels_of(&mut self, most_bytes: usize) -> Vec<(usize, Vec<u8>)> {
        let Self { slicing, buckets, ranges, shape, .. } = self;
        let mut parcels = Vec::new();
        ranges
            .iter_mut()
            .enumerate()
            .for_each(|(range, words)| words.extend(buckets.waiting(range)));
        for slice in 0..slicing.slices() {
            let own = &ranges[slicing.first_range(slice)..slicing.first_range(slice + 1)];
            let bytes: usize = own.iter().map(|words| size_of_val(&words[..])).sum();
            let count = bytes.div_ceil(most_bytes.max(BLOCK_BYTES)).max(1);
            for index in 0..count {
                // An entry may be two words, which must stay together.
                let shares = own.iter().map(|words| {
                    let length = words.len().div_ceil(count).next_multiple_of(2).max(2);
                    words.chunks(length).nth(index).unwrap_or_default()
                });
                let lengths: Vec<Word> =
                    shares.clone().map(|words| (words.len() as u64).to_le_bytes()).collect();
                let parts: Vec<&[u8]> =
                    [&lengths[..]].into_iter().chain(shares).map(|it| it.as_flattened()).collect();
                parcels.push((slice, slicing.write(Message::Parcel, slice, *shape, &parts)));
            }
        }
        ranges.iter_mut().for_each(Vec::clear);
        buckets.clear();
        self.words = 0;
        parcels
    }
}

/// Turns the parcels of one slice into that slice of the table. See [`Slicing`].
pub struct SliceBuilder {
    slicing: Slicing,
    slice: usize,
    blocks: Blocks,
    shape: Shape,
}

impl SliceBuilder {
    /// Sets the entries of a parcel. Fails if it is damaged or meant for another slice or build.
    pub fn add(&mut self, parcel: &[u8]) -> Result<()> {
        let (slice, shape, payload) = self.slicing.read(Message::Parcel, parcel)?;
        if slice != self.slice {
            let message = format!("a parcel for slice {slice} came to slice {}", self.slice);
            return Err(Error::Mismatch(message));
        }
        let ranges = self.blocks.chunks_mut(self.slicing.partition.range_blocks());
        let words: &[Word] = payload.as_chunks().0;
        let (lengths, mut rest) = words.split_at_checked(ranges.len()).ok_or_else(foreign)?;
        for (range, (blocks, &length)) in
            (self.slicing.first_range(slice)..).zip(ranges.zip(lengths))
        {
            let entries = rest.split_off(..u64::from_le_bytes(length) as usize);
            self.slicing.partition.set(range, blocks, entries.ok_or_else(foreign)?);
        }
        self.shape |= shape;
        Ok(())
    }

    /// The slice as bytes, for the [`Assembler`].
    pub fn to_bytes(&self) -> Vec<u8> {
        let blocks = bytemuck::cast_slice(&self.blocks);
        self.slicing.write(Message::Slice, self.slice, self.shape, &[blocks])
    }
}

/// Joins built slices into the filter. See [`Slicing`].
pub struct Assembler {
    slicing: Slicing,
    filter: BloomFilter,
    arrived: Vec<bool>,
}

impl Assembler {
    /// Takes a built slice, in any order. Several builds of one slice are united.
    pub fn add(&mut self, built: &[u8]) -> Result<()> {
        let (slice, shape, theirs) = self.slicing.read(Message::Slice, built)?;
        let arrived = self.arrived.get_mut(slice).ok_or_else(foreign)?;
        let blocks = self.slicing.first_block(slice)..self.slicing.first_block(slice + 1);
        if theirs.len() != blocks.len() * BLOCK_BYTES {
            return Err(foreign());
        }
        let ours: &mut [u8] = bytemuck::cast_slice_mut(&mut self.filter.blocks[blocks]);
        ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours |= theirs);
        self.filter.header.record(shape);
        *arrived = true;
        Ok(())
    }

    /// The filter. Fails if a slice has not arrived, since its keys would be missed.
    pub fn finish(self) -> Result<BloomFilter> {
        match self.arrived.iter().position(|&arrived| !arrived) {
            None => Ok(self.filter),
            Some(slice) => Err(Error::Mismatch(format!(
                "slice {slice} of {} has not arrived",
                self.arrived.len()
            ))),
        }
    }
}

impl fmt::Debug for Router {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Router").field("header", &self.slicing.header).finish_non_exhaustive()
    }
}

impl fmt::Debug for SliceBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SliceBuilder").field("header", &self.slicing.header).finish_non_exhaustive()
    }
}

impl fmt::Debug for Assembler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Assembler").field("header", &self.slicing.header).finish_non_exhaustive()
    }
}
