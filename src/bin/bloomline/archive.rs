//! Outputs that an earlier run of `dedup` may have begun.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::ControlFlow;
use std::path::Path;

use bloomline::ingest::{Event, Fields, Ingest, Rule, Source};

use crate::failure::{Outcome, refuse};
use crate::output::SingleHeader;
use crate::side_file::SideFile;

/// How to go on after what a file has already.
#[derive(Default)]
pub struct Continuation {
    /// A kill or a full disk can cut the last record short, and its replay must start a new line.
    pub missing_terminator: Option<u8>,
    pub header: SingleHeader,
}

impl Continuation {
    /// Looks at the output at `path`, if it is a regular file that can be read and is not empty.
    /// `is_ours` says that an earlier run is known to have written it, under a header.
    pub fn of(path: &Path, name: &str, rule: &Rule, is_ours: bool) -> Outcome<Self> {
        let Some((last, file)) = last_byte(path) else { return Ok(Self::default()) };
        let mut header = None;
        if matches!(rule.fields, Fields::Csv(_)) {
            let ingest = Ingest::new(vec![Source::reader(name, file)], rule.clone())?;
            let search = ingest.run_on_this_thread(
                |_| (),
                |event| {
                    match event {
                        Event::Input(_) => return Ok(ControlFlow::Continue(())),
                        Event::Header(found) if is_ours || !found.is_cut() => header = Some(found),
                        _ => {}
                    }
                    Ok::<_, bloomline::Error>(ControlFlow::Break(()))
                },
            );
            if let (Err(error), true) = (search, is_ours) {
                return refuse(format!("{error}; give each layout an output of its own"));
            }
        }
        let missing_terminator = Some(rule.terminator()).filter(|&terminator| terminator != last);
        Ok(Self { missing_terminator, header: SingleHeader::under(header) })
    }
}

/// The last byte of a file, and the file at its start.
fn last_byte(path: &Path) -> Option<(u8, File)> {
    let mut file = path.is_file().then(|| File::open(path).ok())??;
    let mut last = [0];
    file.seek(SeekFrom::End(-1)).and_then(|_| file.read_exact(&mut last)).ok()?;
    file.rewind().ok().map(|()| (last[0], file))
}

/// Opens a file of records, ready for the next, and gives the header that it has.
pub fn open(path: &Path, rule: &Rule, appends: bool) -> Outcome<(SideFile, SingleHeader)> {
    let mut file = SideFile::open(path, appends)?;
    let Continuation { missing_terminator, header } =
        Continuation::of(path, &path.display().to_string(), rule, true)?;
    file.write(|out| out.write_all(missing_terminator.as_slice()))?;
    Ok((file, header))
}
