//! Which bucket of a histogram a value falls in.

use jiff::{SignedDuration, civil::date};
use ysearch_model::{Number, Timestamp, Value};

const DAY_NANOSECONDS: i128 = 86_400_000_000_000;
/// 1970 began on a Thursday, and a week begins on a Monday.
const FIRST_MONDAY: i128 = 4 * DAY_NANOSECONDS;

#[derive(Clone, Copy, Debug)]
pub enum Interval {
    Width(Number),
    Nanoseconds { step: i128, origin: i128 },
    Months(i8),
}

impl Interval {
    pub const TIME_FORMS: &str = "an interval is second, minute, hour, day, week, month, quarter \
                                  or year, or a length such as 15m, 6h or 30d";

    pub fn of_time(text: &str) -> Option<Self> {
        let fixed = |step: i128| (step > 0).then_some(Self::Nanoseconds { step, origin: 0 });
        match text {
            "year" => Some(Self::Months(12)),
            "quarter" => Some(Self::Months(3)),
            "month" => Some(Self::Months(1)),
            "week" => Some(Self::Nanoseconds { step: 7 * DAY_NANOSECONDS, origin: FIRST_MONDAY }),
            "day" => fixed(DAY_NANOSECONDS),
            "hour" | "minute" | "second" => Self::of_time(&format!("1 {text}")),
            // Some write a month so, and it would be read as a minute.
            _ if text.ends_with('M') => None,
            _ => match text.strip_suffix('d').and_then(|days| days.parse::<u16>().ok()) {
                Some(days) => fixed(i128::from(days) * DAY_NANOSECONDS),
                None => fixed(text.parse::<SignedDuration>().ok()?.as_nanos())
                    .filter(|_| text.len() < 10),
            },
        }
    }

    /// The bucket's lowest value. It never falls as the value rises.
    pub fn floor(self, value: Value<'_>) -> Value<'_> {
        match (self, value) {
            (Self::Width(width), Value::Number(number)) => {
                Value::Number(match number.as_integer().zip(width.as_integer()) {
                    Some((whole, width)) => Number::from_integer(whole - whole.rem_euclid(width)),
                    None => Number::from_f64(
                        (number.as_f64() / width.as_f64()).floor() * width.as_f64(),
                    )
                    .unwrap_or(number),
                })
            }
            (Self::Nanoseconds { step, origin }, Value::Timestamp(instant)) => {
                Value::Timestamp(instant.floor(step, origin))
            }
            (Self::Months(months), Value::Timestamp(instant)) => {
                let civil = instant.civil();
                let first = date(civil.year(), (civil.month() - 1) / months * months + 1, 1);
                Value::Timestamp(Timestamp::from_civil(first.into()))
            }
            (_, value) => value,
        }
    }
}
