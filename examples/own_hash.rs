//! Puts a hash of your own through the lab, beside xxh3.
//!
//! cargo run --release --example own_hash

use bloomline::lab::{Hash, HashFunction, KeySet, Lab, Layout};

/// The multiply-and-add string hash of many standard libraries, run with two multipliers.
struct Polynomial;

impl HashFunction for Polynomial {
    fn name(&self) -> &str {
        "polynomial"
    }

    fn hash(&self, key: &[u8], seed: u64) -> u128 {
        let half = |multiplier: u64| {
            let step =
                |sum: u64, &byte: &u8| sum.wrapping_mul(multiplier).wrapping_add(byte.into());
            u128::from(key.iter().fold(seed, step))
        };
        half(31) | half(131) << 64
    }
}

fn main() -> bloomline::Result<()> {
    let keys = KeySet::new("users", (0..200_000).map(|id| format!("user{id}@example.com")))?;
    let lab = Lab {
        hashes: vec![Hash::Xxh3, Hash::custom(Polynomial)],
        layouts: vec![Layout::Engine],
        rates: vec![1e-4],
        ..Lab::default()
    };
    println!("{}", lab.run(&[keys])?);
    Ok(())
}
