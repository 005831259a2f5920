//! What reaches the terminal: results on standard output, and all else on standard error.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::Result;
use console::{Alignment, Term, measure_text_width, pad_str, style, truncate_str};
use indexmap::IndexMap;
use indicatif::HumanCount;
use serde_json::value::RawValue;

/// The members of a JSON object, in order, each as it was written.
pub type Members<'a> = IndexMap<String, &'a RawValue>;

const GAP: &str = "  ";
/// A column is left out rather than cut to less than this.
const MIN_CUT_WIDTH: usize = 28;

/// The reader of standard output has gone, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct Closed;

pub fn print(result: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{result}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        outcome => Ok(outcome?),
    }
}

pub fn note(message: impl Display) {
    for line in message.to_string().lines() {
        // With standard error gone there is nobody to tell.
        writeln!(io::stderr(), "{}", plain(line)).ok();
    }
}

/// Users' text on one line, with nothing in it that a terminal would obey.
pub fn plain(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => line.push(' '),
            _ if character.is_control() => line.extend(character.escape_unicode()),
            _ => line.push(character),
        }
    }
    line
}

/// A JSON object with a member a line, and an item a line for arrays of objects. Values keep their
/// text, so no digit is lost.
pub fn indented(object: &str) -> Result<String> {
    let mut lines = Vec::new();
    for (name, value) in serde_json::from_str::<Members>(object)? {
        let value = match value.get() {
            array if array.starts_with("[{") => {
                let items: Vec<&RawValue> = serde_json::from_str(array)?;
                let items = Vec::from_iter(items.iter().map(|item| item.get()));
                format!("[\n    {}\n  ]", items.join(",\n    "))
            }
            other => other.to_owned(),
        };
        lines.push(format!("  {}: {value}", serde_json::to_string(&name)?));
    }
    Ok(format!("{{\n{}\n}}", lines.join(",\n")))
}

/// `1 document`, `1,024 documents`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

#[derive(Debug)]
pub struct Table {
    /// The first holds the headings.
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl Display>) -> Self {
        let mut table = Self { rows: Vec::new() };
        table.add(headings);
        table
    }

    pub fn add(&mut self, cells: impl IntoIterator<Item = impl Display>) {
        self.rows.push(cells.into_iter().map(|cell| plain(&cell.to_string())).collect());
    }

    /// For cells that have colours, and whose text has been through [`plain`].
    pub fn add_styled(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub fn render(&self) -> String {
        self.render_to(&self.widths())
    }

    /// Cuts the columns after the first `whole` to fit a terminal, and names those left out.
    pub fn render_fitted(&self, whole: usize) -> (String, &[String]) {
        let mut widths = self.widths();
        if let Some((_, columns)) = Term::stdout().size_checked() {
            fit(&mut widths, whole, columns.into());
        }
        (self.render_to(&widths), &self.rows[0][widths.len()..])
    }

    fn widths(&self) -> Vec<usize> {
        let width =
            |column: usize| self.rows.iter().map(move |row| measure_text_width(&row[column]));
        (0..self.rows[0].len()).map(|column| width(column).max().unwrap_or(0)).collect()
    }

    fn render_to(&self, widths: &[usize]) -> String {
        let render_row = |row: &Vec<String>| {
            let cells = row.iter().zip(widths).map(|(cell, &width)| {
                pad_str(&truncate_str(cell, width, "…"), width, Alignment::Left, None).into_owned()
            });
            Vec::from_iter(cells).join(GAP).trim_end().to_owned()
        };
        let mut lines = Vec::from_iter(self.rows.iter().map(render_row));
        lines[0] = style(&lines[0]).bold().to_string();
        lines.join("\n")
    }
}

/// Drops the last columns until the rest can fit, then caps the widest ones.
fn fit(widths: &mut Vec<usize>, whole: usize, room: usize) {
    let total = |widths: &[usize], cap: usize| {
        let capped = widths[whole..].iter().map(|&width| width.min(cap));
        widths[..whole].iter().copied().chain(capped).sum::<usize>()
            + GAP.len() * (widths.len() - 1)
    };
    while widths.len() > whole + 1 && total(widths, MIN_CUT_WIDTH) > room {
        widths.pop();
    }
    let cap = (MIN_CUT_WIDTH..room).rfind(|&cap| total(widths, cap) <= room);
    for width in &mut widths[whole..] {
        *width = cap.unwrap_or(MIN_CUT_WIDTH).min(*width);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_aligns_wide_characters_and_disarms_escapes() {
        let mut table = Table::new(["key", "title"]);
        table.add(["東京", "a\nb\u{1b}[2J"]);
        let rendered = table.render();
        assert_eq!(rendered.lines().nth(1), Some("東京  a b\\u{1b}[2J"));
        assert!(rendered.contains("key   title"));
    }

    #[test]
    fn columns_are_cut_and_then_dropped_to_fit() {
        let mut widths = vec![5, 40, 10, 300, 300];
        fit(&mut widths, 2, 100);
        assert_eq!(widths, [5, 40, 10, 39]);
    }
}
