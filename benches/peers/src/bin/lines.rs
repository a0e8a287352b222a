//! Writes distinct lines faster than a command can read them, for streams too long to store.

use std::io::{self, Write};

use clap::Parser;

/// Half of a pipe's default size, so that the reader drains one write during the next.
const WRITE_BYTES: usize = 32 << 10;

#[derive(Parser)]
struct Arguments {
    /// How many lines of 16 letters to write.
    count: u64,
    /// Write `{"time":SECONDS,"id":"LETTERS"}` instead, with this many lines in each second.
    #[arg(long)]
    per_second: Option<u64>,
}

/// Different numbers give different letters: the multiplier is odd, and each letter holds 4 bits.
fn letters(number: u64) -> [u8; 16] {
    let bits = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bytemuck::cast(
        [bits, bits >> 4].map(|bits| (bits & 0x0f0f_0f0f_0f0f_0f0f) + 0x6161_6161_6161_6161),
    )
}

fn main() -> io::Result<()> {
    const START_SECONDS: u64 = 1_700_000_000;
    let Arguments { count, per_second } = Arguments::parse();
    let mut out = io::BufWriter::with_capacity(WRITE_BYTES, io::stdout().lock());
    for number in 0..count {
        if let Some(per_second) = per_second {
            write!(out, r#"{{"time":{},"id":""#, START_SECONDS + number / per_second)?;
            out.write_all(&letters(number))?;
            out.write_all(b"\"}\n")?;
        } else {
            out.write_all(&letters(number))?;
            out.write_all(b"\n")?;
        }
    }
    out.flush()
}
