//! Records in, first sightings out.

mod timed;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use super::clock::Clock;
use super::screen::{Screen, Screened};
use super::stages::{Allowance, Closed, Pending, RUN_KEYS, Stages};
use super::state::State;
use super::window::{STEADY_GENERATIONS, in_reach, quarter_of, times_of};
use crate::bulk::lock;
use crate::error::Result;
use crate::file::WriteLock;
use crate::hash::{Digests, Hashing, KeyHasher};
use crate::key::{Each, Key, Keys, Kinds, unix_nanoseconds, window};
use crate::probe::check_one_answer_per_key;

/// The current rate is worked out again after the keys held have grown by one part in this many.
const RATE_REFRESH_PARTS: u64 = 64;

/// So few keys would wait for each stage's miss in turn, unless all are started at once.
const FEW_KEYS: usize = 4;

/// See [`DedupOptions`](super::DedupOptions).
#[derive(Clone, Copy)]
pub(super) struct Judging {
    pub(super) allow_missing: bool,
    pub(super) is_sliding: bool,
    pub(super) drops_keyless: bool,
}

/// Tells the first sighting of each key from its repeats, in bounded memory, for as long as a
/// stream lasts. A new key is taken for a repeat at most at the rate asked; anything that cannot
/// be judged passes.
///
/// ```
/// use bloomline::Deduper;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("app.state");
/// let mut deduper = Deduper::options().open(&path)?;
/// let batch = ["a", "b", "a"];
///
/// // A refused batch is not remembered as delivered, so the retry loses nothing.
/// assert!(deduper.deliver(&batch, |_| Err::<(), _>("the sink is down")).is_err());
/// let first = deduper.deliver(&batch, |first| Ok::<_, &str>(first.to_vec())).unwrap();
/// assert_eq!(first, [true, true, false]);
///
/// // Only once the sink has the records for good:
/// deduper.commit()?;
/// # Ok::<(), bloomline::Error>(())
/// ```
pub struct Deduper {
    state: State,
    hasher: KeyHasher,
    clock: Mutex<Box<dyn Clock>>,
    judging: Judging,
    expected: Option<u64>,
    limit: MemoryLimit,
    store: Option<WriteLock>,
    uncommitted: bool,
    pending: Pending,
    /// What its screens ask.
    closed: Arc<Mutex<Closed>>,
    /// The refused keys that this batch has emitted again, and the quarter in which it last did.
    repaid: foldhash::HashMap<u128, i64>,
    counts: Counts,
    first_late_time: Option<SystemTime>,
}

pub(super) struct MemoryLimit {
    pub(super) bytes: u64,
    /// The caller gave none, so growth also stops where memory seems not to be free.
    pub(super) is_guessed: bool,
}

#[derive(Default)]
struct Counts {
    read: u64,
    emitted: u64,
    unjudged: u64,
    late: u64,
    unlearned: u64,
    /// The expected losses among all emitted records but the last `unrated`.
    expected_lost: f64,
    unrated: u64,
}

/// What a [`Deduper`] holds, and what it has done since it was opened.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DedupStats {
    /// Records given to it.
    pub read: u64,
    /// Records that it passed.
    pub emitted: u64,
    /// Records that it dropped as repeats.
    pub dropped: u64,
    /// Records that passed because they had no time, or one too late to judge.
    pub unjudged: u64,
    /// Of those, the ones that had a time, but came more than a window behind the stream.
    pub late: u64,
    /// Records that passed without being learned, because memory was at its limit.
    pub unlearned: u64,
    /// The expected number of new records that were dropped by mistake.
    pub expected_lost: f64,
    /// The keys that it holds.
    pub keys: u64,
    /// The kinds of key that it has been given.
    pub kinds: Kinds,
    /// The size of its filters in bytes.
    pub memory: u64,
    /// The number of its filters.
    pub stages: usize,
    /// The chance that it now drops a new record.
    pub current_rate: f64,
    /// The bound on that chance.
    pub rate: f64,
    /// The window, if there is one.
    pub window: Option<Duration>,
    /// See [`DedupOptions::key_rule`](super::DedupOptions::key_rule).
    pub key_rule: String,
}

