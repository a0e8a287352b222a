//! Filters as bytes: a header, the blocks, and a checksum for each 2 MiB piece of them.
//! `docs/format.md` is the specification.

use std::io::{self, Write};
use std::mem::offset_of;

use bytemuck::Pod;
use positioned_io::ReadAt;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::annex::Annex;
use crate::block::{BLOCK_BYTES, Block, plain_data};
use crate::bulk::{PIECE_BLOCKS, map_pieces};
use crate::error::{Error, Result};
use crate::filter::BloomFilter;
use crate::hash::{HashAlgorithm, Hashing};
use crate::key::{Kind, Kinds, Masks, Normalization, Shape, StoredShape, Tokens};
use crate::layout::{Header, Layout, PAGE_BLOCKS, Ribbon, Spec};
use crate::memory::Blocks;

pub(crate) const MAGIC: [u8; 8] = *b"\x89BLOOML\n";

pub(crate) const HEADER_BYTES: usize = 128;

pub(super) const PIECE_BYTES: usize = PIECE_BLOCKS * BLOCK_BYTES;

/// The version of a file that holds a paged filter. Any other is written as version 1, which
/// every release reads.
const PAGED_VERSION: u16 = 2;

/// The flag of a filter that has an [`Annex`].
const HAS_ANNEX: u32 = 1;

/// The flag of a compact filter.
const IS_COMPACT: u32 = 2;

/// What the envelope says of the rest of a file.
#[derive(Clone, Copy, Default)]
pub(crate) struct Features {
    pub(crate) paged: bool,
    pub(crate) has_annex: bool,
    pub(crate) is_compact: bool,
}

/// What a Bloomline file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileType {
    /// A [`BloomFilter`] or a [`CompactFilter`](crate::CompactFilter).
    Filter = 1,
    /// The state of a [`Deduper`](crate::Deduper).
    DedupState = 2,
}

impl FileType {
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Filter => "a Bloomline filter",
            Self::DedupState => "a Bloomline dedup state",
        }
    }

    /// The type that a file's first bytes claim.
    pub(crate) fn claimed_by(start: &[u8]) -> Option<Self> {
        let code = u16::from_le_bytes(*start.strip_prefix(&MAGIC)?.first_chunk()?);
        [Self::Filter, Self::DedupState].into_iter().find(|&known| known as u16 == code)
    }
}

/// Whether a file's first bytes claim a hash whose seed is a secret.
pub(crate) fn claims_secret_seed(start: &[u8]) -> bool {
    let hash = offset_of!(Envelope, fields) + offset_of!(HashingFields, hash);
    start.get(hash) == Some(&(HashAlgorithm::SipHash as u8))
}

plain_data! {
    /// The 128 bytes that every file starts with. `fields` belongs to the file's type.
    struct Envelope {
        magic: [u8; 8],
        file_type: u16,
        version: u16,
        /// Features that a reader must understand.
        flags: u32,
        fields: [u64; 13],
        checksum: u64,
    }
}

impl Envelope {
    fn expected_checksum(&self) -> u64 {
        xxh3_64(&bytemuck::bytes_of(self)[..HEADER_BYTES - 8])
    }
}

/// Bytes that can be read at any offset, from many threads.
#[derive(Clone, Copy)]
pub(crate) struct Stored<'a> {
    pub(crate) bytes: &'a (dyn ReadAt + Sync),
    pub(crate) length: u64,
    pub(crate) origin: &'a str,
}

impl<'a> Stored<'a> {
    #[inline]
    pub(crate) fn in_memory(bytes: &'a &[u8]) -> Self {
        Self { bytes, length: bytes.len() as u64, origin: "filter bytes" }
    }

    pub(crate) fn damaged(&self, what: impl std::fmt::Display) -> Error {
        Error::damaged_file(self.origin, what)
    }

