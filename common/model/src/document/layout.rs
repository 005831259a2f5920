//! Finds the documents in a request: JSON Lines, an array, or objects that span lines.

use serde_json::{Deserializer, value::RawValue};

/// A document's text, or why it has none.
pub struct Found<'a> {
    /// Where it starts, counted from 1.
    pub line: u64,
    pub text: Result<&'a str, String>,
}

/// After an error in anything but JSON Lines, there is no telling where the next document starts.
pub struct Unreadable {
    pub line: u64,
    pub cause: String,
}

pub struct Documents<'a> {
    rest: &'a [u8],
    line: u64,
    layout: Layout,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Lines,
    Values,
    ArrayStart,
    ArrayRest,
    ArrayEnded,
}

impl<'a> Documents<'a> {
    pub fn new(body: &'a [u8]) -> Self {
        let rest = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let mut documents = Self { rest, line: 1, layout: Layout::Lines };
        if documents.skip_past(b'[') {
            documents.layout = Layout::ArrayStart;
        } else if let Some(Ok(first)) = values(documents.rest).next()
            && first.get().contains('\n')
        {
            documents.layout = Layout::Values;
        }
        documents
    }

    fn advance(&mut self, bytes: usize) {
        let (passed, rest) = self.rest.split_at(bytes);
        self.line += memchr::memchr_iter(b'\n', passed).count() as u64;
        self.rest = rest;
    }

    fn skip_space(&mut self) {
        self.advance(self.rest.len() - self.rest.trim_ascii_start().len());
    }

    fn skip_past(&mut self, byte: u8) -> bool {
        self.skip_space();
        self.rest.strip_prefix(&[byte]).map(|rest| self.rest = rest).is_some()
    }

    fn next_line(&mut self) -> Found<'a> {
        let end = memchr::memchr(b'\n', self.rest).unwrap_or(self.rest.len());
        let (line, rest) = self.rest.split_at(end);
        self.rest = rest;
        let text = str::from_utf8(line.trim_ascii_end()).map_err(|error| {
            format!("the text is not UTF-8 at column {}", error.valid_up_to() + 1)
        });
        Found { line: self.line, text }
    }

    fn next_value(&mut self) -> Result<Found<'a>, Unreadable> {
        self.skip_space();
        let text = match values(self.rest).next() {
            Some(Ok(value)) => value.get(),
            Some(Err(error)) => {
                self.line += error.line().saturating_sub(1) as u64;
                let cause = error.to_string();
                return Err(self.fail(cause.split(" at line ").next().unwrap_or_default()));
            }
            None => return Err(self.fail("the array never ends")),
        };
        let found = Found { line: self.line, text: Ok(text) };
        self.advance(text.len());
        Ok(found)
    }

    fn fail(&mut self, cause: &str) -> Unreadable {
        (self.rest, self.layout) = (&[], Layout::Lines);
        Unreadable { line: self.line, cause: format!("invalid JSON: {cause}") }
    }
}

impl<'a> Iterator for Documents<'a> {
    type Item = Result<Found<'a>, Unreadable>;

    fn next(&mut self) -> Option<Self::Item> {
        use Layout::{ArrayEnded, ArrayRest, ArrayStart, Lines, Values};
        if matches!(self.layout, ArrayStart | ArrayRest) && self.skip_past(b']') {
            self.layout = ArrayEnded;
        }
        self.skip_space();
        let layout = self.layout;
        Some(match layout {
            Lines | Values | ArrayEnded if self.rest.is_empty() => return None,
            Lines => Ok(self.next_line()),
            Values => self.next_value(),
            ArrayEnded => Err(self.fail("text follows the end of the array")),
            ArrayRest if !self.skip_past(b',') => Err(self.fail("expected `,` or `]`")),
            ArrayStart | ArrayRest => {
                self.layout = ArrayRest;
                self.next_value()
            }
        })
    }
}

fn values(bytes: &[u8]) -> impl Iterator<Item = serde_json::Result<&RawValue>> {
    Deserializer::from_slice(bytes).into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(body: &[u8]) -> Vec<String> {
        let show = |item: Result<Found<'_>, Unreadable>| match item {
            Ok(Found { line, text: Ok(text) }) => format!("{line}: {text}"),
            Ok(Found { line, text: Err(cause) }) => format!("{line}! {cause}"),
            Err(Unreadable { line, cause }) => format!("{line}!! {cause}"),
        };
        Documents::new(body).map(show).collect()
    }

    #[test]
    fn every_layout_gives_its_documents_with_their_lines() {
        assert_eq!(read(b"\xef\xbb\xbf{}\r\n\n {\"a\":1} \n"), ["1: {}", "3: {\"a\":1}"]);
        assert_eq!(read(b"\n[ {},\n{\n}, 7 ]\n"), ["2: {}", "3: {\n}", "4: 7"]);
        assert_eq!(read(b"{\n}\n{\n}"), ["1: {\n}", "3: {\n}"]);
        assert!(read(b" [ ] ").is_empty() && read(b"").is_empty());
    }

    #[test]
    fn a_bad_line_stands_alone_and_a_bad_array_ends_there() {
        let lines = ["1: {\"a\"", "2! the text is not UTF-8 at column 2", "3: {}"];
        assert_eq!(read(b"{\"a\"\n{\xff}\n{}"), lines);
        assert_eq!(read(b"[{}\n{}]"), ["1: {}", "2!! invalid JSON: expected `,` or `]`"]);
        assert_eq!(read(b"[{},"), ["1: {}", "1!! invalid JSON: the array never ends"]);
        assert_eq!(read(b"[{\n\"a\" 1}]"), ["2!! invalid JSON: expected `:`"]);
        assert_eq!(read(b"[] x"), ["1!! invalid JSON: text follows the end of the array"]);
    }
}
