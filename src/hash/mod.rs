//! Canonical keys to 128-bit digests, one by one and across lanes.

mod across;
mod digests;
mod group;
mod hasher;
mod hashing;

pub(crate) use digests::Digests;
pub(crate) use group::{DigestSource, Occupied, Seen};
pub use hasher::KeyHasher;
pub(crate) use hashing::random_seed;
pub use hashing::{HashAlgorithm, Hashing};