impl DedupStats {
    /// Verifies a saved state and describes it. It takes no lock, so the state may be in use.
    pub fn of_state(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::new(&State::load(path.as_ref())?, &Counts::default()))
    }

    fn new(state: &State, counts: &Counts) -> Self {
        let current_rate = state.timeline.sum(Stages::rate) + 0.0;
        Self {
            read: counts.read,
            emitted: counts.emitted,
            dropped: counts.read - counts.emitted,
            unjudged: counts.unjudged,
            late: counts.late,
            unlearned: counts.unlearned,
            expected_lost: counts.expected_lost + counts.unrated as f64 * current_rate,
            keys: state.timeline.sum(Stages::count),
            kinds: state.kinds,
            memory: state.timeline.sum(Stages::bytes),
            stages: state.timeline.sum(|stages| stages.stages.len()),
            current_rate,
            rate: state.rule.rate,
            window: state.rule.window,
            key_rule: state.rule.key_rule.clone(),
        }
    }
}

impl Deduper {
    pub(super) fn start(
        state: State,
        judging: Judging,
        expected: Option<u64>,
        limit: MemoryLimit,
        clock: Box<dyn Clock>,
        store: Option<WriteLock>,
    ) -> Result<Self> {
        // A window's keys are spread over its four quarters.
        let expected = expected
            .map(|count| if state.rule.window.is_some() { count.div_ceil(4) } else { count });
        let hasher = Hashing { masks: state.rule.masks, ..state.rule.hashing }.hasher()?;
        Ok(Self {
            state,
            hasher,
            clock: Mutex::new(clock),
            judging,
            expected,
            limit,
            store,
            uncommitted: false,
            pending: Pending::default(),
            closed: Arc::default(),
            repaid: foldhash::HashMap::default(),
            counts: Counts::default(),
            first_late_time: None,
        })
    }

    /// Hashes keys as this deduper does, so that other threads can do that part.
    pub fn hasher(&self) -> &KeyHasher {
        &self.hasher
    }

    /// Whether this is the first sighting of `key`, which is then remembered.
    pub fn is_first(&mut self, key: impl Key) -> bool {
        let mut first = [false];
        self.first_seen(Each(&[key]), &mut first);
        first[0]
    }

    /// Whether a record with `key` would be dropped if it came now. Nothing is remembered. Where
    /// the window runs on record times, it says whether the key is still held for any time.
    pub fn contains(&self, key: impl Key) -> bool {
        let digest = self.hasher.digest(key);
        digest.parts.identify(self.judging.allow_missing)
            && self.quarter_now().is_some_and(|quarter| self.state.contains(digest, quarter))
    }

    /// Writes to `found` what [`contains`](Self::contains) says of each key.
    ///
    /// # Panics
    ///
    /// If `found` is not as long as `keys`.
    #[track_caller]
    pub fn contains_batch(&self, keys: impl Keys, found: &mut [bool]) {
        check_one_answer_per_key(&keys, found);
        match self.quarter_now() {
            Some(quarter) => self.state.contains_batch(
                &self.hasher,
                keys,
                self.judging.allow_missing,
                quarter,
                found,
            ),
            None => found.fill(false),
        }
    }

    /// Writes to `first` whether each key is a first sighting, and remembers those that are. Of
    /// repeats inside the batch the earliest is first; a position with no key always is, and so is
    /// a key with a [missing part](super::DedupOptions::allow_missing). A window runs on arrival time.
    ///
    /// If the records then cannot be delivered, call [`refuse`](Self::refuse) before retrying.
    ///
    /// # Panics
    ///
    /// If `first` is not as long as `keys`.
    #[track_caller]
    pub fn first_seen(&mut self, keys: impl Keys, first: &mut [bool]) {
        check_one_answer_per_key(&keys, first);
        let quarter = self.advance_to_now();
        for (start, first) in (0..).step_by(RUN_KEYS).zip(first.chunks_mut(RUN_KEYS)) {
            let (run, allow_missing) =
                (window(&keys, start..start + first.len()), self.judging.allow_missing);
            let digests = &mut self.pending.digests;
            self.state.kinds |= digests
                .refill::<false>(&self.hasher, run, |parts| parts.identify(allow_missing))
                .kinds();
            self.judging.mark_keyless(digests, first);
            self.judge_pending(quarter, first);
        }
        self.finish_batch(first);
    }

