//! How far each reader may get ahead of the sink.
//!
//! The part whose turn it is has a fixed number of batches. Later parts may be read meanwhile, until
//! what they hold uses up a budget of bytes.

use std::sync::{Condvar, Mutex, PoisonError};

use super::batch::Batch;
use crate::bulk::lock;

pub(super) struct Turns {
    state: Mutex<State>,
    /// For the reader whose turn it is, and for the others.
    returned: Condvar,
    freed: Condvar,
    /// How many batches of the current part may be out at once.
    pub(super) most_lent: usize,
}

#[derive(Default)]
struct State {
    part: usize,
    /// How many of its batches have come back, and how many its reader waits for.
    returned: usize,
    awaited: usize,
    ahead_bytes: usize,
    #[expect(clippy::vec_box, reason = "they travel through channels boxed")]
    spare: Vec<Box<Batch>>,
    is_stopped: bool,
}

/// A reader's claim to another batch.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub(super) part: usize,
    pub(super) sent: usize,
    /// In its turn, how many of those may still be out.
    pub(super) most_lent: usize,
    /// Before its turn, the bytes that all such parts may hold.
    pub(super) ahead_bytes: usize,
}

impl Turns {
    pub(super) fn new(most_lent: usize) -> Self {
        Self { state: Mutex::default(), returned: Condvar::new(), freed: Condvar::new(), most_lent }
    }

    /// Returns whether it is the part's turn, or `None` if the sink has stopped.
    pub(super) fn wait(&self, claim: Claim) -> Option<bool> {
        let mut state = lock(&self.state);
        while !state.is_stopped {
            let signal = if state.part == claim.part {
                if claim.sent - state.returned <= claim.most_lent {
                    return Some(true);
                }
                // Until a third more are back, so that one wake serves several batches.
                state.awaited = claim.sent - (claim.most_lent - claim.most_lent / 3);
                &self.returned
            } else if state.ahead_bytes < claim.ahead_bytes {
                return Some(false);
            } else {
                &self.freed
            };
            state = signal.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }

    pub(super) fn spare_batch(&self) -> Box<Batch> {
        lock(&self.state).spare.pop().unwrap_or_default()
    }

    pub(super) fn keep_spare(&self, batch: Box<Batch>) {
        let mut state = lock(&self.state);
        if state.spare.len() < self.most_lent {
            state.spare.push(batch);
        }
    }

    /// Counts a batch that is ahead of its turn as holding `bytes` from now on.
    pub(super) fn charge(&self, batch: &mut Batch, bytes: usize) {
        let before = std::mem::replace(&mut batch.ahead_bytes, bytes);
        let mut state = lock(&self.state);
        state.ahead_bytes = state.ahead_bytes + bytes - before;
        if bytes < before {
            self.freed.notify_all();
        }
    }

    pub(super) fn give_back(&self, mut batch: Box<Batch>) {
        if batch.ahead_bytes > 0 {
            self.charge(&mut batch, 0);
        }
        self.keep_spare(batch);
        let mut state = lock(&self.state);
        state.returned += 1;
        if state.returned == state.awaited {
            self.returned.notify_one();
        }
    }

    pub(super) fn next_part(&self) {
        let mut state = lock(&self.state);
        (state.part, state.returned, state.awaited) = (state.part + 1, 0, 0);
        self.freed.notify_all();
    }

    pub(super) fn stop(&self) {
        lock(&self.state).is_stopped = true;
        self.returned.notify_all();
        self.freed.notify_all();
    }
}
