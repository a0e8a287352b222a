//! The keys that were learned, but whose records were then not delivered.

use std::sync::OnceLock;

/// A set of digests. Adding only appends, so that taking a batch back is as quick as judging it
/// was; the index is built when there is something to look up.
#[derive(Debug, Default)]
pub(super) struct Refused {
    /// The digests, until there is an index.
    appended: Vec<u128>,
    index: OnceLock<foldhash::HashSet<u128>>,
}

impl Refused {
    pub(super) fn add(&mut self, digest: u128) {
        match self.index.get_mut() {
            Some(index) => _ = index.insert(digest),
            None => self.appended.push(digest),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.index.get().map_or(self.appended.is_empty(), |index| index.is_empty())
    }

    pub(super) fn contains(&self, digest: u128) -> bool {
        !self.is_empty() && self.index().contains(&digest)
    }

    /// Removes a digest, and returns whether it was there.
    pub(super) fn take(&mut self, digest: u128) -> bool {
        self.change_index(|index| index.remove(&digest))
    }

    pub(super) fn retain(&mut self, keep: impl Fn(u128) -> bool) {
        self.change_index(|index| index.retain(|&digest| keep(digest)));
    }

    pub(super) fn ascending(&self) -> Vec<u128> {
        let mut digests = self
            .index
            .get()
            .map_or_else(|| self.appended.clone(), |index| index.iter().copied().collect());
        digests.sort_unstable();
        digests.dedup();
        digests
    }

    fn index(&self) -> &foldhash::HashSet<u128> {
        self.index.get_or_init(|| self.appended.iter().copied().collect())
    }

    fn change_index<T>(&mut self, change: impl FnOnce(&mut foldhash::HashSet<u128>) -> T) -> T {
        self.index();
        self.appended = Vec::new();
        let outcome = change(self.index.get_mut().expect("it was just built"));
        if self.is_empty() {
            self.index.take();
        }
        outcome
    }
}

impl From<Vec<u128>> for Refused {
    fn from(appended: Vec<u128>) -> Self {
        Self { appended, ..Self::default() }
    }
}
