//! The files that a folder stands for.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::rule::{Fields, Rule};
use crate::error::{Error, Result};

impl Rule {
    /// `path` itself, or if it is a folder, the regular files under it in the order of their names.
    ///
    /// In a folder, hidden files and `_SUCCESS` are left out. For Parquet so is whatever else starts
    /// with `_`, as the markers of Spark and Hive do, unless it is a partition or ends in `.parquet`.
    pub fn files_at(&self, path: &Path) -> Result<Vec<PathBuf>> {
        let files = self.walk(path).into_iter().collect::<Result<Vec<_>>>()?;
        if files.is_empty() && path.is_dir() && !self.is_marker(path) {
            let (origin, reason) =
                (path.display().to_string(), "the folder has no files to read".into());
            return Err(Error::Input { origin, line: None, reason });
        }
        Ok(files)
    }

    fn is_marker(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_data = name.ends_with(".parquet") || name.contains('=');
        name == "_SUCCESS"
            || (self.is_parquet()
                && !is_data
                && (name.starts_with('_') || name.ends_with("$folder$")))
    }

    fn is_parquet(&self) -> bool {
        matches!(self.fields, Fields::Parquet(_))
    }

    /// [`files_at`](Self::files_at), with an error in the place of each entry that cannot be read.
    pub fn walk(&self, path: &Path) -> Vec<Result<PathBuf>> {
        // The shell gives markers too, for `folder/*`.
        if self.is_parquet() && self.is_marker(path) && path.exists() {
            return Vec::new();
        }
        if !path.is_dir() {
            return vec![path.metadata().map(|_| path.into()).map_err(Error::io(path))];
        }
        let is_hidden = |path: &Path| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        let is_wanted = |entry: &DirEntry| {
            entry.depth() == 0 || !(is_hidden(entry.path()) || self.is_marker(entry.path()))
        };
        let mut files = Vec::new();
        for entry in WalkDir::new(path)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_wanted)
        {
            // Such as an editor's lock, which is a link to nowhere.
            if entry
                .as_ref()
                .is_err_and(|error| error.depth() > 0 && error.path().is_some_and(is_hidden))
            {
                continue;
            }
            match entry {
                Ok(entry) => {
                    files.extend(entry.file_type().is_file().then(|| Ok(entry.into_path())))
                }
                Err(error) => files.push(Err(Error::io(path)(std::io::Error::other(error)))),
            }
        }
        files
    }
}
