//! CSV and TSV: a row becomes a document, with the header's names.

mod cells;
mod columns;
mod rows;
#[cfg(test)]
mod tests;

use std::io::BufRead;

use anyhow::{Result, bail, ensure};
use indicatif::ProgressBar;

pub(super) use self::cells::{DATE_FORMATS, Decimal, Kind};
use self::{
    columns::{Column, HEADER_HINT, Survey},
    rows::{Dialect, Row, Rows},
};
use super::{Documents, Found, Place, Target, source::Source};
use crate::output::{self, counted};

const DELIMITERS: [u8; 4] = *b"|;\t,";
/// How many rows the delimiter is told from.
const SNIFFED_ROWS: usize = 100;
const TOTALS: [&str; 5] = ["total", "totals", "total:", "grand total", "sum"];
const NOT_UTF8: &str = "the text is not UTF-8; name its --encoding, such as windows-1252";

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "CSV and TSV")]
pub struct TableOptions {
    /// What separates cells [default: whichever of , ; | and tab fits]
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter)]
    delimiter: Option<u8>,
    /// The line that names the columns [default: the first that names the key]
    #[arg(long, value_name = "N")]
    header_line: Option<u64>,
    /// Columns to keep as text, whatever they look like
    #[arg(long, value_name = "COLUMN,…", value_delimiter = ',')]
    text: Vec<String>,
    /// The decimal mark, where the file leaves it open
    #[arg(long, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// How dates are written, such as %d/%m/%Y, where the file leaves it open
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<String>,
}

fn parse_delimiter(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b" \"\r\n".contains(&byte) => Ok(byte),
        _ => bail!("expected one ASCII character other than a space or a quote, or `tab`"),
    }
}

struct Table<R> {
    rows: Rows<R>,
    row: Row,
    columns: Vec<Column>,
    /// Up to the last that has a name.
    named_columns: usize,
    progress: ProgressBar,
}

pub(super) fn open(
    text: Source,
    options: &TableOptions,
    target: &Target,
    progress: &ProgressBar,
) -> Result<Box<dyn Documents>> {
    let head = text.whole_lines_of_head();
    // Excel's way to name the delimiter.
    let named = head.strip_prefix(b"sep=").and_then(|rest| rest.first().copied());
    let first_line = options.header_line.unwrap_or(1 + u64::from(named.is_some()));
    let rows_from = |dialect| {
        let rows = || first_rows(head, dialect).filter(move |row| row.line >= first_line);
        let titles = if options.header_line.is_some() { 0 } else { titles(rows(), &target.key) };
        rows().skip(titles)
    };

    let fit =
        |&delimiter: &u8| agreement(rows_from(dialect_of(head, delimiter)).take(SNIFFED_ROWS));
    let delimiter = options.delimiter.or(named).or(DELIMITERS.into_iter().max_by_key(fit));
    let dialect = dialect_of(head, delimiter.unwrap_or(b','));
    let sample = Vec::from_iter(rows_from(dialect));
    let header_line = sample.first().map_or(first_line, |header| header.line);
    if first_rows(head, dialect).any(|row| (first_line..header_line).contains(&row.line)) {
        progress
            .suspend(|| output::note(format_args!("the header is taken to be line {header_line}")));
    }

    let (mut rows, mut row) = (Rows::new(text.into_reader(), dialect), Row::default());
    while rows.read(&mut row)? && row.line < header_line {}
    let mut columns = Vec::new();
    if row.filled() > 0 {
        ensure!(row.line >= header_line, "the file ends before line {header_line}");
        let (header, rows, delimiter) =
            (&row, sample.get(1..).unwrap_or_default(), dialect.delimiter);
        columns = Survey { header, rows, delimiter, options, target }.columns()?;
    }
    let named_columns =
        columns.iter().rposition(|column| !column.name.is_empty()).map_or(0, |at| at + 1);
    Ok(Box::new(Table { rows, row, columns, named_columns, progress: progress.clone() }))
}

