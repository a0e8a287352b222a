//! A short cut for records that look like an earlier one.
//!
//! The lines of a log mostly differ only in their scalar values. A *shape* is the text between the
//! scalars of a record that the parser has accepted. A record that has the same text, with a valid
//! scalar in each gap, is valid too and has its fields in the same gaps. Anything else, valid or
//! not, goes to the parser.

use std::ops::Range;

use wide::u8x16;

/// Shapes are tried in turn, so more would cost more than they find.
const MAX_SHAPES: usize = 8;

/// Longer records seldom repeat their shape.
const MAX_RECORD_BYTES: usize = 16 << 10;

/// The parser has its own limit on numbers, far above this one.
const MAX_NUMBER_BYTES: usize = 64;

/// Up to 16 bytes of fixed text, and whether a scalar follows them.
struct Step {
    text: u8x16,
    length: usize,
    then_scalar: bool,
}

struct Shape {
    steps: Vec<Step>,
    /// For each path, the step whose scalar is its value.
    values: Vec<Option<usize>>,
}

#[derive(Default)]
pub(super) struct Shapes {
    /// The last to match comes first.
    shapes: Vec<Shape>,
    /// Where the scalar after each step is, in the record that was tried last.
    scalars: Vec<Range<usize>>,
    /// Hits less misses, to give up on input that has no common shapes.
    score: isize,
}

impl Shapes {
    fn pays(&self) -> bool {
        self.score > -8 * MAX_SHAPES as isize
    }

    /// Where in `chunk` the value of each path is, if the record has a known shape.
    #[inline]
    pub(super) fn find(
        &mut self,
        chunk: &[u8],
        record: Range<usize>,
    ) -> Option<impl Iterator<Item = Option<Range<usize>>>> {
        if !self.pays() {
            return None;
        }
        let matching = self.shapes.iter().position(|shape| {
            shape.end_in(chunk, record.start, &mut self.scalars) == Some(record.end)
        });
        self.score += if matching.is_some() { 1 } else { -1 };
        if matching? > 0 {
            self.shapes.swap(0, matching?);
        }
        Some(self.shapes[0].values.iter().map(|step| step.map(|step| self.scalars[step].clone())))
    }

    /// Remembers the shape of a valid record, given where in `chunk` the value of each path is.
    pub(super) fn learn(
        &mut self,
        chunk: &[u8],
        record: Range<usize>,
        values: impl Iterator<Item = Option<Range<usize>>>,
    ) {
        if self.pays()
            && self.shapes.len() < MAX_SHAPES
            && record.len() <= MAX_RECORD_BYTES
            && let Some(shape) = Shape::of(chunk, record, values)
        {
            self.scalars.resize(self.scalars.len().max(shape.steps.len()), 0..0);
            self.shapes.push(shape);
        }
    }
}

impl Shape {
    /// `None` if the record has an unusual scalar, or a path leads to an object or array.
    fn of(
        chunk: &[u8],
        record: Range<usize>,
        values: impl Iterator<Item = Option<Range<usize>>>,
    ) -> Option<Self> {
        let (mut steps, mut scalar_starts) = (Vec::new(), Vec::new());
        let mut add = |fixed: Range<usize>, then_scalar: bool| {
            for start in fixed.clone().step_by(16) {
                let (length, mut text) = ((fixed.end - start).min(16), [0; 16]);
                text[..length].copy_from_slice(&chunk[start..start + length]);
                let then_scalar = then_scalar && start + length == fixed.end;
                steps.push(Step { text: u8x16::from_array(text), length, then_scalar });
                scalar_starts.push(then_scalar.then_some(fixed.end));
            }
        };
        let (mut fixed_from, mut at) = (record.start, record.start);
        while at < record.end {
            if b"{}[],: \t\r\n".contains(&chunk[at]) {
                at += 1;
                continue;
            }
            let end = end_of_scalar(chunk, at).filter(|_| at > fixed_from)?;
            let is_name = chunk[end..record.end].trim_ascii_start().starts_with(b":");
            if !is_name {
                add(fixed_from..at, true);
                fixed_from = end;
            }
            at = end;
        }
        add(fixed_from..record.end, false);
        let step_of = |value: Range<usize>| {
            scalar_starts.iter().position(|&start| start == Some(value.start))
        };
        let values = values.map(|value| value.map_or(Some(None), |value| step_of(value).map(Some)));
        Some(Self { values: values.collect::<Option<_>>()?, steps })
    }

    /// Where the shape ends if it matches from `at`. No step can pass a record's terminator.
    #[inline]
    fn end_in(&self, chunk: &[u8], mut at: usize, scalars: &mut [Range<usize>]) -> Option<usize> {
        for (step, scalar) in self.steps.iter().zip(scalars) {
            if (sixteen(chunk, at)?.simd_eq(step.text).to_bitmask().trailing_ones() as usize)
                < step.length
            {
                return None;
            }
            at += step.length;
            if step.then_scalar {
                *scalar = at..end_of_scalar(chunk, at)?;
                at = scalar.end;
            }
        }
        Some(at)
    }
}

#[inline(always)]
fn sixteen(chunk: &[u8], at: usize) -> Option<u8x16> {
    chunk.get(at..)?.first_chunk().copied().map(u8x16::from_array)
}

/// The end of the scalar at `at`, if it is certainly valid.
#[inline(always)]
fn end_of_scalar(chunk: &[u8], at: usize) -> Option<usize> {
    match chunk.get(at..)? {
        [b'"', ..] => end_of_string(chunk, at + 1),
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Some(at + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Some(at + 5),
        text => length_of_number(text).map(|length| at + length),
    }
}

#[inline(always)]
fn end_of_string(chunk: &[u8], mut at: usize) -> Option<usize> {
    loop {
        let bytes = sixteen(chunk, at)?;
        let is_control = bytes.min(u8x16::splat(0x1F)).simd_eq(bytes);
        let special =
            (is_control | bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\')))
                .to_bitmask();
        if special == 0 {
            at += 16;
            continue;
        }
        at += special.trailing_zeros() as usize;
        at += match chunk[at..] {
            [b'"', ..] => return Some(at + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            // Not a surrogate, which would need its other half.
            [b'\\', b'u', a, b, c, d, ..]
                if !a.eq_ignore_ascii_case(&b'd')
                    && [a, b, c, d].iter().all(u8::is_ascii_hexdigit) =>
            {
                6
            }
            _ => return None,
        };
    }
}

/// A number with no exponent.
#[inline(always)]
fn length_of_number(text: &[u8]) -> Option<usize> {
    let digits_from = |start: usize| {
        let digits = text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (1..=MAX_NUMBER_BYTES).contains(&digits).then_some(start + digits)
    };
    let start = usize::from(text.first() == Some(&b'-'));
    let whole = digits_from(start).filter(|&end| text[start] != b'0' || end == start + 1)?;
    if text.get(whole) == Some(&b'.') { digits_from(whole + 1) } else { Some(whole) }
}
