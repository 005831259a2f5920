//! Delimited text as rows of cells, each with its line.

use std::io::{BufRead, Chain, Read};

use anyhow::{Result, bail};
use csv_core::ReadFieldResult;

use crate::input::check_size;

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: u8,
    pub has_quoting: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    pub line: u64,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Row {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Without the spaces around them.
    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|column| self.cell(column))
    }

    /// Empty past the row's end.
    pub fn cell(&self, column: usize) -> &[u8] {
        let Some(&end) = self.ends.get(column) else { return &[] };
        self.bytes[column.checked_sub(1).map_or(0, |before| self.ends[before])..end].trim_ascii()
    }

    pub fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }
}

/// Drives `csv_core` by the cell. The `csv` reader miscounts the lines of Windows files, takes a
/// quote after a space as text, and lets an open quote swallow the rest of a file.
pub struct Rows<R> {
    /// With a line end added, so that only an open quote reaches the end inside a row.
    input: Chain<R, &'static [u8]>,
    parser: csv_core::Reader,
    scratch: Vec<u8>,
    lines: LineCount,
}

#[derive(Default)]
struct LineCount {
    ended: u64,
    previous: u8,
}

impl LineCount {
    fn pass(&mut self, bytes: &[u8]) {
        for at in memchr::memchr2_iter(b'\r', b'\n', bytes) {
            let previous = at.checked_sub(1).map_or(self.previous, |before| bytes[before]);
            self.ended += u64::from([previous, bytes[at]] != *b"\r\n");
        }
        self.previous = bytes.last().copied().unwrap_or(self.previous);
    }
}

impl<R: BufRead> Rows<R> {
    pub fn new(input: R, dialect: Dialect) -> Self {
        let mut parser = csv_core::ReaderBuilder::new();
        let parser = parser.delimiter(dialect.delimiter).quoting(dialect.has_quoting).build();
        let (scratch, lines) = (vec![0; 16 << 10], LineCount::default());
        Self { input: Read::chain(input, &b"\n"[..]), parser, scratch, lines }
    }

    /// Reads the next row that is not empty, and says whether there was one.
    pub fn read(&mut self, row: &mut Row) -> Result<bool> {
        while self.skip(b" \r\n")? {
            row.line = self.lines.ended + 1;
            row.bytes.clear();
            row.ends.clear();
            while !self.read_cell(row)? {
                self.skip(b" ")?;
            }
            if row.cells().any(|cell| !cell.is_empty()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the cell was the row's last.
    fn read_cell(&mut self, row: &mut Row) -> Result<bool> {
        loop {
            let input = self.input.fill_buf()?;
            if input.is_empty() {
                bail!("line {}: a quote is never closed", row.line);
            }
            let (result, read, written) = self.parser.read_field(input, &mut self.scratch);
            self.lines.pass(&input[..read]);
            self.input.consume(read);
            row.bytes.extend_from_slice(&self.scratch[..written]);
            check_size(row.bytes.len() + size_of_val(&row.ends[..]), row.line)?;
            if let ReadFieldResult::Field { record_end } = result {
                row.ends.push(row.bytes.len());
                return Ok(record_end);
            }
        }
    }

    /// Whether anything follows.
    fn skip(&mut self, blanks: &[u8]) -> Result<bool> {
        loop {
            let input = self.input.fill_buf()?;
            let count = input.iter().take_while(|byte| blanks.contains(byte)).count();
            if count == 0 {
                return Ok(!input.is_empty());
            }
            self.lines.pass(&input[..count]);
            self.input.consume(count);
        }
    }
}
