//! The keys that were learned, but whose records were then not delivered.

/// A set of digests. Adding only appends, so that taking a batch back is as quick as judging it
/// was; the index is built when there is something to look up.
#[derive(Debug, Default)]
pub(super) struct Refused {
    indexed: foldhash::HashSet<u128>,
    appended: Vec<u128>,
}

impl Refused {
    pub(super) fn add(&mut self, digest: u128) {
        self.appended.push(digest);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.indexed.is_empty() && self.appended.is_empty()
    }

    /// Removes a digest, and returns whether it was there.
    pub(super) fn take(&mut self, digest: u128) -> bool {
        if !self.appended.is_empty() {
            self.indexed.extend(std::mem::take(&mut self.appended));
        }
        let was_there = self.indexed.remove(&digest);
        if self.indexed.is_empty() {
            self.indexed.shrink_to_fit();
        }
        was_there
    }

    pub(super) fn retain(&mut self, keep: impl Fn(u128) -> bool) {
        self.indexed.retain(|&digest| keep(digest));
        self.appended.retain(|&digest| keep(digest));
    }

    pub(super) fn ascending(&self) -> Vec<u128> {
        let mut digests: Vec<u128> = self.indexed.iter().chain(&self.appended).copied().collect();
        digests.sort_unstable();
        digests.dedup();
        digests
    }
}

impl From<Vec<u128>> for Refused {
    fn from(appended: Vec<u128>) -> Self {
        Self { appended, ..Self::default() }
    }
}
