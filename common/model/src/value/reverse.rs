//! From sort keys back to values, and from values to JSON.

use std::fmt;

use jiff::{SignedDuration, civil::DateTime};

use super::{Number, Timestamp, Value};
use crate::{FieldKind, Malformed};

const UNIX_EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

impl<'a> Value<'a> {
    /// The inverse of [`Self::sort_key`].
    pub fn from_sort_key(kind: FieldKind, key: &'a [u8]) -> Result<Self, Malformed> {
        let malformed = Malformed("sort key");
        Ok(match kind {
            FieldKind::Bool => Self::Bool(key == [1]),
            FieldKind::Number => {
                let (bits, rest) = key.split_first_chunk().ok_or(malformed)?;
                let (bits, rest) =
                    (u64::from_be_bytes(*bits), rest.try_into().map_err(|_| malformed)?);
                let nearest = f64::from_bits(if bits >> 63 == 1 { bits ^ 1 << 63 } else { !bits });
                let remainder = (u16::from_be_bytes(rest) ^ 1 << 15).cast_signed();
                Self::Number(Number { nearest, remainder })
            }
            FieldKind::Timestamp if key.len() == 9 => {
                let shifted = key.iter().fold(0, |sum, &byte| sum << 8 | i128::from(byte));
                Self::Timestamp(Timestamp { unix_nanoseconds: shifted - (1 << 71) })
            }
            FieldKind::Text | FieldKind::Keyword => {
                Self::Text(str::from_utf8(key).map_err(|_| malformed)?.into())
            }
            _ => return Err(malformed),
        })
    }

    /// An integer keeps every digit.
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Text(text) => text.as_ref().into(),
            Self::Bool(value) => (*value).into(),
            Self::Timestamp(instant) => instant.to_string().into(),
            Self::Number(number) => {
                let integer = number.as_integer().and_then(serde_json::Number::from_i128);
                integer.map_or(number.nearest.into(), Into::into)
            }
        }
    }
}

impl Number {
    pub fn as_f64(self) -> f64 {
        self.nearest
    }

    /// If it is whole, and no larger than a 64-bit integer can be.
    pub fn as_integer(self) -> Option<i128> {
        let is_whole = self.nearest.fract() == 0.0 && self.nearest.abs() <= u64::MAX as f64;
        is_whole.then(|| self.nearest as i128 + i128::from(self.remainder))
    }
}

impl Timestamp {
    /// In UTC. An offset can carry an instant a little beyond the calendar, which then ends it.
    pub fn civil(self) -> DateTime {
        UNIX_EPOCH.saturating_add(SignedDuration::from_nanos_i128(self.unix_nanoseconds))
    }

    pub fn from_civil(utc: DateTime) -> Self {
        Self { unix_nanoseconds: utc.duration_since(UNIX_EPOCH).as_nanos() }
    }

    /// Down to a whole number of steps, counted from `origin` nanoseconds after 1970 began.
    pub fn floor(self, step_nanoseconds: i128, origin: i128) -> Self {
        let beyond = (self.unix_nanoseconds - origin).rem_euclid(step_nanoseconds);
        Self { unix_nanoseconds: self.unix_nanoseconds - beyond }
    }
}

/// RFC 3339.
impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}Z", self.civil())
    }
}
