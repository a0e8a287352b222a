//! The output of `scan`, which like grep's goes input by input.

use std::sync::Arc;

use bloomline::ingest::{Batch, Event};

use super::layout::Layout;
use super::{Found, Scan};
use crate::failure::Outcome;
use crate::output::{SingleHeader, print};
use crate::selecting::Printer;

pub struct ByInput<'a> {
    flags: &'a Scan,
    layout: Layout<'a>,
    header: SingleHeader,
    /// The current input, and the records selected in it.
    input: Option<(Arc<str>, u64)>,
    has_failed: bool,
}

impl<'a> ByInput<'a> {
    pub fn new(flags: &'a Scan, layout: Layout<'a>, has_failed: bool) -> Self {
        Self { flags, layout, header: SingleHeader::default(), input: None, has_failed }
    }

    fn end_input(&mut self) -> Outcome<()> {
        let Scan { selecting, files_with_matches, .. } = self.flags;
        match self.input.take() {
            Some((name, count)) if selecting.count && !selecting.silent && !files_with_matches => {
                self.layout.count(&name, count)
            }
            _ => Ok(()),
        }
    }
}

impl Printer<Found> for ByInput<'_> {
    fn note(&mut self, event: Event<'_, ()>) -> Outcome<()> {
        match event {
            Event::Input(name) => self.end_input().map(|()| self.input = Some((name, 0))),
            Event::Header(found) if self.flags.prints_whole_rows() => {
                print(self.header.admit(&found)?)
            }
            Event::Failed(error) => {
                self.has_failed = true;
                self.end_input().map(|()| crate::say(error))
            }
            _ => Ok(()),
        }
    }

    fn print(&mut self, batch: &mut Batch, _: &[bool], count: u64, found: Found) -> Outcome<bool> {
        let Some((name, total)) = self.input.as_mut().filter(|_| count > 0) else {
            return Ok(true);
        };
        let (flags, is_first) = (self.flags, std::mem::replace(total, *total + count) == 0);
        if flags.prints_as_they_are() {
            print(batch.selected())?;
        } else if flags.prints_records() {
            self.layout.records(name, batch.first_line(), &found)?;
        } else if flags.files_with_matches && !flags.selecting.silent && is_first {
            self.layout.name(name)?;
            return Ok(flags.selecting.files.len() > 1);
        }
        Ok(true)
    }

    fn finish(mut self, _: u64) -> Outcome<bool> {
        self.end_input().map(|()| !self.has_failed)
    }
}
