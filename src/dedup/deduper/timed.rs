//! Judging records by their own times.
//!
//! The answers are those of judging one record after another. But where the times go back and forth
//! between a few quarters, each quarter's records are judged together, so that their misses overlap.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use arrayvec::ArrayVec;

use super::{Deduper, count_true};
use crate::dedup::stages::RUN_KEYS;
use crate::dedup::window::{MAX_GENERATIONS, quarter_of, times_of};
use crate::hash::Digests;
use crate::key::unix_nanoseconds;

/// In the place of a record's group: it has no time, or its key has come in another group before.
const TIMELESS: u8 = u8::MAX;
const DEFERRED: u8 = u8::MAX - 1;

/// The records of one quarter, among neighbours that may be judged in any order of quarters.
struct Group {
    quarter: i64,
    times: Option<Range<SystemTime>>,
    /// How many of the neighbours have a time, up to its last.
    ends_after: usize,
}

type Groups = ArrayVec<Group, MAX_GENERATIONS>;

impl Deduper {
    /// `first` has the answers where there is no key, and is false elsewhere.
    pub(super) fn judge_by_time(
        &mut self,
        keys: &Digests,
        length: Duration,
        times: &[Option<SystemTime>],
        first: &mut [bool],
    ) {
        let (before, mut start, mut group_of) = (self.state.timeline.position(), 0, Vec::new());
        while start < times.len() {
            let (mut groups, is_late) = self.next_groups(length, &times[start..], &mut group_of);
            let positions = start..start + group_of.len();
            let keyless = count_true(&first[positions.clone()]);
            let timeless = group_of.iter().filter(|&&group| group == TIMELESS).count() as u64;
            if let ([only], 0) = (&groups[..], timeless) {
                self.pending.digests.copy_from(keys, keys.indices_at(positions.clone()));
                self.judge_pending(only.quarter, first);
            } else {
                self.judge_groups(keys, start, &groups, &group_of, first);
            }
            let new_keys = count_true(&first[positions.clone()]) - keyless;
            if is_late && new_keys > 0 {
                self.counts.unjudged += new_keys;
                self.counts.late += new_keys;
                self.first_late_time =
                    self.first_late_time.or(times[start..].iter().find_map(|&time| time));
            }
            if timeless > 0 {
                self.counts.unjudged += timeless;
                let keyed = keys.positions()[keys.indices_at(positions.clone())].iter();
                keyed.for_each(|&at| {
                    first[at as usize] |= group_of[at as usize - start] == TIMELESS
                });
            }
            groups.sort_unstable_by_key(|group| group.ends_after);
            groups.iter().fold(0, |passed, group| {
                self.state.timeline.pass(group.quarter, group.ends_after - passed);
                group.ends_after
            });
            start = positions.end;
        }
        self.uncommitted |= self.state.timeline.position() != before;
    }

    /// Groups as many of the next records as it can, and says whether they are late. Only the first
    /// group may open a generation, since that can free others.
    fn next_groups(
        &mut self,
        length: Duration,
        times: &[Option<SystemTime>],
        group_of: &mut Vec<u8>,
    ) -> (Groups, bool) {
        let (mut groups, mut is_late, mut timed) = (Groups::new(), false, 0);
        group_of.clear();
        for time in times.iter().take(RUN_KEYS) {
            let Some(time) = time else {
                group_of.push(TIMELESS);
                continue;
            };
            // With no branch on which it is, since that is as good as random.
            let has_time = |group: &Group| {
                group.times.as_ref().is_some_and(|it| (it.start <= *time) & (*time < it.end))
            };
            let mut index = (0..)
                .zip(&groups)
                .fold(groups.len(), |found, (at, group)| if has_time(group) { at } else { found });
            if index == groups.len() {
                let quarter = quarter_of(unix_nanoseconds(*time), length);
                index = groups.iter().position(|group| group.quarter == quarter).unwrap_or(index);
                if index == groups.len() {
                    let quarters = groups.iter().map(|group| group.quarter).chain([quarter]);
                    if groups.is_empty() {
                        // Opened before any key is known to be new, so that batching does not matter.
                        is_late = self.state.generation(quarter, self.expected).is_late;
                    } else if is_late || !self.state.timeline.is_steady_for(quarters, RUN_KEYS) {
                        break;
                    }
                    groups.push(Group { quarter, times: times_of(quarter, length), ends_after: 0 });
                }
            }
            timed += 1;
            groups[index].ends_after = timed;
            group_of.push(index as u8);
        }
        (groups, is_late)
    }

    /// A key that comes in several groups is judged in the order of its records, after the rest.
    fn judge_groups(
        &mut self,
        keys: &Digests,
        start: usize,
        groups: &[Group],
        group_of: &[u8],
        first: &mut [bool],
    ) {
        let indices = keys.indices_at(start..start + group_of.len());
        let own = |index: usize| group_of[keys.positions()[index] as usize - start];
        // Open addressing, with some bits of a digest above the group that it was first seen in.
        let mut table = vec![0u32; (4 * indices.len()).next_power_of_two()];
        let mut members = vec![Vec::with_capacity(indices.len()); groups.len()];
        let mut deferred = Vec::new();
        for index in indices.filter(|&index| own(index) != TIMELESS) {
            let (low, group) = (keys.low_halves()[index], own(index));
            let (tag, mut slot) =
                ((low >> 32) as u32 & !0xFF | 0x100, low as usize & (table.len() - 1));
            while table[slot] != 0 && table[slot] & !0xFF != tag {
                slot = (slot + 1) & (table.len() - 1);
            }
            let is_in_order = table[slot] == 0 || table[slot] as u8 == group;
            table[slot] = tag | u32::from(if is_in_order { group } else { DEFERRED });
            if is_in_order { &mut members[usize::from(group)] } else { &mut deferred }.push(index);
        }
        let runs = deferred
            .chunk_by(|&a, &b| own(a) == own(b))
            .map(|run| (&groups[usize::from(own(run[0]))], run));
        for (group, indices) in groups.iter().zip(members.iter().map(Vec::as_slice)).chain(runs) {
            self.pending.digests.copy_from(keys, indices.iter().copied());
            self.judge_pending(group.quarter, first);
        }
    }
}
