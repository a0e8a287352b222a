//! A stream that another thread reads, so that its silence can be timed through any decoder.

use std::io::{self, Cursor, ErrorKind, Read};
use std::time::Instant;

use crossbeam::channel::{Receiver, Select, bounded};

use super::decode::Stream;

pub(super) struct Relay {
    /// What each read gave. No bytes mean the end.
    reads: Receiver<io::Result<Vec<u8>>>,
    rest: Cursor<Vec<u8>>,
}

impl Relay {
    pub(super) fn new(mut stream: Stream, read_bytes: usize) -> io::Result<Self> {
        let (send, reads) = bounded(2);
        std::thread::Builder::new().spawn(move || {
            let mut buffer = vec![0; read_bytes];
            loop {
                let read = stream.read(&mut buffer).map(|length| buffer[..length].to_vec());
                let goes_on = read
                    .as_ref()
                    .map_or_else(|it| it.kind() == ErrorKind::Interrupted, |it| !it.is_empty());
                if send.send(read).is_err() || !goes_on {
                    return;
                }
            }
        })?;
        Ok(Self { reads, rest: Cursor::default() })
    }

    fn is_empty(&self) -> bool {
        self.rest.position() == self.rest.get_ref().len() as u64
    }

    /// Waits until a read would not, or until `deadline`, and returns whether that came first.
    pub(super) fn is_silent_until(&self, deadline: Instant) -> bool {
        let mut select = Select::new();
        select.recv(&self.reads);
        self.is_empty() && select.ready_deadline(deadline).is_err()
    }
}

impl Read for Relay {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_empty() {
            let read = self.reads.recv().map_err(|_| io::Error::other("its reader panicked"))?;
            self.rest = Cursor::new(read?);
        }
        self.rest.read(buffer)
    }
}
