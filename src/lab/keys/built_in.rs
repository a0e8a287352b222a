//! Generated keys, in the shapes that trouble weak hashes.

use std::fmt::Write;

use super::{KeyList, KeySet};
use crate::lab::hashes::mix;

const KEYS: u64 = 1_000_000;

impl KeySet {
    /// A million each of sequential integers, UUIDs, URLs and paths with a long shared prefix.
    /// They are text, and the same on every run.
    pub fn built_in() -> Vec<Self> {
        vec![
            generate("integers", |key, number| write!(key, "{number}")),
            generate("uuids", |key, number| {
                let (head, tail) = (mix(number), mix(!number));
                let (time, middle, version) = (head >> 32, head >> 16 & 0xFFFF, head & 0xFFF);
                let (variant, node) = (0x8000 | tail >> 50, tail & 0xFFFF_FFFF_FFFF);
                write!(key, "{time:08x}-{middle:04x}-4{version:03x}-{variant:04x}-{node:012x}")
            }),
            generate("urls", |key, number| {
                let section = ["news", "shop/items", "users", "search"][mix(number) as usize % 4];
                let (site, page) = (number % 50, number / 50);
                write!(key, "https://www{site}.example.com/{section}/{page}?lang=en")
            }),
            generate("prefixed", |key, number| {
                let folder = "warehouse/production/eu-west-1/events/year=2026/month=12/day=31";
                write!(key, "{folder}/part-{number:010}")
            }),
        ]
    }
}

fn generate(name: &str, write: impl Fn(&mut String, u64) -> std::fmt::Result) -> KeySet {
    let (mut keys, mut key) = (KeyList::default(), String::new());
    for number in 0..KEYS {
        key.clear();
        write(&mut key, number).expect("a String takes any text");
        keys.push(key.as_bytes());
    }
    KeySet::of_distinct(name, keys, false, "Built in.".into())
}
