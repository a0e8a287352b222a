//! One value of a column, as the key that the same value is in Rust and Python.

use uuid::Uuid;

use super::column::{Column, DAY_NANOSECONDS, Values};
use crate::key::{Canonical, Decimal, Encoder, Key, Scaled, Value, WriteBytes};

/// A value that is not null, outside any dictionary.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    values: &'a Values,
    row: usize,
}

impl<'a> Cell<'a> {
    #[inline(always)]
    pub(super) fn at(mut column: &'a Column, mut row: usize) -> Option<Self> {
        if !column.is_valid(row) {
            return None;
        }
        while let Values::Indices(rows, values) = &column.values {
            (column, row) = (values, rows[row]);
        }
        Some(Self { values: &column.values, row })
    }
}

fn digits(text: &str) -> Decimal<'_> {
    Decimal::parse(text.as_bytes()).expect("an integer prints as digits")
}

fn nanoseconds(count: i128, unit: i128, is_day: bool) -> i128 {
    count * unit - if is_day { (count * unit).rem_euclid(DAY_NANOSECONDS) } else { 0 }
}

impl Key for Cell<'_> {
    #[inline]
    fn canonical(&self) -> Canonical<'_> {
        match self.values {
            Values::Integers(integers, 0) => {
                let value = integers.get(self.row);
                Canonical::Wide { negative: value < 0, magnitude: value.unsigned_abs() }
            }
            Values::Digits(texts, 0) => Canonical::Decimal(digits(texts.value(self.row))),
            Values::Strings(strings, _) => Canonical::Bytes(strings.get(self.row)),
            Values::Uuids(_) => Canonical::Written(self),
            _ => Canonical::Structured(self),
        }
    }
}

impl WriteBytes for Cell<'_> {
    fn write_bytes(&self, out: &mut Vec<u8>) {
        let Values::Uuids(uuids) = self.values else { unreachable!("only a UUID is written") };
        Uuid::from_slice(uuids.value(self.row)).expect("it has 16 bytes").write_bytes(out);
    }
}

impl Value for Cell<'_> {
    fn encode(&self, encoder: &mut Encoder) {
        let row = self.row;
        let mut number = |text: &str, scale| match scale {
            0 => encoder.decimal(digits(text)),
            _ => encoder.scaled(Scaled::new(digits(text), scale)),
        };
        match self.values {
            Values::Integers(integers, scale) => match (i64::try_from(integers.get(row)), scale) {
                (Ok(narrow), 0) => narrow.encode(encoder),
                _ => number(itoa::Buffer::new().format(integers.get(row)), *scale),
            },
            Values::Digits(texts, scale) => number(texts.value(row), *scale),
            Values::Booleans(booleans) => encoder.boolean(booleans.value(row)),
            Values::Floats(floats) => encoder.float(floats.get(row)),
            Values::Instants(counts, unit, is_day) => {
                encoder.timestamp(nanoseconds(counts.get(row), *unit, *is_day))
            }
            Values::Strings(strings, is_text) => encoder.string(strings.get(row), *is_text),
            Values::Uuids(_) => encoder.written_text(self),
            Values::Lists(bounds, items) => encoder.sequence(|encoder| {
                bounds.get(row).for_each(|item| Cell::at(items, item).encode(encoder))
            }),
            Values::Structs(members) => encoder.map(|encoder| {
                for (name, column) in members {
                    encoder.text(name);
                    Cell::at(column, row).encode(encoder);
                }
            }),
            Values::Nulls | Values::Indices(..) => unreachable!("no cell is there"),
        }
    }
}

#[cfg(feature = "parquet")]
impl Cell<'_> {
    /// Appends its text, with a backslash escape in the place of each of `separators`.
    pub(super) fn write_escaped(self, separators: [u8; 2], out: &mut Vec<u8>) {
        let start = out.len();
        self.write_text(out).expect("a Vec takes every write");
        if out[start..].iter().any(|byte| separators.contains(byte)) {
            for byte in out.split_off(start) {
                if separators.contains(&byte) {
                    out.extend(byte.escape_ascii())
                } else {
                    out.push(byte)
                }
            }
        }
    }

    fn write_text(self, out: &mut Vec<u8>) -> std::io::Result<()> {
        use std::io::Write;

        let row = self.row;
        let mut number = |text: &str, scale: i8| {
            let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
            let Ok(places @ 1..) = usize::try_from(scale) else {
                return write!(out, "{text}{}", "0".repeat(scale.unsigned_abs().into()));
            };
            let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
            write!(out, "{sign}{whole:0>1}.{fraction:0>places$}")
        };
        match self.values {
            Values::Integers(integers, 0) => {
                out.write_all(itoa::Buffer::new().format(integers.get(row)).as_bytes())
            }
            Values::Integers(integers, scale) => {
                number(itoa::Buffer::new().format(integers.get(row)), *scale)
            }
            Values::Digits(texts, scale) => number(texts.value(row), *scale),
            Values::Booleans(booleans) => write!(out, "{}", booleans.value(row)),
            Values::Floats(floats) => write!(out, "{:?}", floats.get(row)),
            Values::Instants(counts, unit, is_day) => {
                let since_1970 = nanoseconds(counts.get(row), *unit, *is_day);
                let (seconds, rest) =
                    (since_1970.div_euclid(1_000_000_000), since_1970.rem_euclid(1_000_000_000));
                let elapsed = jiff::SignedDuration::new(seconds as i64, rest as i32);
                match jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0).checked_add(elapsed) {
                    Ok(time) if *is_day => write!(out, "{}", time.date()),
                    Ok(time) => write!(out, "{time}Z"),
                    Err(_) => write!(out, "{since_1970}"),
                }
            }
            Values::Strings(strings, _) => match str::from_utf8(strings.get(row)) {
                Ok(text) => out.write_all(text.as_bytes()),
                Err(_) => strings.get(row).iter().try_for_each(|byte| write!(out, "{byte:02x}")),
            },
            Values::Uuids(_) => {
                self.write_bytes(out);
                Ok(())
            }
            Values::Lists(bounds, items) => Self::write_each(
                *b"[]",
                bounds.get(row).map(|item| (None, Cell::at(items, item))),
                out,
            ),
            Values::Structs(members) => Self::write_each(
                *b"{}",
                members.iter().map(|(name, column)| (Some(&**name), Cell::at(column, row))),
                out,
            ),
            Values::Nulls | Values::Indices(..) => unreachable!("no cell is there"),
        }
    }

    fn write_each<'a>(
        [open, close]: [u8; 2],
        items: impl Iterator<Item = (Option<&'a str>, Option<Cell<'a>>)>,
        out: &mut Vec<u8>,
    ) -> std::io::Result<()> {
        out.push(open);
        for (index, (name, cell)) in items.enumerate() {
            out.extend_from_slice(if index > 0 { b", " } else { b"" });
            out.extend(name.into_iter().flat_map(|name| name.bytes().chain(*b": ")));
            match cell {
                Some(cell) => cell.write_text(out)?,
                None => out.extend_from_slice(b"null"),
            }
        }
        out.push(close);
        Ok(())
    }
}
