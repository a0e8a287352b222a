//! What sort of value one key is, and each of its parts: the unit that a [`Shape`](super::Shape) sums up.

/// A set of sorts of value. These bits are part of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sorts(pub(crate) u16);

impl Sorts {
    /// The lengths that digests and UUIDs have as raw bytes, or for 32 and 64, also as hex.
    const BYTES_16: u16 = 1;
    const BYTES_20: u16 = 1 << 1;
    const BYTES_32: u16 = 1 << 2;
    const BYTES_64: u16 = 1 << 3;
    /// The lengths that they have only as text: 36, 40 and 128.
    const SPELT_OUT: u16 = 1 << 4;
    /// Any other length. It comes with every other bit of [`STRING`](Self::STRING), so that once a
    /// filter has it, no string needs a look.
    pub(crate) const ANY_LENGTH: u16 = 1 << 5;
    /// A string of a digest's length that is not text.
    pub(crate) const RAW: u16 = 1 << 6;
    pub(crate) const NULL: u16 = 1 << 7;
    pub(crate) const BOOLEAN: u16 = 1 << 8;
    pub(crate) const INTEGER: u16 = 1 << 9;
    pub(crate) const WHOLE_FLOAT: u16 = 1 << 10;
    /// A float that an `f32` holds exactly, and that is not whole.
    pub(crate) const NARROW_FLOAT: u16 = 1 << 11;
    /// A float that only an `f64` holds.
    pub(crate) const WIDE_FLOAT: u16 = 1 << 12;
    pub(crate) const DECIMAL: u16 = 1 << 13;
    pub(crate) const TIME: u16 = 1 << 14;
    /// A sequence, a map, or whatever else no field of a file can stand for.
    pub(crate) const NESTED: u16 = 1 << 15;

    pub(crate) const LENGTHS: u16 = Self::RAW - 1;
    pub(crate) const HEX_LENGTHS: u16 = Self::BYTES_32 | Self::BYTES_64 | Self::SPELT_OUT;
    pub(crate) const STRING: u16 = Self::LENGTHS | Self::RAW;
    pub(crate) const FLOAT: u16 = Self::WHOLE_FLOAT | Self::NARROW_FLOAT | Self::WIDE_FLOAT;

    #[inline(always)]
    pub(crate) fn has(self, any: u16) -> bool {
        self.0 & any != 0
    }
}

/// One value's [`Sorts`], in five bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sort(u8);

impl Sort {
    const BITS: u32 = 5;

    /// From 1 to 4 a string has a raw digest's length, and 4 more says that it is not text.
    const SPELT_OUT: Self = Self(9);
    pub(crate) const ORDINARY_STRING: Self = Self(10);
    pub(crate) const NULL: Self = Self(11);
    pub(crate) const BOOLEAN: Self = Self(12);
    pub(crate) const INTEGER: Self = Self(13);
    /// From 14 to 17 it is a float: 1 more if it is whole, and 2 more if it is wide.
    const NARROW_FLOAT: Self = Self(14);
    pub(crate) const DECIMAL: Self = Self(18);
    pub(crate) const TIME: Self = Self(19);
    pub(crate) const NESTED: Self = Self(20);

    #[inline(always)]
    pub(crate) fn sorts(self) -> Sorts {
        use Sorts as S;
        const SORTS: [u16; 1 << Sort::BITS] = {
            let mut sorts = [0; 1 << Sort::BITS];
            let listed = [
                0,
                S::BYTES_16,
                S::BYTES_20,
                S::BYTES_32,
                S::BYTES_64,
                S::BYTES_16 | S::RAW,
                S::BYTES_20 | S::RAW,
                S::BYTES_32 | S::RAW,
                S::BYTES_64 | S::RAW,
                S::SPELT_OUT,
                S::STRING,
                S::NULL,
                S::BOOLEAN,
                S::INTEGER,
                S::NARROW_FLOAT,
                S::WHOLE_FLOAT,
                S::WIDE_FLOAT,
                S::WHOLE_FLOAT | S::WIDE_FLOAT,
                S::DECIMAL,
                S::TIME,
                S::NESTED,
            ];
            sorts.split_at_mut(listed.len()).0.copy_from_slice(&listed);
            sorts
        };
        Sorts(SORTS[usize::from(self.0) % SORTS.len()])
    }

