//! Reading and writing compact filters, and reading a file that may hold either type.

use std::io::{self, Write};
use std::path::Path;

use super::format::{Image, Stored, to_bytes, write_image};
use super::store::{save_blocks, with_stored};
use super::view::FilterView;
use crate::compact::CompactFilter;
use crate::error::{Error, Result};
use crate::filter::{BloomFilter, Filter};
use crate::key::Keys;
use crate::layout::Header;
use crate::provenance::Provenance;

/// A filter in memory, of whichever type its file has.
///
/// ```
/// use bloomline::{AnyFilter, BloomFilter, CompactFilter};
///
/// let ordinary = BloomFilter::from_iter(0..100).to_bytes();
/// let compact = CompactFilter::from_keys(0..100, 1e-6)?.to_bytes();
/// for bytes in [ordinary, compact] {
///     assert!(AnyFilter::from_bytes(&bytes)?.view().contains(7));
/// }
/// # Ok::<(), bloomline::Error>(())
/// ```
#[derive(Debug)]
pub enum AnyFilter {
    /// One that takes more keys.
    Bloom(BloomFilter),
    /// One that does not.
    Compact(CompactFilter),
}

impl AnyFilter {
    /// Reads a filter file into memory and verifies it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        with_stored(path.as_ref(), |stored, file| {
            Self::of(&Image::whole(stored)?, super::store::provenance_of(path.as_ref(), file))
        })
    }

    /// Verifies and copies the bytes of a filter file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::of(&Image::whole(Stored::in_memory(&bytes))?, Provenance::default())
    }

    pub(super) fn of(image: &Image<'_>, provenance: Provenance) -> Result<Self> {
        Ok(match image.header.spec.is_compact() {
            true => Self::Compact(image.load_compact()?),
            false => Self::Bloom(BloomFilter { provenance, ..image.load()? }),
        })
    }

    /// Every query of it.
    pub fn view(&self) -> FilterView<'_> {
        match self {
            Self::Bloom(it) => {
                FilterView::of_blocks(it.header, *it.hasher(), it.blocks.as_stored())
            }
            Self::Compact(it) => {
                FilterView::of_blocks(it.header, *it.hasher(), it.blocks.as_stored())
            }
        }
    }
}

impl Filter for AnyFilter {
    fn header(&self) -> Header {
        self.view().header()
    }

    fn ask(&self, keys: impl Keys, found: &mut [bool]) -> Result<()> {
        self.view().ask(keys, found)
    }
}

impl Image<'_> {
    fn load_compact(&self) -> Result<CompactFilter> {
        if !self.header.spec.is_compact() {
            let advice = "load it as a BloomFilter, or in a way that takes either type";
            return Err(Error::Mismatch(format!(
                "{}: not a compact filter; {advice}",
                self.origin()
            )));
        }
        CompactFilter::from_parts(self.header, self.read_blocks()?)
    }
}

impl CompactFilter {
    /// See [`BloomFilter::save`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save_blocks(path.as_ref(), &Provenance::default(), &self.header, &self.blocks)
    }

    /// Reads a compact filter's file into memory and verifies it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        with_stored(path.as_ref(), |stored, _| Image::whole(stored)?.load_compact())
    }

    /// Writes the bytes of a filter file to `out`.
    pub fn write_to(&self, out: impl Write) -> io::Result<()> {
        write_image(&self.header, &self.blocks, out)
    }

    /// The bytes of a filter file.
    pub fn to_bytes(&self) -> Vec<u8> {
        to_bytes(&self.header, &self.blocks)
    }

    /// Verifies and copies the bytes of a compact filter's file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Image::whole(Stored::in_memory(&bytes))?.load_compact()
    }
}
