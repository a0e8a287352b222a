//! A batch as the lines of a list of tokens.

use super::batch::{Batch, Parsed};
use crate::error::Error;
use crate::key::Keys;
use crate::scan::TokenList;

impl Batch {
    /// In a worker, the entries of a list whose lines are its keys. A record with one that no token
    /// could equal becomes malformed.
    pub fn read_as_list(&mut self) -> TokenList {
        let (mut list, mut refused) = (TokenList::default(), Vec::new());
        {
            let (keys, (elements, their_records)) = (self.keys(), self.elements());
            for record in 0..self.len() {
                refused
                    .extend(keys.key(record).and_then(|key| Some((record, list.read(key).err()?))));
            }
            for (index, &record) in their_records.iter().enumerate() {
                refused.extend(
                    elements
                        .key(index)
                        .and_then(|key| Some((record as usize, list.read(key).err()?))),
                );
            }
        }
        self.reject(refused);
        list
    }

    fn reject(&mut self, records: Vec<(usize, Error)>) {
        let Some(&(first, ref reason)) = records.iter().min_by_key(|it| it.0) else { return };
        if self.parsed.malformed.first().is_none_or(|&known| first < known as usize) {
            self.parsed.first_malformed = Some((self.lines_before([first])[0], reason.to_string()));
        }
        let Parsed { malformed, no_key, .. } = &mut self.parsed;
        let known = malformed.len();
        malformed.extend(records.iter().map(|it| it.0 as u32));
        malformed.sort_unstable();
        malformed.dedup();
        *no_key += (malformed.len() - known) as u64;
    }
}