    /// That of a string, if its bytes are text.
    #[inline(always)]
    pub(crate) fn of_length(length: usize) -> Self {
        const BY_LENGTH: [Sort; 130] = {
            let mut sorts = [Sort::ORDINARY_STRING; 130];
            (sorts[16], sorts[20], sorts[32], sorts[64]) = (Sort(1), Sort(2), Sort(3), Sort(4));
            (sorts[36], sorts[40], sorts[128]) =
                (Sort::SPELT_OUT, Sort::SPELT_OUT, Sort::SPELT_OUT);
            sorts
        };
        BY_LENGTH[length.min(BY_LENGTH.len() - 1)]
    }

    #[inline(always)]
    pub(crate) fn may_be_raw(self) -> bool {
        self.0 <= 4
    }

    #[inline(always)]
    pub(crate) fn of_string(bytes: &[u8]) -> Self {
        let sort = Self::of_length(bytes.len());
        match bytes.first_chunk().filter(|_| sort.may_be_raw()) {
            Some(&start) => Self(sort.0 + 4 * u8::from(is_not_text(start))),
            None => sort,
        }
    }

    pub(crate) fn of_float(value: f64) -> Self {
        let is_whole =
            value.is_finite() && (value.abs() >= 2f64.powi(53) || value as i64 as f64 == value);
        let is_wide = f64::from(value as f32) != value && !value.is_nan();
        Self(Self::NARROW_FLOAT.0 + u8::from(is_whole) + 2 * u8::from(is_wide))
    }
}

/// Whether these bytes have a NUL, a continuation byte after ASCII or at the start, or a leading byte
/// with no continuation. That is so of all but about one in 3,000 random starts, and of no text.
#[inline(always)]
fn is_not_text(start: [u8; 16]) -> bool {
    const ONES: u128 = u128::MAX / 0xFF;
    let bytes = u128::from_le_bytes(start);
    let high = bytes & ONES << 7;
    let (leading, continuing) = (high & bytes << 1, high & !(bytes << 1));
    let has_zero = bytes.wrapping_sub(ONES) & !bytes & ONES << 7;
    (continuing & !(high << 8)) | (leading << 8 & !continuing) | has_zero != 0
}

/// The sort of a key, or of each part of a tuple. It fits the padding of a digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Form([u8; 6]);

impl Form {
    /// The parts of a tuple that are told apart. The last stands for all from there on.
    pub(crate) const PARTS: usize = 9;

    const TUPLE: u64 = 1 << (Sort::BITS * Self::PARTS as u32);

    /// Of a digest that was made from its bits alone.
    pub(crate) const UNKNOWN: Self = Self([0; 6]);

    #[inline(always)]
    fn from_bits(bits: u64) -> Self {
        Self(*bits.to_le_bytes().first_chunk().expect("a word has six bytes"))
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        let [a, b, c, d, e, f] = self.0;
        u64::from_le_bytes([a, b, c, d, e, f, 0, 0])
    }

    #[inline(always)]
    pub(crate) fn single(sort: Sort) -> Self {
        Self::from_bits(sort.0.into())
    }

    #[inline]
    pub(crate) fn tuple(mut parts: impl Iterator<Item = Sort>) -> Self {
        let places = (0..Self::PARTS as u32 - 1).map(|place| place * Sort::BITS);
        let first =
            places.zip(&mut parts).fold(0, |bits, (shift, sort)| bits | u64::from(sort.0) << shift);
        let rest = parts.reduce(|common, sort| match (common, sort) {
            _ if common == sort => sort,
            (Sort::NULL, other) | (other, Sort::NULL) => other,
            _ if [common, sort].iter().all(|it| it.sorts().has(Sorts::STRING)) => {
                Sort::ORDINARY_STRING
            }
            _ => Sort::NESTED,
        });
        let rest =
            u64::from(rest.map_or(0, |sort| sort.0)) << ((Self::PARTS as u32 - 1) * Sort::BITS);
        Self::from_bits(Self::TUPLE | first | rest)
    }

    /// `None` for a tuple, and if it is unknown.
    #[inline(always)]
    pub(crate) fn as_single(self) -> Option<Sort> {
        (1..Self::TUPLE).contains(&self.bits()).then_some(Sort(self.0[0]))
    }

    pub(crate) fn parts(self) -> impl Iterator<Item = Sort> {
        let part =
            move |place| Sort((self.bits() >> (place * Sort::BITS)) as u8 % (1 << Sort::BITS));
        (0..Self::PARTS as u32).map(part).take_while(|sort| sort.0 != 0)
    }
}