    /// Fails unless `bytes` more bytes follow `offset`. Called before anything is allocated.
    pub(crate) fn check_holds(&self, offset: u64, bytes: u64) -> Result<()> {
        match offset.saturating_add(bytes) {
            needed if needed > self.length => {
                Err(Error::cut_short(self.origin, self.length, needed))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn check_ends_at(&self, end: u64) -> Result<()> {
        self.check_holds(end, 0)?;
        if self.length > end {
            Err(self.damaged(format_args!("{} bytes follow its end", self.length - end)))
        } else {
            Ok(())
        }
    }

    pub(crate) fn read<T: Pod>(&self, offset: u64, into: &mut [T]) -> Result<()> {
        self.bytes
            .read_exact_at(offset, bytemuck::cast_slice_mut(into))
            .map_err(Error::io(self.origin))
    }

    pub(crate) fn read_vec<T: Pod>(&self, offset: u64, count: u64) -> Result<Vec<T>> {
        self.check_holds(offset, count.saturating_mul(size_of::<T>() as u64))?;
        let refused =
            |()| Error::OutOfMemory { needed: count * size_of::<T>() as u64, available: None };
        let mut items = bytemuck::try_zeroed_vec(count as usize).map_err(refused)?;
        self.read(offset, &mut items)?;
        Ok(items)
    }

    /// Checks the envelope at `offset`, and returns the fields in it.
    pub(crate) fn read_envelope<F: Pod>(
        &self,
        offset: u64,
        expected: FileType,
    ) -> Result<(F, Features)> {
        let mut start = [0; HEADER_BYTES];
        self.read(
            offset,
            &mut start[..self.length.saturating_sub(offset).min(HEADER_BYTES as u64) as usize],
        )?;
        let refuse = |reason: String| Err(Error::damaged(self.origin, reason));
        if offset == 0 && !start.starts_with(&MAGIC) {
            return refuse(format!("not {}", expected.description()));
        }
        self.check_holds(offset, HEADER_BYTES as u64)?;
        let envelope: Envelope = bytemuck::pod_read_unaligned(&start);
        if envelope.checksum != envelope.expected_checksum() {
            return Err(self.damaged("its header fails its checksum"));
        }
        let known_flags = if expected == FileType::Filter { HAS_ANNEX | IS_COMPACT } else { 0 };
        match FileType::claimed_by(&start) {
            Some(found) if found != expected => {
                refuse(format!("{}, not {}", found.description(), expected.description()))
            }
            Some(_)
                if (1..=PAGED_VERSION).contains(&envelope.version)
                    && envelope.flags & !known_flags == 0 =>
            {
                let features = Features {
                    paged: envelope.version == PAGED_VERSION,
                    has_annex: envelope.flags & HAS_ANNEX != 0,
                    is_compact: envelope.flags & IS_COMPACT != 0,
                };
                Ok((bytemuck::cast(envelope.fields), features))
            }
            _ => refuse(format!(
                "written by a newer Bloomline (type {}, version {}, flags {:#x}); upgrade to read it",
                envelope.file_type, envelope.version, envelope.flags
            )),
        }
    }
}

pub(crate) fn write_envelope(
    file_type: FileType,
    Features { paged, has_annex, is_compact }: Features,
    fields: impl Pod,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut envelope = Envelope {
        magic: MAGIC,
        file_type: file_type as u16,
        version: if paged { PAGED_VERSION } else { 1 },
        flags: (u32::from(has_annex) * HAS_ANNEX) | (u32::from(is_compact) * IS_COMPACT),
        fields: bytemuck::cast(fields),
        checksum: 0,
    };
    envelope.checksum = envelope.expected_checksum();
    out.write_all(bytemuck::bytes_of(&envelope))
}

plain_data! {
    /// How keys are hashed, as both types of file store it.
    pub(crate) struct HashingFields {
        seed: [u8; 16],
        hash: u8,
        normalization: u8,
        kinds: u8,
        /// In a state only, whose key rule ends with the pattern and a slash.
        mask_kinds: u8,
        pattern_bytes: u16,
        unused: u16,
    }
}

impl HashingFields {
    pub(crate) fn new(hashing: Hashing, kinds: Kinds) -> Self {
        Self {
            seed: hashing.seed.to_le_bytes(),
            hash: hashing.algorithm as u8,
            normalization: hashing.normalization.to_bits(),
            kinds: kinds.0,
            mask_kinds: 0,
            pattern_bytes: 0,
            unused: 0,
        }
    }

    pub(crate) fn with_masks(self, masks: Masks) -> Self {
        let (mask_kinds, pattern) = masks.to_stored();
        Self { mask_kinds, pattern_bytes: pattern.len() as u16, ..self }
    }

    pub(crate) fn masks(&self, key_rule: &str) -> Result<Masks> {
        let rule = key_rule.strip_suffix('/').unwrap_or_default();
        let pattern = rule.get(rule.len().saturating_sub(self.pattern_bytes.into())..);
        Masks::from_stored(self.mask_kinds, pattern.unwrap_or_default())
    }

    pub(crate) fn decode(&self, stored: &Stored<'_>) -> Result<(Hashing, Kinds)> {
        let hash = HashAlgorithm::ALL.get(usize::from(self.hash));
        match (hash, Normalization::from_bits(self.normalization), self.kinds >> Kind::ALL.len()) {
            (Some(&algorithm), Some(normalization), 0) => {
                let seed = u128::from_le_bytes(self.seed);
                Ok((
                    Hashing { algorithm, seed, normalization, masks: Masks::default() },
                    Kinds(self.kinds),
                ))
            }
            _ => Err(Error::damaged(
                stored.origin,
                "it uses a hash or a kind of key from a newer Bloomline; upgrade to read it",
            )),
        }
    }
}

plain_data! {
    struct FilterFields {
        hashing: HashingFields,
        blocks: u64,
        /// In a compact filter, the bits of a fingerprint.
        blocks_per_key: u64,
        capacity: u64,
        rate: f64,
        /// Of the pieces' checksums, which ties the body to this header.
        body_checksum: u64,
        shape: StoredShape,
        annex_checksum: u64,
        /// In a compact filter only.
        shards: u64,
    }
}

/// Writes all that stands before a filter's blocks, with the word that ties it to them.
pub(crate) fn write_header(
    header: &Header,
    body_checksum: u64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Header { spec, capacity, rate, kinds, shape, .. } = *header;
    let (annex, has_annex) = (Annex::of(header), Annex::is_needed(&spec));
    let annex = &bytemuck::bytes_of(&annex)[..body_offset(&spec) - HEADER_BYTES];
    let fields = FilterFields {
        hashing: HashingFields::new(spec.hashing(), kinds),
        blocks: spec.blocks,
        blocks_per_key: spec.fingerprint_bits().unwrap_or(spec.blocks_per_key).into(),
        capacity,
        rate,
        body_checksum,
        shape: shape.to_stored(kinds),
        annex_checksum: if has_annex { xxh3_64(annex) } else { 0 },
        shards: spec.ribbon.map_or(0, |ribbon| ribbon.shards.into()),
    };
    write_envelope(
        FileType::Filter,
        Features { paged: spec.paged, has_annex, is_compact: spec.is_compact() },
        fields,
        out,
    )?;
    out.write_all(annex)
}

/// The index is the seed, so that pieces cannot trade places.
pub(super) fn piece_checksum(index: usize, piece: &[u8]) -> u64 {
    xxh3_64_with_seed(piece, index as u64)
}

fn piece_count(spec: &Spec) -> u64 {
    spec.blocks.div_ceil(PIECE_BLOCKS as u64)
}

/// Where the blocks start. A paged filter's pages are those of the file, and so of a map of it.
pub(crate) fn body_offset(spec: &Spec) -> usize {
    if spec.paged || Annex::is_needed(spec) {
        PAGE_BLOCKS as usize * BLOCK_BYTES
    } else {
        HEADER_BYTES
    }
}

pub(crate) fn image_bytes(spec: &Spec) -> u64 {
    body_offset(spec) as u64 + spec.bytes() + 8 * piece_count(spec)
}

/// The verified list of a stored filter's checksums.
pub(super) struct Checksums {
    of_pieces: Vec<u64>,
    /// The offset of the first piece.
    body: u64,
}

impl Checksums {
    pub(super) fn new(of_pieces: Vec<u64>, of_list: u64, body: u64, origin: &str) -> Result<Self> {
        if xxh3_64(bytemuck::cast_slice(&of_pieces)) != of_list {
            return Err(Error::damaged_file(origin, "its list of checksums fails its own"));
        }
        Ok(Self { of_pieces, body })
    }

    pub(super) fn pieces(&self) -> usize {
        self.of_pieces.len()
    }

    pub(super) fn compare(&self, index: usize, found: u64, origin: &str) -> Result<()> {
        if found == self.of_pieces[index] {
            return Ok(());
        }
        let start = self.piece_offset(index);
        Err(Error::damaged_file(
            origin,
            format_args!("the blocks from byte {start} fail their checksum"),
        ))
    }

    pub(super) fn verify(&self, index: usize, piece: &[u8], origin: &str) -> Result<()> {
        self.compare(index, piece_checksum(index, piece), origin)
    }

    pub(super) fn verify_all(&self, body: &[u8], origin: &str) -> Result<()> {
        let pieces = body.chunks(PIECE_BYTES).enumerate();
        map_pieces(pieces, |(index, piece)| self.verify(index, piece, origin)).into_iter().collect()
    }

    fn piece_offset(&self, index: usize) -> u64 {
        self.body + index as u64 * PIECE_BYTES as u64
    }
}

/// A stored filter whose header and checksums have been read, and whose blocks are all there.
pub(crate) struct Image<'a> {
    pub(crate) header: Header,
    stored: Stored<'a>,
    pub(super) checksums: Checksums,
}

impl<'a> Image<'a> {
    /// The header at `offset`, and the checksum that it gives for the body.
    pub(crate) fn read_header(stored: Stored<'a>, offset: u64) -> Result<(Header, u64)> {
        let (fields, Features { paged, has_annex, is_compact }): (FilterFields, _) =
            stored.read_envelope(offset, FileType::Filter)?;
        let (hashing, kinds) = fields.hashing.decode(&stored)?;
        let blocks_per_key = fields.blocks_per_key.try_into().unwrap_or(0);
        let spec = Spec::new(hashing, Layout { blocks: fields.blocks, blocks_per_key, paged });
        let mut header = Header {
            spec,
            capacity: fields.capacity,
            rate: fields.rate,
            kinds,
            shape: Shape::from_stored(fields.shape, kinds),
            tokens: Tokens::default(),
        };
        if is_compact {
            let ribbon = Ribbon::from_stored(fields.shards, fields.blocks_per_key, fields.blocks)
                .filter(|_| !paged);
            header = header.compacted(
                ribbon.ok_or_else(|| stored.damaged("its sizes do not add up"))?,
                fields.capacity,
            );
        }
        header.check_in_range().map_err(|error| stored.damaged(error))?;
        if has_annex {
            Self::read_annex(
                stored,
                offset + HEADER_BYTES as u64,
                fields.annex_checksum,
                &mut header,
            )?;
        }
        Ok((header, fields.body_checksum))
    }

    #[cold]
    fn read_annex(
        stored: Stored<'a>,
        offset: u64,
        checksum: u64,
        header: &mut Header,
    ) -> Result<()> {
        let annex: Annex = stored.read_vec(offset, 1)?[0];
        if xxh3_64(bytemuck::bytes_of(&annex)) != checksum {
            return Err(stored.damaged("its header fails its checksum"));
        }
        annex.add_to(header).map_err(|error| Error::damaged(stored.origin, error.to_string()))?;
        if Annex::is_needed(&header.spec) {
            Ok(())
        } else {
            Err(stored.damaged("its annex is empty"))
        }
    }

    /// How many bytes [`read_header`](Self::read_header) needs of a filter that has this `start`.
    pub(super) fn header_bytes(start: &[u8]) -> usize {
        let has_annex = start
            .get(offset_of!(Envelope, flags))
            .is_some_and(|&flags| u32::from(flags) & HAS_ANNEX != 0);
        HEADER_BYTES + if has_annex { size_of::<Annex>() } else { 0 }
    }

    pub(crate) fn at(stored: Stored<'a>, offset: u64) -> Result<Self> {
        let (header, body_checksum) = Self::read_header(stored, offset)?;
        let (header_end, body) =
            (offset + HEADER_BYTES as u64, offset + body_offset(&header.spec) as u64);
        if !Annex::is_needed(&header.spec) {
            Self::check_padding(&stored.read_vec(header_end, body - header_end)?, stored.origin)?;
        }
        let listed = stored.read_vec(body + header.spec.bytes(), piece_count(&header.spec))?;
        Ok(Self {
            header,
            stored,
            checksums: Checksums::new(listed, body_checksum, body, stored.origin)?,
        })
    }

    pub(super) fn check_padding(padding: &[u8], origin: &str) -> Result<()> {
        if padding.iter().any(|&byte| byte != 0) {
            return Err(Error::damaged_file(origin, "the padding after its header is not zero"));
        }
        Ok(())
    }

    /// The image that is all of `stored`.
    pub(crate) fn whole(stored: Stored<'a>) -> Result<Self> {
        let image = Self::at(stored, 0)?;
        stored.check_ends_at(image_bytes(&image.header.spec))?;
        Ok(image)
    }

    pub(crate) fn read_piece(&self, index: usize, piece: &mut [Block]) -> Result<()> {
        self.stored.read(self.checksums.piece_offset(index), piece)?;
        self.checksums.verify(index, bytemuck::cast_slice(piece), self.stored.origin)
    }

    pub(super) fn origin(&self) -> &str {
        self.stored.origin
    }

    pub(super) fn read_blocks(&self) -> Result<Blocks> {
        let mut blocks = Blocks::zeroed(self.header.spec.blocks)?;
        map_pieces(blocks.chunks_mut(PIECE_BLOCKS).enumerate(), |(index, piece)| {
            self.read_piece(index, piece)
        })
        .into_iter()
        .collect::<Result<()>>()?;
        Ok(blocks)
    }

    pub(crate) fn load(&self) -> Result<BloomFilter> {
        if self.header.spec.is_compact() {
            let advice = "load it as a CompactFilter, or in a way that takes either type";
            return Err(Error::Mismatch(format!("{}: a compact filter; {advice}", self.origin())));
        }
        BloomFilter::from_parts(self.header, self.read_blocks()?)
    }
}

pub(super) fn write_image(
    header: &Header,
    blocks: &[Block],
    mut out: impl Write,
) -> io::Result<()> {
    let pieces = bytemuck::cast_slice(blocks).chunks(PIECE_BYTES).enumerate();
    let checksums = map_pieces(pieces, |(index, piece)| piece_checksum(index, piece));
    let checksums: &[u8] = bytemuck::cast_slice(&checksums);
    write_header(header, xxh3_64(checksums), &mut out)?;
    out.write_all(bytemuck::cast_slice(blocks))?;
    out.write_all(checksums)
}

pub(super) fn to_bytes(header: &Header, blocks: &[Block]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(image_bytes(&header.spec) as usize);
    write_image(header, blocks, &mut bytes).expect("a Vec takes every write");
    bytes
}

impl BloomFilter {
    /// Writes the bytes of a filter file to `out`.
    pub fn write_to(&self, out: impl Write) -> io::Result<()> {
        write_image(&self.header, &self.blocks, out)
    }

    /// The bytes of a filter file.
    pub fn to_bytes(&self) -> Vec<u8> {
        to_bytes(&self.header, &self.blocks)
    }

    /// Verifies and copies the bytes of a filter file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Image::whole(Stored::in_memory(&bytes))?.load()
    }
}

/// As the bytes of a filter file.
#[cfg(feature = "serde")]
impl serde::Serialize for BloomFilter {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.to_bytes())
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for BloomFilter {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes: std::borrow::Cow<'de, [u8]> = serde_bytes::deserialize(deserializer)?;
        Self::from_bytes(&bytes).map_err(serde::de::Error::custom)
    }
}
