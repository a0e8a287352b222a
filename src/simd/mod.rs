//! Eight 64-bit lanes behind one trait, and the only place that chooses an instruction set.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;
mod xxh3;
#[cfg(target_arch = "x86_64")]
mod xxh3_short;

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use xxh3::{MEDIUM_BYTES, xxh3_128_of_medium, xxh3_128_of_words};

use crate::block::{AtomicBlock, WORDS};
use crate::error::{Error, Result};

/// A back end. Holding a value of one proves that the CPU supports it.
///
/// A vector is either one block or one value from each of eight keys. Everything between
/// [`Kernel::run`] and these methods must be `#[inline(always)]`, closures too: a function that
/// is left out of line is compiled without the instruction set.
pub(crate) trait Lanes: Copy {
    type Vector: Copy + bytemuck::Pod;

    /// Whether its multiplications are fast enough to beat hashing keys one by one.
    const HASHES_ACROSS: bool = true;

    /// Whether [`compress`](Self::compress) is too quick to be worth a branch around it.
    const COMPRESSES_AT_ONCE: bool = false;

    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn or(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn xor(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn shl(self, a: Self::Vector, bits: u32) -> Self::Vector;
    fn shr(self, a: Self::Vector, bits: u32) -> Self::Vector;

    /// The products of the low 32 bits of each lane.
    fn mul_halves(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// The bit that `pattern` picks in each word of a block.
    fn mask(self, pattern: u64) -> Self::Vector;

    /// Whether `block` has every bit of `mask`, which has one bit in each word.
    fn covers(self, block: Self::Vector, mask: Self::Vector) -> bool;

    #[inline(always)]
    fn load(self, words: [u64; WORDS]) -> Self::Vector {
        bytemuck::cast(words)
    }

    #[inline(always)]
    fn store(self, vector: Self::Vector) -> [u64; WORDS] {
        bytemuck::cast(vector)
    }

    /// Reads a block whose bits another thread may be setting.
    ///
    /// A vector load of it is a data race in Rust, but not in assembly, where it does nothing that
    /// relaxed loads of the words could not: however it is torn, it gives every bit that was set
    /// before it began, and only bits that are set.
    #[inline(always)]
    fn load_shared(self, block: &AtomicBlock) -> Self::Vector {
        self.load(block.words())
    }

    /// Writes a block that other threads may be reading, as a series of relaxed stores could.
    /// `words` must have every bit that the block has.
    #[inline(always)]
    fn store_shared(self, block: &AtomicBlock, words: Self::Vector) {
        for (word, bits) in block.0.iter().zip(self.store(words)) {
            word.store(bits, Relaxed);
        }
    }

    #[inline(always)]
    fn splat(self, word: u64) -> Self::Vector {
        self.load([word; WORDS])
    }

    /// One bit for each of eight blocks that [`covers`](Self::covers) its mask.
    #[inline(always)]
    fn covers_each(
        self,
        mut block_and_mask: impl FnMut(usize) -> (Self::Vector, Self::Vector),
    ) -> u8 {
        let mut covering = 0u32;
        for lane in (0..WORDS).rev() {
            let (block, mask) = block_and_mask(lane);
            covering = 2 * covering + u32::from(self.covers(block, mask));
        }
        covering as u8
    }

    /// The first and the second little-endian word of each lane's 16 bytes.
    #[inline(always)]
    fn load_pairs(self, pairs: [&[u8; 16]; WORDS]) -> (Self::Vector, Self::Vector) {
        let pairs = pairs.map(|pair| u128::from_le_bytes(*pair));
        (self.load(pairs.map(|pair| pair as u64)), self.load(pairs.map(|pair| (pair >> 64) as u64)))
    }

    /// The halves of xxh3-128 of those texts that have 1 to 16 bytes, and one bit for each of them.
    /// `None` if hashing them one by one is as fast.
    #[inline(always)]
    fn xxh3_128_of_short(self, _: [&[u8]; WORDS], _seed: u64) -> Option<(xxh3::State<Self>, u8)> {
        None
    }

    /// The lanes of `a` and `b` by turns.
    #[inline(always)]
    fn interleave(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2] {
        let (a, b) = (self.store(a), self.store(b));
        let pairs: [[u64; 2]; WORDS] = std::array::from_fn(|lane| [a[lane], b[lane]]);
        let [front, back]: [[u64; WORDS]; 2] = bytemuck::cast(pairs);
        [self.load(front), self.load(back)]
    }

    /// Each lane of `a` shifted by that of `bits`, which is below 64.
    #[inline(always)]
    fn shl_each(self, a: Self::Vector, bits: Self::Vector) -> Self::Vector {
        self.zip(a, bits, |a, bits| a << (bits % 64))
    }

    /// Each lane of `a` shifted by that of `bits`, which is below 64.
    #[inline(always)]
    fn shr_each(self, a: Self::Vector, bits: Self::Vector) -> Self::Vector {
        self.zip(a, bits, |a, bits| a >> (bits % 64))
    }

    #[inline(always)]
    fn min(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        self.zip(a, b, u64::min)
    }

    /// 1 in each lane that has an odd number of bits, and 0 in the others.
    #[inline(always)]
    fn parity(self, a: Self::Vector) -> Self::Vector {
        const NIBBLE_ONES: u64 = u64::MAX / 15;
        let pairs = self.xor(a, self.shl(a, 1));
        let nibbles = self.and(self.xor(pairs, self.shl(pairs, 2)), self.splat(NIBBLE_ONES << 3));
        // The product adds up the top bits of all nibbles in its own top bit.
        self.shr(self.mul_low(nibbles, self.splat(NIBBLE_ONES)), 63)
    }

    /// An operation on each pair of lanes, for the compiler to find the instructions of.
    #[inline(always)]
    fn zip(self, a: Self::Vector, b: Self::Vector, join: impl Fn(u64, u64) -> u64) -> Self::Vector {
        let (mut a, b) = (self.store(a), self.store(b));
        for lane in 0..WORDS {
            a[lane] = join(a[lane], b[lane]);
        }
        self.load(a)
    }

    /// One bit for each lane that is below `limit`.
    #[inline(always)]
    fn below(self, a: Self::Vector, limit: u64) -> u8 {
        self.store(a).iter().rev().fold(0, |lanes, &word| lanes << 1 | u8::from(word < limit))
    }

    /// Writes the lanes that `chosen` has a bit for to the start of `out`, and anything after them.
    #[inline(always)]
    fn compress(self, a: Self::Vector, chosen: u8, out: &mut [u64; WORDS]) {
        let mut end = 0;
        for (lane, word) in self.store(a).into_iter().enumerate() {
            out[end % WORDS] = word;
            end += usize::from(chosen >> lane & 1);
        }
    }

    /// One bit for each byte that is `needle`.
    fn find_byte(self, bytes: &[u8; 64], needle: u8) -> u64;

    /// One bit for each byte that is from `first` to `last`.
    fn find_range(self, bytes: &[u8; 64], first: u8, last: u8) -> u64;

    /// Writes `first` plus the index of each set bit to the start of `out`, and anything after them.
    #[inline(always)]
    fn list_bits(self, mut bits: u64, first: u32, out: &mut [u32; 64]) {
        // Four at a time whether there are so many or not, so that a few bits cost no wrong branch.
        for burst in out.as_chunks_mut::<4>().0 {
            for index in burst {
                *index = first + bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
            }
            if bits == 0 {
                break;
            }
        }
    }

    /// The low 64 bits of each product.
    #[inline(always)]
    fn mul_low(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        let cross =
            self.add(self.mul_halves(self.shr(a, 32), b), self.mul_halves(a, self.shr(b, 32)));
        self.add(self.mul_halves(a, b), self.shl(cross, 32))
    }

    /// `a`, hidden from the optimiser, which would otherwise recognise
    /// [`mul_wide`](Self::mul_wide) and turn it back into eight scalar multiplications.
    #[inline(always)]
    fn opaque(self, a: Self::Vector) -> Self::Vector {
        a
    }

    /// The low and high 64 bits of each product, by long multiplication in 32-bit digits.
    #[inline(always)]
    fn mul_wide(self, a: Self::Vector, b: Self::Vector) -> (Self::Vector, Self::Vector) {
        let low_half = self.splat(u32::MAX.into());
        let (a_high, b_high) = (self.shr(a, 32), self.shr(b, 32));
        let bottom = self.mul_halves(a, b);
        let left = self.opaque(self.add(self.mul_halves(a_high, b), self.shr(bottom, 32)));
        let middle = self.add(self.mul_halves(a, b_high), self.and(left, low_half));
        let carries = self.add(self.shr(left, 32), self.shr(middle, 32));
        let low = self.or(self.shl(middle, 32), self.and(bottom, low_half));
        (low, self.add(self.mul_halves(a_high, b_high), carries))
    }
}

/// Work that is compiled once for each back end.
pub(crate) trait Kernel {
    type Output;

    fn run(self, lanes: impl Lanes) -> Self::Output;
}

/// An instruction set for the probe loops. Every level sets the same bits.
///
/// Filters use the best level that the CPU has, unless the environment variable `BLOOMLINE_SIMD`
/// names another or [`set_simd_level`](crate::BloomFilter::set_simd_level) is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SimdLevel {
    /// Whatever the compile target guarantees: SSE2 on x86-64, NEON on AArch64.
    Portable,
    /// AVX2 with BMI2.
    Avx2,
    /// AVX-512 F, DQ, VL and BW.
    Avx512,
}

impl SimdLevel {
    const ALL: [Self; 3] = [Self::Portable, Self::Avx2, Self::Avx512];

    /// The levels that this CPU can run, slowest first.
    pub fn supported() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|&level| Backend::new(level).is_ok())
    }

