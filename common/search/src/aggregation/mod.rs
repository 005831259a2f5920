//! Exact aggregations. Matches are counted by the numbers of their values, and only the values
//! that occur are then read and put in buckets.

mod interval;
mod request;
mod tally;

use std::sync::Arc;

use ysearch_model::{FieldId, FieldKind, LimitExceeded, Limits, Malformed, Schema, Value};
use ysearch_segment::{Column, Segment};
use ysearch_store::{Attempt, BlockCache, Blocks, StoreError, attempt_all};

use self::interval::Interval;
pub use self::tally::Tally;
use crate::{
    LiveSegment, PlanError, Prepared, ReadError,
    columns::{self, Columns, Matches},
};

/// Clones share them.
#[derive(Clone, Debug)]
pub struct Aggregations(Arc<[Aggregation]>, Limits);

#[derive(Debug)]
struct Aggregation {
    name: String,
    field: FieldId,
    values: FieldKind,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    Terms { limit: usize },
    Stats,
    Ranges(Vec<Range>),
    Histogram(Interval),
}

/// Of sort keys: from the one, up to but without the other.
#[derive(Debug)]
struct Range {
    from: Option<Vec<u8>>,
    to: Option<Vec<u8>>,
}

/// Aggregations with their columns in some segments.
pub struct Aggregating(Columns);

/// For each segment.
pub struct Counts(Vec<(Matches, Vec<Option<Counted>>)>);

struct Counted {
    column: Arc<Column>,
    /// The numbers of the values that matches have, ascending, and how often each occurs.
    occurring: Vec<(u32, u32)>,
}

