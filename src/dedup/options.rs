//! The settings of a deduper, and starting or resuming one with them.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use super::clock::{Clock, system_clock};
use super::deduper::{Deduper, Judging, MemoryLimit};
use super::state::{Rule, State};
use crate::error::{Error, Result};
use crate::file::FileType;
use crate::file::WriteLock;
use crate::hash::{HashAlgorithm, Hashing, random_seed};
use crate::key::{Masks, Normalization};
use crate::layout::{Plan, check_rate};
use crate::layout::{check_no_differences, difference};
use crate::machine::{SystemMemory, check_available_memory};

/// The rate of a [`Deduper`] that is given none: one new record in a billion may be dropped.
const DEFAULT_DEDUP_RATE: f64 = 1e-9;

/// What becomes of a record that has no key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keyless {
    /// It is always a first sighting.
    #[default]
    Pass,
    /// It never is.
    Drop,
}

impl std::str::FromStr for Keyless {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "pass" => Ok(Self::Pass),
            "drop" => Ok(Self::Drop),
            _ => {
                Err(Error::InvalidParameter(format!("keyless records pass or drop, not {name:?}")))
            }
        }
    }
}

/// The settings of a [`Deduper`]; see [`Deduper::options`].
#[derive(Default)]
#[must_use]
pub struct DedupOptions {
    rate: Option<f64>,
    hash: Option<HashAlgorithm>,
    normalization: Normalization,
    masks: Masks,
    window: Option<Duration>,
    key_rule: String,
    is_sliding: bool,
    keyless: Keyless,
    allow_missing: bool,
    expected: Option<u64>,
    max_memory: Option<u64>,
    clock: Option<Box<dyn Clock>>,
}

impl Deduper {
    /// The default settings: a rate of 1e-9, no window and no count.
    pub fn options() -> DedupOptions {
        DedupOptions::default()
    }

    /// A deduper in memory that knows what the state at `path` does, with its settings, for
    /// [`contains`](Self::contains). It takes no lock and saves nothing, so the state may be in use.
    pub fn copy_of_state(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().allow_missing(true).start(State::load(path.as_ref())?, None)
    }
}

impl DedupOptions {
    /// The bound on the chance of dropping a new record, over all stages and generations.
    /// By default it is that of the saved state, or else 1e-9.
    pub fn rate(self, rate: f64) -> Self {
        Self { rate: Some(rate), ..self }
    }

    /// The hash: by default that of the saved state, or else xxh3-128. The seed is always random.
    pub fn hash(self, hash: HashAlgorithm) -> Self {
        Self { hash: Some(hash), ..self }
    }

    /// How text is changed before it is hashed.
    pub fn normalization(self, normalization: Normalization) -> Self {
        Self { normalization, ..self }
    }

    /// The parts of a text that are ignored. They are saved as a part of the [key rule](Self::key_rule).
    pub fn masks(self, masks: Masks) -> Self {
        Self { masks, ..self }
    }

    /// Counts the window from when a key was last seen rather than emitted, so that a key passes only
    /// after a whole window without it. It is saved as a part of the [key rule](Self::key_rule).
    pub fn sliding(self, is_sliding: bool) -> Self {
        Self { is_sliding, ..self }
    }

    /// What becomes of a record that has no key, or a [missing part](Self::allow_missing).
    pub fn keyless(self, keyless: Keyless) -> Self {
        Self { keyless, ..self }
    }

    /// The key rule that a state stores. The masks' pattern comes last, since loading takes it from the end.
    fn whole_key_rule(&self) -> String {
        let masking = (!self.masks.is_empty()).then(|| format!(", masking {}", self.masks));
        [
            self.key_rule.as_str(),
            if self.is_sliding { ", sliding" } else { "" },
            &masking.unwrap_or_default(),
        ]
        .concat()
    }

    /// Suppress a key for at least `window`, and at most 1.25 times it, after it was last emitted.
    /// With no window, a key is suppressed for ever.
    pub fn window(self, window: Duration) -> Self {
        Self { window: Some(window), ..self }
    }

    /// Says how the program takes keys and times from records. It is saved with the state, and
    /// resuming with another is an error.
    pub fn key_rule(self, description: impl Into<String>) -> Self {
        Self { key_rule: description.into(), ..self }
    }

    /// Whether a null or absent part of a tuple, sequence or map is a value of its own. By default
    /// such a key does not tell one record from another, so its record passes. A record whose
    /// parts are all missing always does.
    pub fn allow_missing(self, allow_missing: bool) -> Self {
        Self { allow_missing, ..self }
    }

    /// About how many distinct keys will come, per window if there is one. A good guess saves
    /// time and memory; a wrong one loses no record.
    pub fn expected_count(self, count: u64) -> Self {
        Self { expected: Some(count), ..self }
    }

