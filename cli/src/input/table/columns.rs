//! Names and types a table's columns, from the namespace's schema and from the first rows.

use std::collections::HashSet;

use anyhow::{Result, anyhow, bail, ensure};
use ysearch_model::FieldKind;

use super::{
    TableOptions,
    cells::{DATE_FORMATS, Decimal, Kind, is_missing},
    rows::Row,
};
use crate::input::Target;

pub const HEADER_HINT: &str = "if the names are on another line, give it with --header-line";

#[derive(Debug)]
pub struct Column {
    /// Empty for a column that has no name, and so must have no values.
    pub name: String,
    pub kind: Kind,
}

/// A column's values in the first rows, with their lines.
struct Sample<'a>(Vec<(u64, &'a str)>);

pub struct Survey<'a> {
    pub header: &'a Row,
    pub rows: &'a [Row],
    pub delimiter: u8,
    pub options: &'a TableOptions,
    pub target: &'a Target,
}

impl Survey<'_> {
    pub fn columns(&self) -> Result<Vec<Column>> {
        let names = self.names()?;
        if let Some(unknown) = self.options.text.iter().find(|name| !names.contains(name)) {
            bail!("--text names {unknown:?}, and the columns are: {}", names.join(", "));
        }
        let samples = Vec::from_iter((0..names.len()).map(|column| self.sample(column)));
        let decimal = self.options.decimal.or_else(|| self.decimal_of_file(&samples));
        let column = |(name, sample): (String, &Sample)| {
            let kind = self.kind(&name, sample, decimal);
            Ok(Column { kind: kind.map_err(|error| anyhow!("column {name:?}: {error}"))?, name })
        };
        names.into_iter().zip(&samples).map(column).collect()
    }

    /// A name that differs from the key's or a field's only in case is taken as that.
    fn names(&self) -> Result<Vec<String>> {
        let line = self.header.line;
        let given = self.header.cells().map(str::from_utf8).collect::<Result<Vec<_>, _>>();
        let given = given.map_err(|_| anyhow!("line {line}: {}", super::NOT_UTF8))?;
        let fields = self.target.schema.iter().flat_map(|schema| &schema.fields);
        let known = Vec::from_iter(fields.map(|field| &*field.name).chain([&*self.target.key]));
        let (mut names, mut seen) = (Vec::new(), HashSet::new());
        for (column, &name) in given.iter().enumerate() {
            let namesakes = known.iter().filter(|known| known.eq_ignore_ascii_case(name));
            let mut absent = namesakes.filter(|known| !given.contains(known));
            let name = match absent.next().filter(|_| !known.contains(&name)) {
                _ if name.is_empty() && self.sample(column).0.is_empty() => "",
                // pandas and R write their row numbers so.
                _ if name.is_empty() && column == 0 && self.header.filled() + 1 == given.len() => {
                    "index"
                }
                _ if name.is_empty() => {
                    bail!("line {line}: column {} has no name; {HEADER_HINT}", column + 1)
                }
                Some(known) => known,
                None => name,
            };
            let is_new = name.is_empty() || seen.insert(name);
            ensure!(is_new, "line {line}: two columns are named {name:?}; {HEADER_HINT}");
            names.push(name.to_owned());
        }
        let key = &self.target.key;
        ensure!(
            names.iter().any(|name| name == key),
            "line {line}: no column is named {key:?}, and the names are {names:?}; name the key \
             with --key, or, {HEADER_HINT}"
        );
        Ok(names)
    }

    fn sample(&self, column: usize) -> Sample<'_> {
        let cells = self.rows.iter().filter(|row| row.len() >= self.header.filled());
        let cells =
            cells.filter_map(|row| Some((row.line, str::from_utf8(row.cell(column)).ok()?)));
        Sample(cells.filter(|(_, cell)| !Kind::Text.is_absent(cell) && !is_missing(cell)).collect())
    }

    /// Spreadsheets write semicolons where the comma is decimal. Elsewhere `1,2` may be a list.
    fn decimal_of_file(&self, samples: &[Sample]) -> Option<Decimal> {
        let [point, comma] = [Decimal::Point, Decimal::Comma].map(Kind::Number);
        let only = |kind, other| {
            samples.iter().any(|sample| {
                sample.is_all(kind) && !sample.is_all(other) && sample.has_decimals(kind)
            })
        };
        match (self.delimiter, only(&point, &comma), only(&comma, &point)) {
            (b',', ..) | (_, true, false) => Some(Decimal::Point),
            (b';', false, true) => Some(Decimal::Comma),
            _ => None,
        }
    }

    fn kind(&self, name: &str, sample: &Sample, decimal: Option<Decimal>) -> Result<Kind> {
        let schema = self.target.schema.as_ref();
        match schema.and_then(|schema| schema.field(name).ok()).map(|field| field.kind) {
            _ if self.options.text.iter().any(|text| text == name) => Ok(Kind::Text),
            Some(FieldKind::Number) => Ok(self
                .number(sample, decimal)?
                .unwrap_or(Kind::Number(decimal.unwrap_or(Decimal::Point)))),
            Some(FieldKind::Bool) => Ok(Kind::Bool),
            Some(FieldKind::Timestamp) => {
                Ok(self.time(sample)?.unwrap_or(Kind::Time(self.options.date_format.clone())))
            }
            Some(_) => Ok(Kind::Text),
            None if name == "_version" => Ok(Kind::Identifier),
            None if name == self.target.key => {
                Ok(if sample.is_all(&Kind::Identifier) { Kind::Identifier } else { Kind::Text })
            }
            None if sample.is_all(&Kind::Bool) => Ok(Kind::Bool),
            None => match self.number(sample, decimal)? {
                Some(kind) => Ok(kind),
                None => Ok(self.time(sample)?.unwrap_or(Kind::Text)),
            },
        }
    }

    fn number(&self, sample: &Sample, decimal: Option<Decimal>) -> Result<Option<Kind>> {
        let [point, comma] = [Decimal::Point, Decimal::Comma].map(Kind::Number);
        let chosen = decimal.map(Kind::Number).filter(|kind| sample.is_all(kind));
        if chosen.is_some() || self.options.decimal.is_some() {
            return Ok(chosen);
        }
        let is_plain = self.delimiter != b';' && !sample.has_decimals(&comma);
        let doubt = match (sample.is_all(&point), sample.is_all(&comma)) {
            (true, true) if !is_plain => sample.first_difference(&point, &comma),
            (true, _) => None,
            (false, true) if sample.has_decimals(&comma) => {
                sample.0.iter().find(|cell| cell.1.contains(','))
            }
            (false, _) => return Ok(None),
        };
        let Some((line, cell)) = doubt else { return Ok(Some(point)) };
        bail!(
            "{cell:?} on line {line} is ambiguous; give --decimal point, --decimal comma or --text"
        )
    }

    fn time(&self, sample: &Sample) -> Result<Option<Kind>> {
        let given = Kind::Time(self.options.date_format.clone());
        if sample.is_all(&given) {
            return Ok(Some(given));
        }
        let kinds = DATE_FORMATS.map(|format| (format, Kind::Time(Some(format.to_owned()))));
        let mut fitting = kinds.into_iter().filter(|(_, kind)| sample.is_all(kind));
        let Some((format, kind)) = fitting.next() else { return Ok(None) };
        for (other_format, other) in fitting {
            // Even where both agree so far, a later row may tell day from month.
            if format.contains("%m") {
                let (line, cell) = sample.first_difference(&kind, &other).unwrap_or(&sample.0[0]);
                bail!(
                    "{cell:?} on line {line} is ambiguous; give --date-format {format} or {other_format}"
                );
            }
        }
        Ok(Some(kind))
    }
}

impl Sample<'_> {
    fn is_all(&self, kind: &Kind) -> bool {
        !self.0.is_empty() && self.0.iter().all(|(_, cell)| kind.read(cell).is_some())
    }

    fn has_decimals(&self, kind: &Kind) -> bool {
        let mark = if *kind == Kind::Number(Decimal::Comma) { ',' } else { '.' };
        self.0.iter().any(|(_, cell)| cell.contains(mark))
    }

    fn first_difference(&self, one: &Kind, other: &Kind) -> Option<&(u64, &str)> {
        self.0.iter().find(|(_, cell)| one.read(cell) != other.read(cell))
    }
}
