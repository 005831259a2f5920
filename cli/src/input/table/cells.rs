//! What a cell's text stands for, in each way that people write numbers and dates.

use std::io::Write;

use anyhow::Result;
use jiff::{civil::Date, fmt::strtime};
use ysearch_model::Timestamp;

/// Only in a column that is not text: `NA` is also Namibia.
const MISSING: [&str; 9] = ["na", "n/a", "#n/a", "null", "none", "nan", "-", "?", "."];
/// Unlike a plain space, these do not occur in phone numbers.
const THOUSANDS_MARKS: [char; 4] = ['\u{a0}', '\u{202f}', '\'', '’'];
const TIME_FORMATS: [&str; 5] = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"];

pub const DATE_FORMATS: [&str; 11] = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d.%m.%Y",
    "%Y/%m/%d",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Text,
    /// A key or a version: bare digits are an integer, and anything else is text.
    Identifier,
    Number(Decimal),
    Bool,
    /// In this format, or in RFC 3339.
    Time(Option<String>),
}

impl Kind {
    pub fn is_absent(&self, cell: &str) -> bool {
        let is_textual = matches!(self, Self::Text | Self::Identifier);
        cell.is_empty() || cell == "\\N" || !is_textual && is_missing(cell)
    }

    /// The cell as JSON, if it is of this kind and not just text.
    pub fn read(&self, cell: &str) -> Option<String> {
        match self {
            Self::Text => None,
            Self::Identifier => {
                cell.parse::<u64>().ok().map(|n| n.to_string()).filter(|n| n == cell)
            }
            Self::Number(decimal) => number(cell, *decimal),
            Self::Bool => {
                cell.to_ascii_lowercase().parse::<bool>().ok().map(|value| value.to_string())
            }
            Self::Time(format) => match format.as_ref().and_then(|format| time(cell, format)) {
                Some(time) => Some(format!("\"{time}\"")),
                None => {
                    cell.parse::<Timestamp>().ok().and_then(|_| serde_json::to_string(cell).ok())
                }
            },
        }
    }

    /// A cell of another kind goes as text, for the server to take or to refuse by name.
    pub fn write(&self, cell: &str, out: &mut Vec<u8>) -> Result<()> {
        match self.read(cell) {
            Some(json) => out.write_all(json.as_bytes())?,
            None => serde_json::to_writer(out, cell)?,
        }
        Ok(())
    }
}

pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|mark| mark.eq_ignore_ascii_case(cell))
}

/// A leading zero or plus, or too many digits, marks a code and not a quantity.
fn number(cell: &str, decimal: Decimal) -> Option<String> {
    let (point, thousands) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    let (sign, unsigned) = cell.strip_prefix(['-', '−']).map_or(("", cell), |rest| ("-", rest));
    let (digits, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = digits.split_once(point).map_or((digits, None), |(a, b)| (a, Some(b)));

    let mut groups = whole.split(|mark| mark == thousands || THOUSANDS_MARKS.contains(&mark));
    let first = groups.next().filter(|first| !first.is_empty() || whole.is_empty())?;
    let mut json =
        format!("{sign}{}", if first.is_empty() { fraction.and(Some("0"))? } else { first });
    for group in groups {
        json += Some(group).filter(|group| group.len() == 3 && first.len() <= 3)?;
    }
    json.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]).chain([exponent]));
    let parsed = json.parse::<serde_json::Number>().ok()?;
    (!parsed.is_f64() || fraction.is_some() || !exponent.is_empty()).then_some(json)
}

fn time(cell: &str, date_format: &str) -> Option<String> {
    TIME_FORMATS.iter().find_map(|time_format| {
        let parsed = strtime::parse([date_format, time_format].concat(), cell).ok()?;
        // `%Y` takes two digits too, as a year of the first century.
        let date = parsed.to_date().ok().filter(|date: &Date| date.year() >= 1000)?;
        Some(match (parsed.offset(), parsed.hour()) {
            (Some(_), _) => parsed.to_timestamp().ok()?.to_string(),
            (None, Some(_)) => parsed.to_datetime().ok()?.to_string(),
            (None, None) => date.to_string(),
        })
    })
}
