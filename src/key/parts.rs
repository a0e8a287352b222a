//! What hashing a compound key showed about its parts, beyond the bits of its digest.

/// The direct parts of a tuple, sequence or map. Any other key has the default.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Parts(u8);

impl Parts {
    const SOME_MISSING: u8 = 1;
    const ALL_MISSING: u8 = 2;
    const UNCOMPOSED: u8 = 4;

    pub(super) fn new(count: usize, missing: usize, is_uncomposed: bool) -> Self {
        Self(
            (u8::from(missing > 0) * Self::SOME_MISSING)
                | (u8::from(missing > 0 && missing == count) * Self::ALL_MISSING)
                | (u8::from(is_uncomposed) * Self::UNCOMPOSED),
        )
    }

    /// Whether enough parts are there, neither null nor absent, for the key to identify a record:
    /// all of them, or with `allow_missing` at least one.
    #[inline(always)]
    pub(crate) fn identify(self, allow_missing: bool) -> bool {
        self.0 & if allow_missing { Self::ALL_MISSING } else { Self::SOME_MISSING } == 0
    }

    /// Whether one is a string that NFC may change, so that the key has another
    /// [`Spelling`](super::Spelling).
    #[inline(always)]
    pub(crate) fn are_uncomposed(self) -> bool {
        self.0 & Self::UNCOMPOSED != 0
    }
}

/// The [`Parts`] of eight keys in one word, which stays in a register.
#[derive(Clone, Copy, Default)]
pub(crate) struct LaneParts(u64);

impl LaneParts {
    #[inline(always)]
    pub(crate) fn set(&mut self, lane: usize, parts: Parts) {
        self.0 |= u64::from(parts.0) << (8 * lane);
    }

    #[inline(always)]
    pub(crate) fn get(self, lane: usize) -> Parts {
        Parts((self.0 >> (8 * lane)) as u8)
    }

    /// One bit for each lane that `accepts` takes, which it must do for the default.
    #[inline(always)]
    pub(crate) fn lanes_where(self, accepts: impl Fn(Parts) -> bool) -> u8 {
        if self.0 == 0 {
            return u8::MAX;
        }
        (0..8).fold(0, |lanes, lane| lanes | u8::from(accepts(self.get(lane))) << lane)
    }

    #[inline(always)]
    pub(crate) fn any_uncomposed(self) -> bool {
        self.0 & u64::from_le_bytes([Parts::UNCOMPOSED; 8]) != 0
    }
}
