//! Batches of documents, which remember where each came from.

use std::{mem, sync::Arc};

use bytes::Bytes;
use bytesize::ByteSize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Line(u64),
    /// For files in which a line may hold many documents.
    Document {
        line: u64,
        number: u64,
    },
    Row(u64),
}

#[derive(Debug)]
pub struct Found {
    pub place: Place,
    /// Why this is no document. Its text is then no JSON object, so the server refuses it too.
    pub fault: Option<String>,
}

impl From<Place> for Found {
    fn from(place: Place) -> Self {
        Self { place, fault: None }
    }
}

/// Consecutive documents of one file, a line each.
#[derive(Debug)]
pub struct Batch {
    pub documents: Bytes,
    file: Arc<str>,
    pub(super) found: Vec<Found>,
    /// Whether this is known to be the end of the last file.
    pub is_last: bool,
}

/// Lines are those of the batch, counted from 1, as the server gives them.
impl Batch {
    pub fn len(&self) -> usize {
        self.found.len()
    }

    pub fn locate(&self, line: u64) -> String {
        let file = &self.file;
        match self.at(line).place {
            Place::Line(line) => format!("{file}, line {line}"),
            Place::Document { line, number } => format!("{file}, line {line} (document {number})"),
            Place::Row(row) => format!("{file}, row {row}"),
        }
    }

    pub fn line_in_file(&self, line: u64) -> u64 {
        let (Place::Line(line) | Place::Document { line, .. } | Place::Row(line)) =
            self.at(line).place;
        line
    }

    /// A server takes a body that starts with `[` for an array, where it is only a bad line.
    pub fn body(&self) -> Bytes {
        if !self.documents.trim_ascii_start().starts_with(b"[") {
            return self.documents.clone();
        }
        let line_end = memchr::memchr(b'\n', &self.documents).unwrap_or(self.documents.len());
        [b"null", &self.documents[line_end..]].concat().into()
    }

    pub fn fault(&self, line: u64) -> Option<&str> {
        self.at(line).fault.as_deref()
    }

    fn at(&self, line: u64) -> &Found {
        &self.found[(line as usize).clamp(1, self.len()) - 1]
    }
}

pub struct Batcher {
    file: Arc<str>,
    batch_bytes: usize,
    bytes: Vec<u8>,
    /// Where in `bytes` the open document starts.
    start: usize,
    found: Vec<Found>,
}

impl Batcher {
    pub fn new(file: &str, batch_size: ByteSize) -> Self {
        let batch_bytes = batch_size.as_u64() as usize;
        Self { file: file.into(), batch_bytes, bytes: Vec::new(), start: 0, found: Vec::new() }
    }

    /// Where the next document is appended.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Gives the documents before this one, if it does not fit in with them.
    pub fn close_document(&mut self, found: Found) -> Option<Batch> {
        self.bytes.push(b'\n');
        let full = (self.bytes.len() > self.batch_bytes && self.start > 0).then(|| {
            let mut next = Vec::with_capacity(self.bytes.len());
            next.extend(self.bytes.drain(self.start..));
            let documents = mem::replace(&mut self.bytes, next).into();
            Batch {
                documents,
                file: self.file.clone(),
                found: mem::take(&mut self.found),
                is_last: false,
            }
        });
        self.start = self.bytes.len();
        self.found.push(found);
        full
    }

    pub fn finish(self) -> Option<Batch> {
        let Self { file, bytes, found, .. } = self;
        (!found.is_empty()).then(|| Batch { documents: bytes.into(), file, found, is_last: true })
    }
}
