//! A filter as `docs/format.md` and `docs/keys.md` describe it: one bit at a time, sharing no code
//! with the library.

use bloomline::{Canonical, HashAlgorithm, Header, Key};
use siphasher::sip128::SipHasher24;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128_with_seed};

/// A key of any kind, so that one set of kernels serves a whole test.
#[derive(Clone, Debug)]
pub enum Sample {
    Bytes(Vec<u8>),
    Unsigned(u64),
    Signed(i64),
    Wide(i128),
    Pair((Vec<u8>, i64)),
}

impl Key for Sample {
    fn canonical(&self) -> Canonical<'_> {
        match self {
            Self::Bytes(key) => key.canonical(),
            Self::Unsigned(key) => key.canonical(),
            Self::Signed(key) => key.canonical(),
            Self::Wide(key) => key.canonical(),
            Self::Pair(key) => key.canonical(),
        }
    }
}

pub const TEXT: usize = 0;
pub const INTEGER: usize = 1;
pub const STRUCTURED: usize = 2;

pub fn hash(algorithm: HashAlgorithm, seed: u128, kind: usize, bytes: &[u8]) -> u128 {
    let seed = seed ^ [0, 0x6A09_E667_F3BC_C908, 0xBB67_AE85_84CA_A73B][kind];
    let seed64 = seed as u64 ^ (seed >> 64) as u64;
    let seed32 = seed64 as u32 ^ (seed64 >> 32) as u32;
    match algorithm {
        HashAlgorithm::Xxh3 => xxh3_128_with_seed(bytes, seed64),
        HashAlgorithm::Murmur3 => {
            murmur3::murmur3_x64_128(&mut &*bytes, seed32 | 0x8000_0000).unwrap()
        }
        HashAlgorithm::SipHash => u128::from_le_bytes(
            SipHasher24::new_with_key(&seed.to_le_bytes()).hash(bytes).as_bytes(),
        ),
        other => panic!("no reference for {other}"),
    }
}

/// One value of a structured key.
pub fn value(tag: u8, payload: &[u8]) -> Vec<u8> {
    [&[tag][..], &(payload.len() as u64).to_le_bytes(), payload].concat()
}

/// The block of a key's entry `index` in a flat table.
pub fn block_of(digest: u128, index: u32, blocks: u64) -> usize {
    let (h1, h2) = (digest as u64, (digest >> 64) as u64);
    let fraction = h1.wrapping_add(h2.rotate_left(32).wrapping_mul(index.into()));
    ((u128::from(fraction) * u128::from(blocks)) >> 64) as usize
}

const INTEGER_SORT: u16 = 1 << 9;

fn sorts_of_string(bytes: &[u8]) -> u16 {
    let Some(digest) = [16, 20, 32, 64].iter().position(|&length| length == bytes.len()) else {
        return if [36, 40, 128].contains(&bytes.len()) { 1 << 4 } else { 0x7F };
    };
    let is_raw = (0..16).any(|at| {
        let before = if at == 0 { 0 } else { bytes[at - 1] };
        let continues = (0x80..0xC0).contains(&bytes[at]);
        bytes[at] == 0 || (continues && before < 0x80) || (!continues && before >= 0xC0)
    });
    1 << digest | u16::from(is_raw) << 6
}

pub struct Reference {
    header: Header,
    kinds: u8,
    shape: [u16; 12],
    body: Vec<u8>,
}

impl Reference {
    /// An empty filter. It does not normalise text.
    pub fn new(header: Header) -> Self {
        Self { header, kinds: 0, shape: [0; 12], body: vec![0; header.spec.blocks as usize * 64] }
    }

    fn digest(&self, key: &Sample) -> (usize, u128) {
        let spec = self.header.spec;
        let hashed = |kind, bytes: &[u8]| hash(spec.hash, spec.seed, kind, bytes);
        let integer = |value: i128| {
            let digest = if (i64::MIN.into()..=u64::MAX.into()).contains(&value) {
                hashed(INTEGER, &(value as u64).to_le_bytes())
            } else {
                hashed(INTEGER, &value.unsigned_abs().to_le_bytes())
            };
            (INTEGER, if value < 0 { digest.rotate_left(64) } else { digest })
        };
        match key {
            Sample::Bytes(bytes) => (TEXT, hashed(TEXT, bytes)),
            Sample::Unsigned(key) => integer((*key).into()),
            Sample::Signed(key) => integer((*key).into()),
            Sample::Wide(key) => integer(*key),
            Sample::Pair((bytes, number)) => {
                let items = [value(7, bytes), value(3, number.to_string().as_bytes())];
                (STRUCTURED, hashed(STRUCTURED, &value(8, &items.concat())))
            }
        }
    }

