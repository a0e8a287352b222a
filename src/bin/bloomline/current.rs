//! What `query` and `scan` ask: a filter or a dedup state, and on a live stream whichever has replaced it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, SystemTime};

use bloomline::{DedupStats, Deduper, FileType, Filter, Keys};

use crate::asked::Asked;
use crate::failure::{Failure, Outcome};
use crate::key_args::{Form, Held};
use crate::metrics::Figures;

/// A file is taken up once it has looked the same twice, so that a copy in progress is not.
const LOOK_EVERY: Duration = Duration::from_millis(200);

pub enum Known {
    Filter(Box<Asked>),
    State(Box<Deduper>),
}

impl Known {
    pub fn open(path: &Path, is_brief: bool) -> bloomline::Result<Self> {
        Ok(match FileType::of(path) {
            Ok(Some(FileType::DedupState)) => Self::State(Box::new(Deduper::copy_of_state(path)?)),
            _ => Self::Filter(Box::new(Asked::open(path, is_brief)?)),
        })
    }

    pub fn held(&self) -> Held {
        match self {
            Self::Filter(filter) => filter.header().into(),
            Self::State(state) => {
                let DedupStats { kinds, key_rule, .. } = state.stats();
                Held { kinds, hashing: state.hasher().hashing(), form: Form::State(key_rule) }
            }
        }
    }

    pub fn contains_batch(&self, keys: impl Keys, found: &mut [bool]) -> bloomline::Result<()> {
        match self {
            Self::Filter(filter) => filter.ask(keys, found)?,
            Self::State(state) => state.contains_batch(keys, found),
        }
        Ok(())
    }

    pub fn filter(&self) -> Option<&Asked> {
        if let Self::Filter(filter) = self { Some(filter) } else { None }
    }

    /// Verifies all of it, and if there is room, no longer depends on its file.
    fn settle(&self) -> bloomline::Result<()> {
        self.filter().map_or(Ok(()), Asked::settle)
    }

    /// For a filter this is a pass over its bits.
    fn figures(&self, path: &Path) -> bloomline::Result<Figures> {
        let (keys, memory_bytes, rate) = match self {
            Self::Filter(filter) => filter
                .estimate()
                .map(|it| (it.count.round(), filter.header().spec.bytes(), it.rate))?,
            Self::State(state) => {
                let stats = state.stats();
                (stats.keys as f64, stats.memory, stats.current_rate)
            }
        };
        let saved_at = path.metadata().and_then(|metadata| metadata.modified()).ok();
        Ok(Figures { keys, memory_bytes, rate, saved_at, ..Figures::default() })
    }
}

/// What tells one version of a file from the next, whether it was renamed into place or rewritten.
#[derive(PartialEq)]
struct Version(same_file::Handle, u64, SystemTime);

impl Version {
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        Some(Self(
            same_file::Handle::from_path(path).ok()?,
            metadata.len(),
            metadata.modified().ok()?,
        ))
    }
}

pub struct Current {
    path: PathBuf,
    /// The filter in use, and its metrics, which stay zero without `--metrics`.
    latest: RwLock<(Arc<Known>, Figures)>,
    wants_figures: bool,
    first_version: Option<Version>,
}

impl Current {
    pub fn open(path: &Path, is_brief: bool, wants_figures: bool) -> Outcome<Self> {
        let (first_version, known) = (Version::of(path), Known::open(path, is_brief)?);
        let figures = wants_figures.then(|| known.figures(path)).transpose()?.unwrap_or_default();
        Ok(Self {
            path: path.into(),
            latest: (known.into(), figures).into(),
            wants_figures,
            first_version,
        })
    }

    pub fn get(&self) -> Arc<Known> {
        self.latest.read().unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    pub fn figures(&self) -> Figures {
        self.latest.read().unwrap_or_else(PoisonError::into_inner).1
    }

    /// From now on another thread takes up each new file that is sound, and that `accepts` what it holds.
    pub fn follow(
        mut self,
        accepts: impl Fn(Held) -> Outcome<()> + Send + 'static,
    ) -> Outcome<Arc<Self>> {
        // Its file may be overwritten at any moment.
        self.get().settle()?;
        let (mut tried, this) = (self.first_version.take(), Arc::new(self));
        let (current, mut before) = (this.clone(), None);
        let follow = move || {
            loop {
                std::thread::sleep(LOOK_EVERY);
                let now = Version::of(&current.path);
                // A file that is replaced faster than we look is whole each time, unlike one that grows.
                let is_steady = now
                    .as_ref()
                    .zip(before.as_ref())
                    .is_some_and(|(now, before): (_, &Version)| now == before || now.0 != before.0);
                if is_steady && now != tried {
                    tried = Version::of(&current.path);
                    if let Err(Failure::Error(message)) = current.take_up(&accepts) {
                        crate::say(format_args!("{message}; the filter from before stays in use"));
                    }
                }
                before = now;
            }
        };
        std::thread::Builder::new().spawn(follow).map_err(Failure::io("a new thread"))?;
        Ok(this)
    }

    fn take_up(&self, accepts: impl Fn(Held) -> Outcome<()>) -> Outcome<()> {
        let known = Known::open(&self.path, false)?;
        accepts(known.held())?;
        known.settle()?;
        let figures = self.wants_figures.then(|| known.figures(&self.path)).transpose()?;
        *self.latest.write().unwrap_or_else(PoisonError::into_inner) =
            (known.into(), figures.unwrap_or_default());
        Ok(())
    }
}