    /// The name that [`FromStr`] and `BLOOMLINE_SIMD` take.
    pub fn name(self) -> &'static str {
        ["portable", "avx2", "avx512"][self as usize]
    }
}

impl fmt::Display for SimdLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for SimdLevel {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|level| level.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| {
            Error::InvalidParameter(format!(
                "no SIMD level {name:?}; choose portable, avx2 or avx512"
            ))
        })
    }
}

/// A back end that this CPU supports.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Backend {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
}

impl Backend {
    pub(crate) fn new(level: SimdLevel) -> Result<Self> {
        let backend = match level {
            SimdLevel::Portable => Some(Self::Portable),
            #[cfg(target_arch = "x86_64")]
            SimdLevel::Avx2 => avx2::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            SimdLevel::Avx512 => avx512::Avx512::detect().map(Self::Avx512),
            #[cfg(not(target_arch = "x86_64"))]
            _ => None,
        };
        backend.ok_or_else(|| Error::InvalidParameter(format!("this CPU does not support {level}")))
    }

    /// The level that `BLOOMLINE_SIMD` names, or else the best one.
    pub(crate) fn preferred() -> Result<Self> {
        static PREFERRED: LazyLock<Result<Backend>> =
            LazyLock::new(|| match std::env::var("BLOOMLINE_SIMD") {
                Ok(name) if !name.is_empty() => Backend::new(name.parse()?),
                _ => Backend::new(SimdLevel::supported().last().unwrap_or(SimdLevel::Portable)),
            });
        PREFERRED
            .as_ref()
            .copied()
            .map_err(|error| Error::InvalidParameter(format!("BLOOMLINE_SIMD: {error}")))
    }

    pub(crate) fn level(self) -> SimdLevel {
        match self {
            Self::Portable => SimdLevel::Portable,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => SimdLevel::Avx2,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => SimdLevel::Avx512,
        }
    }

    #[inline(always)]
    pub(crate) fn run<K: Kernel>(self, kernel: K) -> K::Output {
        match self {
            Self::Portable => portable::Portable.run(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(lanes) => lanes.run(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(lanes) => lanes.run(kernel),
        }
    }
}

/// Starts loading the cache line at `address` into L1.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is only a hint; it never faults, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
