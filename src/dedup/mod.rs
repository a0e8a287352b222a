//! De-duplication of unbounded streams. A false positive here deletes a real record, so every
//! failure leans toward letting a duplicate through.

mod clock;
mod deduper;
mod growing;
mod options;
mod refused;
mod screen;
mod stages;
mod state;
mod window;

pub use clock::Clock;
pub use deduper::{DedupStats, Deduper};
pub use growing::GrowingFilter;
pub use options::{DedupOptions, Keyless};
pub use screen::{Screen, Screened};