    /// Like [`first_seen`](Self::first_seen), with the window running on each record's own time.
    ///
    /// A record passes if it has no time. The records may follow two clocks, however far apart, and
    /// wild times expire nothing: old keys are forgotten only once records stop coming near them.
    ///
    /// # Panics
    ///
    /// If `times` or `first` is not as long as `keys`.
    #[track_caller]
    pub fn first_seen_at(
        &mut self,
        keys: impl Keys,
        times: &[Option<SystemTime>],
        first: &mut [bool],
    ) {
        assert_eq!(keys.size(), times.len(), "there must be one time per key");
        let Some(length) = self.state.rule.window else { return self.first_seen(keys, first) };
        check_one_answer_per_key(&keys, first);
        let (mut digests, allow_missing) = (Digests::default(), self.judging.allow_missing);
        for (start, first) in (0..).step_by(RUN_KEYS).zip(first.chunks_mut(RUN_KEYS)) {
            let positions = start..start + first.len();
            let run = window(&keys, positions.clone());
            self.state.kinds |= digests
                .refill::<false>(&self.hasher, run, |parts| parts.identify(allow_missing))
                .kinds();
            self.judging.mark_keyless(&digests, first);
            self.judge_by_time(&digests, length, &times[positions], first);
        }
        self.finish_batch(first);
    }

    /// About the time of the last record, if it has a window and has had any.
    pub fn latest_time(&self) -> Option<SystemTime> {
        Some(times_of(self.state.timeline.position().front?, self.state.rule.window?)?.start)
    }

    /// Lets other threads do most of the work of judging.
    pub fn screen(&self) -> Screen {
        let screen = Screen {
            hasher: self.hasher,
            allow_missing: self.judging.allow_missing,
            closed: self.closed.clone(),
        };
        self.update_screens();
        screen
    }

    /// [`first_seen`](Self::first_seen), or with `times` [`first_seen_at`](Self::first_seen_at), for
    /// a batch that its [`screen`](Self::screen) has prepared. The answers are the same.
    ///
    /// # Panics
    ///
    /// If `times` or `first` is not as long as the batch, or the screen was another deduper's.
    #[track_caller]
    pub fn first_screened(
        &mut self,
        batch: Screened,
        times: Option<&[Option<SystemTime>]>,
        first: &mut [bool],
    ) {
        let Screened { hasher, size, kinds, unknown, all, passing } = batch;
        assert!(
            hasher.hashing() == self.hasher.hashing(),
            "the batch was screened for another deduper"
        );
        assert_eq!(size, first.len(), "the slice of answers must be as long as the batch of keys");
        let every_key = all.as_ref().unwrap_or(&unknown.digests);
        self.judging.mark_keyless(every_key, first);
        passing.iter().for_each(|&position| first[position as usize] = true);
        self.state.kinds |= kinds;
        if let Some((times, length)) = times.zip(self.state.rule.window) {
            assert_eq!(size, times.len(), "there must be one time per key");
            self.judge_by_time(every_key, length, times, first);
            return self.finish_batch(first);
        }
        let quarter = self.advance_to_now();
        let still_judges = |asked| {
            self.state.closed(quarter, self.judging.is_sliding).any(|it| Arc::ptr_eq(it, asked))
        };
        if self.state.refused.is_empty() && unknown.asked.iter().all(still_judges) {
            let own = std::mem::replace(&mut self.pending, unknown);
            self.judge_pending(quarter, first);
            self.pending = own;
        } else {
            self.pending.digests.clone_from(every_key);
            self.judge_pending(quarter, first);
        }
        self.finish_batch(first);
    }

    /// Under record times screens ask nothing, since what judges a record depends on its time.
    fn update_screens(&self) {
        if Arc::strong_count(&self.closed) == 1 {
            return;
        }
        let has_own_clock = self.state.rule.window.is_none() || self.state.latest_arrival.is_some();
        let quarter = self.state.timeline.position().front.unwrap_or(0);
        *lock(&self.closed) = self
            .state
            .closed(quarter, self.judging.is_sliding)
            .filter(|_| has_own_clock)
            .cloned()
            .collect();
    }

