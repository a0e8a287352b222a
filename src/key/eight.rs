//! Eight neighbouring keys at once, from a batch whose layout is known only at run time.

/// What a batch says of the eight keys from some position. Asking for each key by itself would
/// repeat the choice of layout, and branch on each null.
#[doc(hidden)]
#[derive(Debug)]
pub enum Eight<'a> {
    /// Ask for each key, and see whether they are alike.
    Unknown,
    /// They have to be hashed one by one.
    Unlike,
    /// A lane with no bit in `occupied` holds any value.
    Integers { words: [u64; 8], signed: bool, occupied: u8 },
    /// A lane with no bit in `occupied` repeats one that has.
    Texts { texts: [&'a [u8]; 8], occupied: u8 },
}

impl<'a> Eight<'a> {
    /// The little-endian integers of `width` bytes that `bytes` start with.
    #[inline(always)]
    pub fn integers(bytes: &[u8], width: usize, signed: bool, occupied: u8) -> Self {
        #[inline(always)]
        fn widened<const N: usize>(bytes: &[u8], signed: bool) -> [u64; 8] {
            let (mut words, items) = ([0; 8], &bytes.as_chunks::<N>().0[..8]);
            let sign = u64::from(signed) << (8 * N - 1);
            for (word, item) in words.iter_mut().zip(items) {
                let mut wide = [0; 8];
                wide[..N].copy_from_slice(item);
                *word = (u64::from_le_bytes(wide) ^ sign).wrapping_sub(sign);
            }
            words
        }
        let words = match width {
            8 => widened::<8>(bytes, false),
            4 => widened::<4>(bytes, signed),
            2 => widened::<2>(bytes, signed),
            1 => widened::<1>(bytes, signed),
            _ => return Self::Unlike,
        };
        Self::Integers { words, signed, occupied }
    }

    /// The address of the item to prefetch, for items that are `stride` bytes apart and are now
    /// read at `next`. It may be past their end.
    #[inline(always)]
    pub fn ahead_of(next: *const u8, stride: isize) -> *const u8 {
        next.wrapping_offset(stride.wrapping_mul(256))
    }

    /// Eight bits of a bitmap, from the one at `first`.
    #[inline(always)]
    pub fn bits_at(bitmap: &[u8], first: usize) -> u8 {
        let pair = u16::from_le_bytes([bitmap[first / 8], bitmap[first.div_ceil(8)]]);
        (pair >> (first % 8)) as u8
    }

    /// The texts of the lanes that `occupied` has a bit for; `text` is asked for no other.
    #[inline(always)]
    pub fn texts(occupied: u8, text: impl Fn(usize) -> &'a [u8]) -> Self {
        // Spelt out, so that nothing is left out of line.
        macro_rules! texts {
            ($lanes:expr) => { texts!($lanes; 0 1 2 3 4 5 6 7) };
            ($lanes:expr; $($at:literal)+) => { [$(text(usize::from($lanes[$at]) % 8)),+] };
        }
        let texts = match occupied {
            0 => return Self::Unlike,
            u8::MAX => texts!([0u8, 1, 2, 3, 4, 5, 6, 7]),
            _ => texts!(stand_ins(occupied)),
        };
        Self::Texts { texts, occupied }
    }
}

/// For each lane, itself if `occupied` has its bit, and else the first that has.
#[inline(always)]
pub(crate) fn stand_ins(occupied: u8) -> [u8; 8] {
    const STAND_INS: [[u8; 8]; 256] = {
        let mut table = [[0; 8]; 256];
        let mut index = 8;
        while index < 256 * 8 {
            let (occupied, lane) = (index / 8, index % 8);
            let first = usize::trailing_zeros(occupied) as usize;
            table[occupied][lane] = if occupied >> lane & 1 == 1 { lane } else { first } as u8;
            index += 1;
        }
        table
    };
    STAND_INS[usize::from(occupied)]
}
