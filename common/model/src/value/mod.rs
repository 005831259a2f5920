//! Typed field values, and the byte strings that sort as they do.

mod reverse;

use std::{borrow::Cow, str::FromStr};

use jiff::{
    civil::{Time, date},
    fmt::temporal::Pieces,
    tz::Offset,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// Of a text or a keyword field.
    Text(Cow<'a, str>),
    Number(Number),
    Bool(bool),
    Timestamp(Timestamp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidValue {
    #[error("expected a finite number")]
    Number,
    #[error("expected a date or an RFC 3339 time, such as 2020-01-31 or 2020-01-31T09:30:00Z")]
    Timestamp,
}

/// Any 64-bit integer or finite double, compared exactly by value.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Number {
    nearest: f64,
    /// What an integer lost on its way to `nearest`: at most 1,024 either way.
    remainder: i16,
}

/// An instant, to the nanosecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp {
    unix_nanoseconds: i128,
}

impl Value<'_> {
    /// Appends bytes that compare, among values of one type, as the values do.
    pub fn sort_key(&self, out: &mut Vec<u8>) {
        match self {
            Self::Text(text) => out.extend_from_slice(text.as_bytes()),
            Self::Bool(value) => out.push(u8::from(*value)),
            Self::Number(Number { nearest, remainder }) => {
                let flip = if nearest.is_sign_negative() { u64::MAX } else { 1 << 63 };
                out.extend_from_slice(&(nearest.to_bits() ^ flip).to_be_bytes());
                out.extend_from_slice(&(remainder.cast_unsigned() ^ 1 << 15).to_be_bytes());
            }
            Self::Timestamp(Timestamp { unix_nanoseconds }) => {
                // Ten thousand years of nanoseconds fit in nine bytes, with their sign.
                let shifted = unix_nanoseconds + (1 << 71);
                out.extend_from_slice(&shifted.to_be_bytes()[7..]);
            }
        }
    }
}

impl Number {
    pub fn from_f64(value: f64) -> Result<Self, InvalidValue> {
        // Adding zero turns -0.0 into 0.0.
        let number = Self { nearest: value + 0.0, remainder: 0 };
        value.is_finite().then_some(number).ok_or(InvalidValue::Number)
    }

    pub fn from_integer(value: i128) -> Self {
        let nearest = value as f64;
        Self { nearest, remainder: (value - nearest as i128) as i16 }
    }
}

impl From<i64> for Number {
    fn from(value: i64) -> Self {
        Self::from_integer(value.into())
    }
}

impl From<u64> for Number {
    fn from(value: u64) -> Self {
        Self::from_integer(value.into())
    }
}

impl FromStr for Number {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        if let Ok(value) = text.parse::<i64>() {
            Ok(value.into())
        } else if let Ok(value) = text.parse::<u64>() {
            Ok(value.into())
        } else {
            Self::from_f64(text.parse().map_err(|_| InvalidValue::Number)?)
        }
    }
}

/// A date stands for its midnight, and a time without a zone is in UTC.
impl FromStr for Timestamp {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let pieces = Pieces::parse(text).map_err(|_| InvalidValue::Timestamp)?;
        let offset = pieces.to_numeric_offset();
        // `20200131` may as well be a number, and a zone's name alone gives no offset.
        let zone_is_unknown = offset.is_none() && pieces.time_zone_annotation().is_some();
        if text.as_bytes().get(4) != Some(&b'-') || zone_is_unknown {
            return Err(InvalidValue::Timestamp);
        }
        let civil = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
        // Counted from civil times: `jiff::Timestamp` ends before 9999-12-31, a common "never".
        let local = civil.duration_since(date(1970, 1, 1).into());
        let offset = offset.unwrap_or(Offset::UTC).duration_since(Offset::UTC);
        Ok(Self { unix_nanoseconds: (local - offset).as_nanos() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sort_key(value: Value<'_>) -> Vec<u8> {
        let mut key = Vec::new();
        value.sort_key(&mut key);
        key
    }

    fn number(text: &str) -> Vec<u8> {
        sort_key(Value::Number(text.parse().unwrap()))
    }

    fn instant(text: &str) -> Vec<u8> {
        sort_key(Value::Timestamp(text.parse().unwrap()))
    }

    #[test]
    fn integers_and_doubles_sort_exactly_by_value() {
        let ascending = [
            "-1e300",
            "-9223372036854775808",
            "-9223372036854775807",
            "-0.5",
            "0",
            "1e-300",
            "1678358612977389568",
            "1678358612977389569",
            "18446744073709551615",
            "18446744073709551616",
        ];
        assert!(ascending.map(number).is_sorted_by(|left, right| left < right));
        assert_eq!(number("-0.0"), number("0"));
        assert_eq!(number("2.0e3"), number("2000"));
        assert!(["NaN", "inf", "1e999", ""].iter().all(|text| text.parse::<Number>().is_err()));
    }

    #[test]
    fn instants_sort_by_time_whatever_their_zone() {
        let ascending = [
            "0001-01-01",
            "1969-12-31T23:59:59.5Z",
            "2017-05-24",
            "2017-05-24T12:00:00Z",
            "2017-05-24 12:00:00.500",
            "2017-05-24T11:00:00-02:00",
            "9999-12-31",
            "9999-12-31T23:59:59Z",
        ];
        assert!(ascending.map(instant).is_sorted_by(|left, right| left < right));
        assert_eq!(instant("2017-05-24T02:00:00+02:00"), instant("2017-05-24"));
        for text in ["2017-05", "20170524", "2017-05-24T12:00[Asia/Tokyo]", "24/05/2017"] {
            assert!(text.parse::<Timestamp>().is_err(), "{text}");
        }
    }
}