/// They end quietly where the head cuts a quoted cell.
fn first_rows(head: &[u8], dialect: Dialect) -> impl Iterator<Item = Row> {
    let (mut rows, mut row) = (Rows::new(head, dialect), Row::default());
    std::iter::from_fn(move || rows.read(&mut row).ok()?.then(|| row.clone()))
}

/// How many rows stand above the header: the first that names the key, if it is fuller than they.
fn titles(rows: impl Iterator<Item = Row>, key: &str) -> usize {
    let rows = Vec::from_iter(rows.take(SNIFFED_ROWS));
    let names_key = |row: &Row| row.cells().any(|cell| cell.eq_ignore_ascii_case(key.as_bytes()));
    let is_fuller = |at: &usize| rows[..*at].iter().all(|row| row.filled() < rows[*at].filled());
    rows.iter().position(names_key).filter(is_fuller).unwrap_or(0)
}

/// How well a delimiter splits the header, and how many rows it splits alike.
fn agreement(rows: impl Iterator<Item = Row>) -> (usize, usize) {
    let widths = Vec::from_iter(rows.map(|row| row.len()));
    let first = widths.first().copied().unwrap_or(0);
    (widths.iter().filter(|&&width| width == first && width > 1).count(), first)
}

/// Spreadsheets quote the cells of a TSV file, and databases do not. A cell that goes on after
/// its closing quote shows which this is.
fn dialect_of(head: &[u8], delimiter: u8) -> Dialect {
    let goes_on = |cell: &[u8]| {
        let cell = cell.trim_ascii();
        let quotes = cell.iter().filter(|&&byte| byte == b'"').count();
        cell.starts_with(b"\"") && !cell.ends_with(b"\"") && quotes % 2 == 0
    };
    let is_raw = delimiter == b'\t' && head.split(|byte| b"\t\n".contains(byte)).any(goes_on);
    Dialect { delimiter, has_quoting: !is_raw }
}

impl<R: BufRead> Documents for Table<R> {
    fn read_into(&mut self, out: &mut Vec<u8>) -> Result<Option<Found>> {
        let is_total = |word: &&str| self.row.cell(0).eq_ignore_ascii_case(word.as_bytes());
        let total = TOTALS.iter().any(is_total).then_some(self.row.line);
        if !self.rows.read(&mut self.row)? {
            if let Some(line) = total {
                let warning = format!("warning: line {line} looks like totals, and is pushed too");
                self.progress.suspend(|| output::note(warning));
            }
            return Ok(None);
        }
        let start = out.len();
        let fault = self.write_document(out).err().map(|error| error.to_string());
        if fault.is_some() {
            out.truncate(start);
            let cells = Vec::from_iter(self.row.cells().map(String::from_utf8_lossy));
            serde_json::to_writer(&mut *out, &cells)?;
        }
        Ok(Some(Found { place: Place::Line(self.row.line), fault }))
    }
}

impl<R> Table<R> {
    fn write_document(&self, out: &mut Vec<u8>) -> Result<()> {
        let is_named =
            |at: usize| self.columns.get(at).is_some_and(|column| !column.name.is_empty());
        let has_strays =
            self.row.cells().enumerate().any(|(at, cell)| !cell.is_empty() && !is_named(at));
        ensure!(
            !has_strays && self.row.len() >= self.named_columns,
            "the row has {}, and the header names {}; {HEADER_HINT}",
            counted(self.row.len() as u64, "cell"),
            self.named_columns
        );
        out.push(b'{');
        for (column, cell) in self.columns.iter().zip(self.row.cells()) {
            let Ok(cell) = str::from_utf8(cell) else {
                bail!("column {:?}: {NOT_UTF8}", column.name)
            };
            if !column.kind.is_absent(cell) {
                serde_json::to_writer(&mut *out, &column.name)?;
                out.push(b':');
                column.kind.write(cell, out)?;
                out.push(b',');
            }
        }
        out.pop_if(|last| *last == b',');
        out.push(b'}');
        Ok(())
    }
}