    /// The bits of a key, counted from the start of the body.
    fn bits(&self, digest: u128) -> Vec<usize> {
        let (spec, mut bits) = (self.header.spec, Vec::new());
        let mut pattern = (digest >> 64) as u64;
        for index in 0..spec.blocks_per_key {
            let block = if spec.paged {
                block_of(digest, 0, spec.blocks / 64) * 64 + (pattern >> 10) as usize % 64
            } else {
                block_of(digest, index, spec.blocks)
            };
            for word in 0..8 {
                bits.push(block * 512 + word * 64 + (pattern >> (58 - 6 * word)) as usize % 64);
            }
            pattern = (pattern ^ digest as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        }
        bits
    }

    pub fn contains(&self, key: &Sample) -> bool {
        self.bits(self.digest(key).1).iter().all(|bit| self.body[bit / 8] >> (bit % 8) & 1 == 1)
    }

    /// Returns whether the key was new.
    pub fn insert(&mut self, key: &Sample) -> bool {
        let (new, (kind, digest)) = (!self.contains(key), self.digest(key));
        self.kinds |= 1 << kind;
        match key {
            Sample::Bytes(bytes) => self.shape[0] |= sorts_of_string(bytes),
            Sample::Pair((bytes, _)) => {
                self.shape[1] |= sorts_of_string(bytes);
                self.shape[2] |= INTEGER_SORT;
                self.shape[10] |= 1 << 2;
            }
            _ => self.shape[0] |= INTEGER_SORT,
        }
        self.shape[11] = 1;
        for bit in self.bits(digest) {
            self.body[bit / 8] |= 1 << (bit % 8);
        }
        new
    }

    pub fn file(&self) -> Vec<u8> {
        let Header { spec, capacity, rate, .. } = self.header;
        let checksums: Vec<u8> = (0..)
            .zip(self.body.chunks(2 << 20))
            .flat_map(|(index, piece)| xxh3_64_with_seed(piece, index).to_le_bytes())
            .collect();
        let mut file = b"\x89BLOOML\n\x01\0\x01\0\0\0\0\0".to_vec();
        file[10] += u8::from(spec.paged);
        file.extend(spec.seed.to_le_bytes());
        file.extend([spec.hash as u8, 0, self.kinds, 0, 0, 0, 0, 0]);
        let fields = [
            spec.blocks,
            spec.blocks_per_key.into(),
            capacity,
            rate.to_bits(),
            xxh3_64(&checksums),
        ];
        file.extend(fields.iter().flat_map(|field| field.to_le_bytes()));
        file.extend(self.shape.iter().flat_map(|word| word.to_le_bytes()));
        file.resize(120, 0);
        file.extend(xxh3_64(&file).to_le_bytes());
        file.resize(if spec.paged { 4096 } else { 128 }, 0);
        [&file[..], &self.body, &checksums].concat()
    }
}

/// Whether the file of a compact filter with no annex holds a digest.
pub fn compact_contains(file: &[u8], digest: u128) -> bool {
    let word = |at: usize| u64::from_le_bytes(file[at..at + 8].try_into().unwrap());
    let (blocks, bits, shards) = (word(40), word(48), word(112));
    let stripes = (blocks - (shards + 1).div_ceil(16)) / bits;
    let first_slot = |shard: u64| {
        let stored = word((128 + 64 * stripes * bits + 4 * shard) as usize) as u32;
        shard * (512 * stripes / shards) + u64::from(stored) - (1 << 31)
    };
    let bit_of = |slot: u64, bit: u64| {
        let (plane, run) = (bit / 8 * 8, slot % 512 / 64);
        let index = 8 * (slot / 512 * bits + plane) + run * (bits - plane).min(8) + bit % 8;
        word(128 + 8 * index as usize) >> (slot % 64) & 1
    };

    let (h1, h2) = (digest as u64, (digest >> 64) as u64);
    let shard = ((h1 >> 32) * shards) >> 32;
    let size = first_slot(shard + 1) - first_slot(shard);
    let mixed = h1.wrapping_mul(size.wrapping_mul(0x9E37_79B9_7F4A_7C15) | 1);
    let start = (((mixed >> 32) * (size - 31)) >> 32).clamp(16, size - 48) - 16;
    let coefficients = (h2 ^ mixed) | 1;
    let fingerprint = (h1 ^ h2.rotate_left(32)).wrapping_mul(0xBB67_AE85_84CA_A73B) >> 14;
    (0..bits).all(|bit| {
        let picked = (0..64).filter(|place| coefficients >> place & 1 == 1);
        let sum: u64 = picked.map(|place| bit_of(first_slot(shard) + start + place, bit)).sum();
        sum % 2 == fingerprint >> bit & 1
    })
}