    /// The most memory for filters, in bytes; by default half of the container's or the machine's,
    /// and no more than seems to be free. At the limit known keys are still dropped, and others pass without being learned.
    pub fn max_memory(self, bytes: u64) -> Self {
        Self { max_memory: Some(bytes), ..self }
    }

    /// The source of arrival time; by default the system's.
    pub fn clock(self, clock: impl Clock + 'static) -> Self {
        Self { clock: Some(Box::new(clock)), ..self }
    }

    /// A deduper that lives in memory only.
    pub fn build(self) -> Result<Deduper> {
        let state = self.fresh_state()?;
        self.start(state, None)
    }

    /// A deduper that [`commit`](Deduper::commit)s to `path`, and resumes from it if it exists.
    /// Fails if another holds it, if it is damaged, or if it was written with other settings.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Deduper> {
        let path = path.as_ref();
        let fresh = self.fresh_state()?;
        FileType::DedupState.check_replaceable(path)?;
        let lock = WriteLock::try_acquire(path)?;
        let state = if path.try_exists().map_err(Error::io(path))? {
            if std::fs::metadata(path).map_err(Error::io(path))?.len() == 0 {
                // It may be a state that something truncated, so it is not taken for a fresh start.
                return Err(Error::damaged(
                    &path.display().to_string(),
                    "the file is empty, which no state is; remove it to start afresh",
                ));
            }
            let saved = State::load(path)?;
            match self.check_resumes(&saved.rule, path) {
                // Such as that of a run which failed on a misspelt field.
                Err(_) if saved.is_unused() => fresh,
                outcome => outcome.map(|()| saved)?,
            }
        } else {
            fresh
        };
        self.start(state, Some(lock))
    }

    fn fresh_state(&self) -> Result<State> {
        let rate = self.rate.unwrap_or(DEFAULT_DEDUP_RATE);
        check_rate(rate)?;
        if self.window.is_some_and(|window| window.is_zero() || window.as_nanos() > u64::MAX.into())
        {
            return Err(Error::InvalidParameter(
                "the window must be longer than zero and at most 584 years".into(),
            ));
        }
        if self.is_sliding && self.window.is_none() {
            return Err(Error::InvalidParameter("only a window can be sliding; give one".into()));
        }
        let (algorithm, seed) = (self.hash.unwrap_or_default(), random_seed()?);
        let hashing =
            Hashing { algorithm, seed, normalization: self.normalization, ..Hashing::default() };
        Ok(State::new(Rule {
            hashing,
            masks: self.masks,
            rate,
            window: self.window,
            key_rule: self.whole_key_rule(),
        }))
    }

    fn check_resumes(&self, saved: &Rule, path: &Path) -> Result<()> {
        let window =
            |window: Option<Duration>| window.map_or("none".into(), |window| format!("{window:?}"));
        let differences = [
            difference(
                "key rule",
                format!("{:?}", saved.key_rule),
                format!("{:?}", self.whole_key_rule()),
            ),
            difference("window", window(saved.window), window(self.window)),
            difference("normalisation", saved.hashing.normalization, self.normalization),
            self.rate.and_then(|rate| {
                difference("rate", format!("{:e}", saved.rate), format!("{rate:e}"))
            }),
            self.hash.and_then(|hash| difference("hash", saved.hashing.algorithm, hash)),
        ];
        check_no_differences(
            &format!(
                "{}: resume with the same settings or use a new state; the state and this run differ in",
                path.display()
            ),
            differences,
        )
    }

    fn start(self, state: State, store: Option<WriteLock>) -> Result<Deduper> {
        let is_fresh = state.timeline.generations.is_empty();
        if let (Some(expected), None, true) = (self.expected, self.max_memory, is_fresh) {
            check_available_memory(Plan::for_rate(expected, state.rule.rate)?.bytes())?;
        }
        let limit = match self.max_memory {
            Some(bytes) => MemoryLimit { bytes, is_guessed: false },
            None => MemoryLimit {
                bytes: SystemMemory::read().map_or(u64::MAX, |memory| memory.total / 2),
                is_guessed: true,
            },
        };
        Deduper::start(
            state,
            Judging {
                allow_missing: self.allow_missing,
                is_sliding: self.is_sliding,
                drops_keyless: self.keyless == Keyless::Drop,
            },
            self.expected,
            limit,
            self.clock.unwrap_or_else(|| Box::new(system_clock())),
            store,
        )
    }
}

impl fmt::Debug for DedupOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DedupOptions")
            .field("rate", &self.rate)
            .field("window", &self.window)
            .finish_non_exhaustive()
    }
}
