//! One aggregation's result over some segments. Adding tallies in any order gives the same reply.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use ysearch_model::{FieldKind, Malformed, SegmentId, Value};

use super::{Aggregation, Kind, Range};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// Documents, by the sort key of a value or of a bucket's start, or by a range's place.
    pub(super) counts: foldhash::HashMap<Vec<u8>, u64>,
    /// Sums of doubles depend on their order, so they stay apart until the end.
    pub(super) stats: BTreeMap<SegmentId, Stats>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stats {
    values: u64,
    lowest: Vec<u8>,
    highest: Vec<u8>,
    integers: i128,
    others: f64,
}

impl Stats {
    /// Keys ascend.
    pub fn add(&mut self, kind: FieldKind, key: &[u8], count: u32) {
        if self.values == 0 {
            key.clone_into(&mut self.lowest);
        }
        key.clone_into(&mut self.highest);
        self.values += u64::from(count);
        if let Ok(Value::Number(number)) = Value::from_sort_key(kind, key) {
            match number.as_integer() {
                Some(whole) => self.integers += whole * i128::from(count),
                None => self.others += number.as_f64() * f64::from(count),
            }
        }
    }
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        if self.counts.is_empty() {
            self.counts = other.counts;
        } else {
            other
                .counts
                .into_iter()
                .for_each(|(key, count)| *self.counts.entry(key).or_default() += count);
        }
        self.stats.extend(other.stats);
    }

    pub(super) fn count(&mut self, key: &[u8], count: u64) {
        match self.counts.get_mut(key) {
            Some(sum) => *sum += count,
            None => _ = self.counts.insert(key.to_vec(), count),
        }
    }

    pub(super) fn into_json(self, aggregation: &Aggregation) -> Result<Json, Malformed> {
        let value = |key: &Vec<u8>| {
            Value::from_sort_key(aggregation.values, key).map(|value| value.to_json())
        };
        let buckets = |counts: &[(Vec<u8>, u64)]| {
            let bucket =
                |(key, count): &(_, u64)| Ok(json!({"value": value(key)?, "count": count}));
            Ok(
                json!({"buckets": counts.iter().map(bucket).collect::<Result<Vec<_>, Malformed>>()?}),
            )
        };
        match &aggregation.kind {
            Kind::Terms { limit } => {
                let mut counts = Vec::from_iter(self.counts);
                let order = |one: &(Vec<u8>, u64), other: &(Vec<u8>, u64)| {
                    (other.1, &one.0).cmp(&(one.1, &other.0))
                };
                if *limit < counts.len() {
                    counts.select_nth_unstable_by(*limit, order);
                    counts.truncate(*limit);
                }
                counts.sort_unstable_by(order);
                buckets(&counts)
            }
            Kind::Histogram(_) => buckets(&Vec::from_iter(BTreeMap::from_iter(self.counts))),
            Kind::Ranges(ranges) => {
                let bucket = |(place, Range { from, to }): (usize, &Range)| {
                    let [from, to] = [from, to].map(|bound| bound.as_ref().map(value).transpose());
                    Ok(
                        json!({"from": from?, "to": to?, "count": self.counts.get(&[place as u8][..]).unwrap_or(&0)}),
                    )
                };
                Ok(
                    json!({"buckets": ranges.iter().enumerate().map(bucket).collect::<Result<Vec<_>, Malformed>>()?}),
                )
            }
            Kind::Stats => {
                let all = || self.stats.values();
                let count: u64 = all().map(|stats| stats.values).sum();
                let lowest = all().map(|stats| &stats.lowest).min().map(value).transpose()?;
                let highest = all().map(|stats| &stats.highest).max().map(value).transpose()?;
                let mut reply = json!({"count": count, "min": lowest, "max": highest});
                if aggregation.values == FieldKind::Number {
                    let integers: i128 = all().map(|stats| stats.integers).sum();
                    let others: f64 = all().map(|stats| stats.others).sum();
                    let sum = integers as f64 + others;
                    let exact = serde_json::Number::from_i128(integers).filter(|_| others == 0.0);
                    reply["sum"] = exact.map_or(sum.into(), Into::into);
                    reply["mean"] = (sum / count as f64).into();
                }
                Ok(reply)
            }
        }
    }
}