    /// The time of the first record that came more than a window behind the stream, too late to be
    /// judged against the keys before it.
    pub fn first_late_time(&self) -> Option<SystemTime> {
        self.first_late_time
    }

    /// Takes back the first sightings of a batch that a sink refused: the next sighting of each
    /// of those keys is first again, also after a commit and a restart.
    ///
    /// # Panics
    ///
    /// If `first` is not as long as `keys`.
    #[track_caller]
    pub fn refuse(&mut self, keys: impl Keys, first: &[bool]) {
        check_one_answer_per_key(&keys, first);
        self.hasher.for_each_digest(keys, |position, digest, parts| {
            if first[position] && parts.identify(self.judging.allow_missing) {
                self.state.refused.add(digest);
                self.uncommitted = true;
            }
        });
    }

    /// Gives `sink` the answers of [`first_seen`](Self::first_seen), and if it fails or panics,
    /// [`refuse`](Self::refuse)s the batch, so that calling this again loses no record.
    pub fn deliver<T, E>(
        &mut self,
        keys: impl Keys,
        sink: impl FnOnce(&[bool]) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut first = vec![false; keys.size()];
        self.first_seen(&keys, &mut first);
        let outcome = catch_unwind(AssertUnwindSafe(|| sink(&first)));
        if !matches!(outcome, Ok(Ok(_))) {
            self.refuse(&keys, &first);
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Saves the state atomically, if it has a file and has learned anything. Nothing else ever
    /// saves it. Call this only when the sink holds every record so far, since after a restart
    /// their keys count as seen.
    pub fn commit(&mut self) -> Result<()> {
        if let Some(lock) = self.store.as_ref().filter(|_| self.uncommitted) {
            self.state.save(lock)?;
        }
        self.uncommitted = false;
        Ok(())
    }

    /// Makes the next [`commit`](Self::commit) save the state even if it has learned nothing.
    pub fn mark_uncommitted(&mut self) {
        self.uncommitted = true;
    }

    /// Whether it has learned anything since the last [`commit`](Self::commit).
    pub fn has_uncommitted(&self) -> bool {
        self.uncommitted
    }

    /// Whether a record has passed unlearned because memory was at its limit.
    pub fn has_hit_memory_limit(&self) -> bool {
        self.counts.unlearned > 0
    }

    /// What it holds, and what it has done since it was opened.
    pub fn stats(&self) -> DedupStats {
        DedupStats::new(&self.state, &self.counts)
    }

    /// The quarter that a record would be judged in, if the clock says so, or `None` if every key would
    /// be forgotten.
    fn quarter_now(&self) -> Option<Option<i64>> {
        let Some((length, _)) = self.state.rule.window.zip(self.state.latest_arrival) else {
            return Some(None);
        };
        let now = unix_nanoseconds(lock(&self.clock).now());
        (as_arrival(now) >= self.state.latest_arrival).then(|| Some(quarter_of(now, length)))
    }

    fn advance_to_now(&mut self) -> i64 {
        let Some(length) = self.state.rule.window else { return 0 };
        let now =
            unix_nanoseconds(self.clock.get_mut().unwrap_or_else(PoisonError::into_inner).now());
        let arrival = as_arrival(now);
        // After a step back the age of every key is unknown, and a guess could suppress too long.
        if arrival < std::mem::replace(&mut self.state.latest_arrival, arrival) {
            self.state.timeline.free(|_| true);
        }
        let quarter = quarter_of(now, length);
        self.state.timeline.move_to(quarter);
        quarter
    }

    fn judge_pending(&mut self, quarter: i64, first: &mut [bool]) {
        let Self { state, pending, repaid, .. } = self;
        if pending.len() <= FEW_KEYS {
            pending.digests.iter().for_each(|(_, digest)| state.prefetch(digest, Some(quarter)));
        }
        let mut owed = Vec::new();
        if !state.refused.is_empty() || !repaid.is_empty() {
            // A refused batch that spans windows may hold several first sightings of one key.
            owed.extend(pending.digests.iter().filter(|&(_, digest)| {
                let digest = digest.bits();
                let is_owed = state.refused.take(digest)
                    || repaid.get(&digest).is_some_and(|&last| !in_reach(last, quarter));
                if is_owed && state.rule.window.is_some() {
                    repaid.insert(digest, quarter);
                }
                is_owed
            }));
        }
        if self.judging.is_sliding {
            self.learn_every_sighting(quarter, first);
        } else {
            state.timeline.others_in_reach(quarter).for_each(|stages| stages.drop_known(pending));
            self.learn_pending(quarter, first);
        }
        if !owed.is_empty() {
            // They are emitted now, so their window starts now.
            self.pending.digests.reset(&owed);
            self.learn_pending(quarter, first);
            owed.iter().for_each(|&(position, _)| first[position] = true);
            self.uncommitted = true;
        }
    }

    /// Learns each pending key in this quarter. Those that are new to it are first unless another has them.
    fn learn_every_sighting(&mut self, quarter: i64, first: &mut [bool]) {
        let seen = self.pending.digests.compacted();
        self.learn_pending(quarter, first);
        let Self { state, pending, counts, .. } = self;
        let unlearned = pending.digests.positions().to_vec();
        let new: Vec<_> =
            (0..seen.len()).filter(|&index| first[seen.positions()[index] as usize]).collect();
        pending.digests.copy_from(&seen, new.iter().copied());
        pending.mark(first, false);
        state.timeline.others_in_reach(quarter).for_each(|stages| stages.drop_known(pending));
        pending.mark(first, true);
        counts.unlearned -=
            unlearned.iter().filter(|&&position| !first[position as usize]).count() as u64;
    }

    fn learn_pending(&mut self, quarter: i64, first: &mut [bool]) {
        let Self { state, pending, counts, .. } = self;
        if pending.len() == 0 {
            return;
        }
        let spare_bytes = self.limit.bytes.saturating_sub(state.timeline.sum(Stages::bytes));
        // A stage takes a generation's share at most, or a high guess would starve the next ones.
        let sharers = if state.rule.window.is_some() { STEADY_GENERATIONS as u64 } else { 1 };
        let allowance = Allowance {
            spare_bytes,
            stage_bytes: self.limit.bytes / sharers,
            asks_system: self.limit.is_guessed,
        };
        let stages = &mut state.generation(quarter, self.expected).stages;
        let before = stages.count();
        let outcome = stages.learn(pending, first, allowance);
        let learned = stages.count() - before;
        if outcome.is_err() {
            pending.mark(first, true);
            counts.unlearned += pending.len() as u64;
            counts.unrated += pending.len() as u64;
        }
        let timeline = &state.timeline;
        self.uncommitted |= learned > 0;
        counts.unrated += learned;
        if counts.unrated > timeline.sum(Stages::count) / RATE_REFRESH_PARTS + RATE_REFRESH_PARTS {
            counts.expected_lost +=
                std::mem::take(&mut counts.unrated) as f64 * timeline.sum(Stages::rate);
        }
    }

    fn finish_batch(&mut self, first: &[bool]) {
        self.repaid.clear();
        self.repaid.shrink_to_fit();
        self.state.forget_expired_refusals();
        self.update_screens();
        self.counts.read += first.len() as u64;
        self.counts.emitted += count_true(first);
    }
}

impl Judging {
    /// Writes the answer at the positions that have no key, and false at the others.
    fn mark_keyless(self, keys: &Digests, first: &mut [bool]) {
        let passes_some = keys.len() < first.len() && !self.drops_keyless;
        first.fill(passes_some);
        if passes_some {
            keys.positions().iter().for_each(|&position| first[position as usize] = false);
        }
    }
}

fn as_arrival(nanoseconds: i128) -> Option<i64> {
    Some(nanoseconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

fn count_true(answers: &[bool]) -> u64 {
    answers.iter().filter(|&&answer| answer).count() as u64
}

impl fmt::Debug for Deduper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Deduper").field(&self.stats()).finish()
    }
}