impl Aggregations {
    pub fn new(schema: &Schema, json: &str, limits: &Limits) -> Result<Self, PlanError> {
        Ok(Self(request::read(schema, json)?.into(), *limits))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// `segments` are in order of ID.
    pub async fn load(
        &self,
        cache: &BlockCache,
        segments: &[LiveSegment],
    ) -> Result<Aggregating, StoreError> {
        let fields: Vec<_> = self.0.iter().map(|aggregation| Some(aggregation.field)).collect();
        cache.read(|blocks| columns::load(blocks, segments, &fields)).await.map(Aggregating)
    }

    /// A tally for each aggregation.
    pub async fn finish(
        &self,
        cache: &BlockCache,
        segments: &[LiveSegment],
        counts: Counts,
    ) -> Result<Vec<Tally>, ReadError> {
        let read = cache.read(|blocks| {
            attempt_all(self.0.iter().enumerate().map(|(at, aggregation)| {
                let mut tally = Tally::default();
                attempt_all(segments.iter().zip(&counts.0).map(|(live, (matches, counted))| {
                    match &counted[at] {
                        Some(counted) if self.check(aggregation, &tally).is_ok() => {
                            aggregation.tally(blocks, live.segment(), matches, counted, &mut tally)
                        }
                        _ => Ok(()),
                    }
                }))?;
                Ok(tally)
            }))
        });
        let tallies = read.await?;
        self.check_all(&tallies)?;
        Ok(tallies)
    }

    /// For the sum of all shards too, so that a refusal does not depend on their number.
    pub fn check_all(&self, tallies: &[Tally]) -> Result<(), LimitExceeded> {
        self.0
            .iter()
            .zip(tallies)
            .try_for_each(|(aggregation, tally)| self.check(aggregation, tally))
    }

    fn check(&self, aggregation: &Aggregation, tally: &Tally) -> Result<(), LimitExceeded> {
        match aggregation.kind {
            Kind::Terms { limit } => {
                self.1.check_buckets(limit).and(self.1.check_set_values(tally.counts.len()))
            }
            _ => self.1.check_buckets(tally.counts.len()),
        }
    }

    /// The reply's object. Tallies that are left out count as empty.
    pub fn to_json(&self, tallies: Vec<Tally>) -> Result<String, Malformed> {
        let tallies = tallies.into_iter().chain(std::iter::repeat_with(Tally::default));
        let member = |(aggregation, tally): (&Aggregation, Tally)| {
            Ok((aggregation.name.clone(), tally.into_json(aggregation)?))
        };
        let members = self.0.iter().zip(tallies).map(member).collect::<Result<_, Malformed>>()?;
        Ok(serde_json::Value::Object(members).to_string())
    }
}

impl Aggregating {
    /// `prepared` has the segments that this was loaded for.
    pub fn count(&self, aggregations: &Aggregations, prepared: &Prepared) -> Counts {
        let segment = |(index, columns): (usize, &Vec<Option<Arc<Column>>>)| {
            let (matches, segment) =
                (prepared.matches(index), prepared.segments[index].live.segment());
            let counted = |(aggregation, column): (&Aggregation, &Option<Arc<Column>>)| {
                let distinct = segment.value_field(aggregation.field)?.distinct_values();
                Some(Counted {
                    occurring: occurring(column.as_ref()?, distinct, &matches),
                    column: column.clone()?,
                })
            };
            let counted = aggregations.0.iter().zip(columns).map(counted).collect();
            (matches, counted)
        };
        Counts(self.0.iter().enumerate().map(segment).collect())
    }
}

fn occurring(column: &Column, distinct: u32, matches: &Matches) -> Vec<(u32, u32)> {
    // Neighbours often share a value, and would each wait for the other's count to be stored.
    const LANES: usize = 4;
    // The last is for documents without a value.
    let mut counts = vec![[0; LANES]; distinct as usize + 1];
    let mut count =
        |ordinal: usize, number: u32| counts[number.min(distinct) as usize][ordinal % LANES] += 1;
    match column {
        Column::Single(numbers) => matches.for_each(|ordinal| count(ordinal, numbers[ordinal])),
        column => matches.for_each(|ordinal| {
            columns::numbers(column, ordinal).iter().for_each(|&number| count(ordinal, number));
        }),
    }
    (0..distinct)
        .zip(counts.iter().map(|lanes| lanes.iter().sum()))
        .filter(|&(_, count)| count > 0)
        .collect()
}

impl Aggregation {
    fn tally(
        &self,
        blocks: &mut Blocks<'_>,
        segment: &Segment,
        matches: &Matches,
        counted: &Counted,
        tally: &mut Tally,
    ) -> Attempt<()> {
        let Some(field) = segment.value_field(self.field) else { return Ok(()) };
        let mut each_value = |take: &mut dyn FnMut(&[u8], u32, u32)| {
            let mut occurring = counted.occurring.iter();
            field.keys(blocks, counted.occurring.iter().map(|&(number, _)| number), |key| {
                occurring.next().into_iter().for_each(|&(number, count)| take(key, number, count));
            })
        };
        match &self.kind {
            Kind::Terms { .. } => each_value(&mut |key, _, count| tally.count(key, count.into())),
            Kind::Stats => each_value(&mut |key, _, count| {
                tally.stats.entry(segment.id()).or_default().add(self.values, key, count);
            }),
            Kind::Histogram(interval) => {
                let (mut buckets, mut starts, mut bucket) =
                    (Vec::<Vec<u8>>::new(), Vec::new(), Vec::new());
                each_value(&mut |key, number, _| {
                    bucket.clear();
                    Value::from_sort_key(self.values, key)
                        .into_iter()
                        .for_each(|value| interval.floor(value).sort_key(&mut bucket));
                    if buckets.last() != Some(&bucket) {
                        buckets.push(bucket.clone());
                        starts.push(number);
                    }
                })?;
                starts.push(u32::MAX);
                buckets
                    .iter()
                    .zip(counted.documents(&starts, matches))
                    .for_each(|(bucket, count)| tally.count(bucket, count));
                Ok(())
            }
            Kind::Ranges(ranges) => {
                let mut number = |bound: &Option<Vec<u8>>, open: u32| {
                    bound.as_ref().map_or(Ok(open), |key| {
                        Ok(field.search(blocks, key)?.unwrap_or_else(|next| next))
                    })
                };
                let bounds = attempt_all(ranges.iter().map(|Range { from, to }| {
                    let (from, to) = (number(from, 0), number(to, u32::MAX));
                    Ok([from?, to?.max(from?)])
                }))?;
                for (place, bounds) in bounds.iter().enumerate() {
                    tally.count(&[place as u8], counted.documents(bounds, matches)[0]);
                }
                Ok(())
            }
        }
    }
}

impl Counted {
    /// How many matches have a value between each two of some ascending numbers.
    fn documents(&self, bounds: &[u32], matches: &Matches) -> Vec<u64> {
        if let Column::Single(_) = *self.column {
            let place = |bound| self.occurring.partition_point(|&(number, _)| number < bound);
            let sum = |&[from, to]: &[u32; 2]| {
                self.occurring[place(from)..place(to)]
                    .iter()
                    .map(|&(_, count)| u64::from(count))
                    .sum()
            };
            return bounds.array_windows().map(sum).collect();
        }
        // A document with several values in a bucket counts once. The first and last are outside.
        let mut counts = vec![0; bounds.len() + 1];
        matches.for_each(|ordinal| {
            let mut last = usize::MAX;
            for number in columns::numbers(&self.column, ordinal) {
                let bucket = bounds.partition_point(|bound| bound <= number);
                counts[bucket] += u64::from(std::mem::replace(&mut last, bucket) != bucket);
            }
        });
        counts[1..bounds.len()].to_vec()
    }
}
