//! JSON Lines, and JSON whose documents do not keep to a line each.

use std::io::{BufRead, Read};

use anyhow::{Result, bail};
use serde::de::IgnoredAny;

use super::{Documents, Found, MOST_DOCUMENT_BYTES, Place, check_size, source::Source};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) fn open(text: Source) -> Result<Box<dyn Documents>> {
    Ok(match has_a_document_a_line(text.head()) {
        true => Box::new(Lines { reader: text.into_reader(), line: 0 }),
        false => Box::new(Values { reader: text.into_reader(), scanner: Scanner::default() }),
    })
}

/// A first line that is merely broken still counts, so that `--skip-bad` can pass over it.
fn has_a_document_a_line(head: &[u8]) -> bool {
    let head = head.trim_ascii_start();
    let first_line = head.split(|&byte| byte == b'\n').next().unwrap_or_default();
    if head.starts_with(b"[") || first_line.trim_ascii() == b"{" {
        return false;
    }
    let mut values = serde_json::Deserializer::from_slice(head).into_iter::<IgnoredAny>();
    match values.next() {
        Some(Ok(_)) if head.starts_with(b"{") => first_line
            .get(values.byte_offset()..)
            .is_some_and(|rest| !matches!(rest.trim_ascii_start(), [b'{' | b',', ..])),
        _ => true,
    }
}

struct Lines<R> {
    reader: R,
    line: u64,
}

impl<R: BufRead> Documents for Lines<R> {
    fn read_into(&mut self, out: &mut Vec<u8>) -> Result<Option<Found>> {
        let start = out.len();
        while self.reader.by_ref().take(MOST_DOCUMENT_BYTES as u64 + 1).read_until(b'\n', out)? > 0
        {
            self.line += 1;
            check_size(out.len() - start, self.line)?;
            // Files that were joined with `cat` keep their marks.
            if out[start..].starts_with(BYTE_ORDER_MARK) {
                out.drain(start..start + BYTE_ORDER_MARK.len());
            }
            out.truncate(start + out[start..].trim_ascii_end().len());
            if out.len() > start {
                return Ok(Some(Place::Line(self.line).into()));
            }
        }
        Ok(None)
    }
}

/// The items of arrays, or objects one after another. Following only brackets and quotes lets a
/// bad document be skipped, which a parser could not.
struct Values<R> {
    reader: R,
    scanner: Scanner,
}

#[derive(Default)]
struct Scanner {
    line_feeds: u64,
    documents: u64,
    in_array: bool,
    /// The line on which the open document began.
    began: Option<u64>,
    depth: u64,
    in_string: bool,
    is_escaped: bool,
    is_indenting: bool,
}

impl<R: BufRead> Documents for Values<R> {
    fn read_into(&mut self, out: &mut Vec<u8>) -> Result<Option<Found>> {
        let start = out.len();
        loop {
            check_size(out.len() - start, self.scanner.began.unwrap_or_default())?;
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() {
                return self.scanner.finish();
            }
            let end = self.scanner.scan(buffer, out);
            let used = end.unwrap_or(buffer.len());
            self.reader.consume(used);
            if end.is_some() {
                return Ok(self.scanner.close_document());
            }
        }
    }
}

impl Scanner {
    /// Copies the open document's bytes. If it ends in `buffer`, says how much of that was used.
    fn scan(&mut self, buffer: &[u8], out: &mut Vec<u8>) -> Option<usize> {
        let mut at = 0;
        while at < buffer.len() {
            if self.in_string && !self.is_escaped {
                let rest = &buffer[at..];
                let plain = memchr::memchr3(b'"', b'\\', b'\n', rest).unwrap_or(rest.len());
                out.extend_from_slice(&rest[..plain]);
                at += plain;
            }
            let byte = *buffer.get(at)?;
            let ends_scalar = self.depth == 0 && matches!(byte, b',' | b']' | b'\n');
            if self.began.is_some() && !self.in_string && ends_scalar {
                return Some(at);
            }
            at += 1;
            self.line_feeds += u64::from(byte == b'\n');
            if self.in_string {
                self.take_quoted(byte, out);
            } else if (self.began.is_some() || self.begins_document(byte)) && self.take(byte, out) {
                return Some(at);
            }
        }
        None
    }

    fn begins_document(&mut self, byte: u8) -> bool {
        match byte {
            b'[' if !self.in_array => self.in_array = true,
            b']' if self.in_array => self.in_array = false,
            b',' | b' ' | b'\t' | b'\r' | b'\n' => {}
            _ => self.began = Some(self.line_feeds + 1),
        }
        self.began.is_some()
    }

    fn take_quoted(&mut self, byte: u8, out: &mut Vec<u8>) {
        // A raw line feed is not allowed here. A carriage return is as wrong, and keeps to the line.
        out.push(if byte == b'\n' { b'\r' } else { byte });
        self.in_string = self.is_escaped || byte != b'"';
        self.is_escaped = !self.is_escaped && byte == b'\\';
    }

    /// Whether the byte closes the document.
    fn take(&mut self, byte: u8, out: &mut Vec<u8>) -> bool {
        if byte.is_ascii_whitespace() {
            if !self.is_indenting {
                out.push(b' ');
            }
            self.is_indenting = true;
            return false;
        }
        self.is_indenting = false;
        out.push(byte);
        match byte {
            b'"' => self.in_string = true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                return self.depth == 0;
            }
            _ => {}
        }
        false
    }

    fn close_document(&mut self) -> Option<Found> {
        let line = self.began.take()?;
        self.documents += 1;
        Some(Place::Document { line, number: self.documents }.into())
    }

    fn finish(&mut self) -> Result<Option<Found>> {
        match self.began {
            Some(line) if self.depth > 0 || self.in_string => bail!(
                "line {line}: document {} never ends: the file is cut short, or lacks a quote or \
                 a bracket",
                self.documents + 1
            ),
            _ if self.in_array => bail!("the array is never closed: the file is cut short"),
            _ => Ok(self.close_document()),
        }
    }
}
