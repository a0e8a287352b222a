//! The few layouts that the engine's kernels are compiled for.

use arrow_array::{BinaryArray, BinaryViewArray, FixedSizeBinaryArray, LargeBinaryArray};
use arrow_buffer::NullBuffer;
use bloomline::{Canonical, Digest, Key, Keys, Kind, Kinds};

use super::strided::Strided;

pub enum Batch {
    Integers(Integers),
    Strings(Strings),
    Hashed(Vec<Option<Digest>>),
}

/// Evaluates `$call` with `$list` bound to batches of one variant, as the fastest [`Keys`] that all
/// of them can be.
macro_rules! with_key_lists {
    ($batches:expr, |$list:ident| $call:expr) => {
        $crate::column::with_key_lists!(@try $batches, $list, $call;
            Integers(it) => it.dense::<8>(),
            Integers(it) => it.dense::<4>(),
            Integers(it) => it.spaced(),
            Integers(it) => Some(it),
            Strings(it) => it.dense(),
            Strings(it) => it.dense_large(),
            Strings(it) => Some(it),
            Hashed(it) => Some(it)
        )
    };
    (@try $batches:expr, $list:ident, $call:expr; $($variant:ident($it:ident) => $form:expr),+) => {
        $(if let Some($list) = $batches
            .iter()
            .map(|batch| if let $crate::column::Batch::$variant($it) = batch { $form } else { None })
            .collect::<Option<Vec<_>>>()
        {
            $call
        } else)+ {
            unreachable!("the batches are of one variant")
        }
    };
}

/// The same for one batch.
macro_rules! with_keys {
    ($batch:expr, |$keys:ident| $call:expr) => {
        $crate::column::with_key_lists!([$batch], |list| {
            let $keys = list.into_iter().next().expect("there is one batch");
            $call
        })
    };
}
pub(crate) use {with_key_lists, with_keys};

impl Batch {
    pub fn len(&self) -> usize {
        match self {
            Self::Integers(integers) => integers.size(),
            Self::Strings(strings) => strings.size(),
            Self::Hashed(digests) => digests.len(),
        }
    }

    /// The kinds of key in it; none if every row is null.
    pub fn kinds(&self) -> Kinds {
        let (kind, nulls) = match self {
            Self::Integers(integers) => (Kind::Integer, &integers.nulls),
            Self::Strings(strings) => (Kind::Text, &strings.nulls),
            Self::Hashed(digests) => {
                let kinds = digests.iter().flatten().map(|digest| digest.canonical().kind());
                return kinds.fold(Kinds::default(), |kinds, kind| kinds | kind.into());
            }
        };
        let has_key = nulls.as_ref().map_or(0, NullBuffer::null_count) < self.len();
        if has_key { kind.into() } else { Kinds::default() }
    }
}

#[inline(always)]
pub fn is_null(nulls: &Option<NullBuffer>, row: usize) -> bool {
    nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
}

fn has_no_null(nulls: &Option<NullBuffer>) -> bool {
    nulls.as_ref().is_none_or(|nulls| nulls.null_count() == 0)
}

/// Little-endian bytes as an integer key.
#[inline(always)]
fn integer<const N: usize>(bytes: [u8; N], signed: bool) -> Canonical<'static> {
    let mut word = [0; 8];
    word[..N].copy_from_slice(&bytes);
    let (word, unused_bits) = (u64::from_le_bytes(word), 64 - 8 * N);
    if signed {
        Canonical::Signed((word << unused_bits) as i64 >> unused_bits)
    } else {
        Canonical::Unsigned(word)
    }
}

pub struct Integers {
    pub items: Strided,
    pub signed: bool,
    pub nulls: Option<NullBuffer>,
}

impl Integers {
    /// The form in which eight keys are one vector load, if they are adjacent and none is null.
    pub fn dense<const N: usize>(&self) -> Option<impl Keys + Sync> {
        let (items, signed) = (self.items.adjacent::<N>()?, self.signed);
        has_no_null(&self.nulls).then(|| {
            bloomline::keys_from_fn(
                items.len(),
                #[inline(always)]
                move |row| Some(integer(items[row], signed)),
            )
        })
    }

    /// The form for 64-bit integers with gaps between them, such as a column of a matrix.
    pub fn spaced(&self) -> Option<impl Keys + Sync> {
        let (item, signed) = (self.items.reader::<8>()?, self.signed);
        has_no_null(&self.nulls).then(|| {
            bloomline::keys_from_fn(
                self.items.len(),
                #[inline(always)]
                move |row| Some(integer(item(row), signed)),
            )
        })
    }
}

impl Keys for Integers {
    #[inline(always)]
    fn size(&self) -> usize {
        self.items.len()
    }

    #[inline(always)]
    fn key(&self, row: usize) -> Option<impl Key> {
        if is_null(&self.nulls, row) {
            return None;
        }
        Some(match self.items.width() {
            8 => integer::<8>(self.items.item(row), self.signed),
            4 => integer::<4>(self.items.item(row), self.signed),
            2 => integer::<2>(self.items.item(row), self.signed),
            _ => integer::<1>(self.items.item(row), self.signed),
        })
    }
}

pub struct Strings {
    pub layout: Layout,
    pub len: usize,
    pub nulls: Option<NullBuffer>,
}

pub enum Layout {
    Offsets(BinaryArray),
    LargeOffsets(LargeBinaryArray),
    Views(BinaryViewArray),
    Fixed(FixedSizeBinaryArray),
    /// NumPy's `S`, whose values end before their trailing zero bytes.
    Padded(Strided),
}

/// The commonest layouts with no null, in forms that ask nothing per key.
impl Strings {
    pub fn dense(&self) -> Option<impl Keys + Sync> {
        let Layout::Offsets(array) = &self.layout else { return None };
        has_no_null(&self.nulls).then(|| all_between(array.value_data(), array.value_offsets()))
    }

    pub fn dense_large(&self) -> Option<impl Keys + Sync> {
        let Layout::LargeOffsets(array) = &self.layout else { return None };
        has_no_null(&self.nulls).then(|| all_between(array.value_data(), array.value_offsets()))
    }
}

fn all_between(data: &[u8], offsets: &[impl Into<i64> + Copy + Sync]) -> impl Keys + Sync {
    bloomline::keys_from_fn(
        offsets.len() - 1,
        #[inline(always)]
        move |row| Some(between(data, offsets, row)),
    )
}

impl Keys for Strings {
    #[inline(always)]
    fn size(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn key(&self, row: usize) -> Option<impl Key> {
        if is_null(&self.nulls, row) {
            return None;
        }
        Some(match &self.layout {
            Layout::Offsets(array) => between(array.value_data(), array.value_offsets(), row),
            Layout::LargeOffsets(array) => between(array.value_data(), array.value_offsets(), row),
            Layout::Views(array) => array.value(row),
            Layout::Fixed(array) => array.value(row),
            Layout::Padded(items) => without_padding(items.bytes(row)),
        })
    }
}

#[inline(always)]
fn between<'a>(data: &'a [u8], offsets: &[impl Into<i64> + Copy], row: usize) -> &'a [u8] {
    &data[offsets[row].into() as usize..offsets[row + 1].into() as usize]
}

#[inline(always)]
pub fn without_padding(mut bytes: &[u8]) -> &[u8] {
    while let Some((rest, last)) = bytes.split_last_chunk() {
        match u64::from_le_bytes(*last) {
            0 => bytes = rest,
            last => return &bytes[..bytes.len() - last.leading_zeros() as usize / 8],
        }
    }
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}
