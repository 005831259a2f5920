//! The documents of one segment that meet a condition.

use std::{
    ops::{Bound, Range},
    sync::Arc,
};

use fearless_simd::{Level, dispatch, prelude::*, u32x16};
use ysearch_segment::{Column, Lengths, Postings, Segment, ValueField, WINDOW};
use ysearch_store::{Attempt, Blocks, attempt_all};

use crate::{plan::Condition, prepare::Expansion, window::Mask};

/// With more values than this, one column costs less than a list for each.
const MOST_LISTS: usize = 16;

pub enum DocumentSet {
    All,
    /// On any of the lists, of which there may be none.
    Listed(Vec<Arc<Postings>>),
    Range(Arc<Column>, Range<u32>),
    /// With a value whose number has its bit set.
    Among(Arc<Column>, Vec<u64>),
    HasText(Arc<Lengths>),
}

impl DocumentSet {
    const EMPTY: Self = Self::Listed(Vec::new());

    pub fn load(
        blocks: &mut Blocks<'_>,
        segment: &Segment,
        condition: &Condition,
        expansion: &mut Expansion,
    ) -> Attempt<Self> {
        let set = match condition {
            Condition::All => Some(Ok(Self::All)),
            Condition::Keys(ids) => {
                let entries =
                    segment.find_keys(blocks, ids)?.into_iter().map(|entry| entry.ordinal);
                let mut ordinals: Vec<_> =
                    entries.filter(|&ordinal| ordinal < segment.summary().documents).collect();
                ordinals.sort_unstable();
                ordinals.dedup();
                Some(Ok(Self::Listed(vec![Arc::new(Postings::from_ordinals(&ordinals))])))
            }
            Condition::Values(field, keys) => {
                segment.value_field(*field).map(|field| Self::values(blocks, field, keys))
            }
            Condition::Range(field, lower, upper) => {
                segment.value_field(*field).map(|field| Self::range(blocks, field, lower, upper))
            }
            Condition::Prefix(field, prefix) => segment.text_field(*field).map(|field| {
                let terms = field.terms_with_prefix(blocks, prefix)?;
                let terms = if expansion.admits(terms.len()) { terms } else { 0..0 };
                field.documents_of(blocks, terms).map(Self::Listed)
            }),
            Condition::HasText(field) => {
                segment.text_field(*field).map(|field| field.lengths(blocks).map(Self::HasText))
            }
        };
        set.unwrap_or(Ok(Self::EMPTY))
    }

    fn values(blocks: &mut Blocks<'_>, field: &ValueField, keys: &[Vec<u8>]) -> Attempt<Self> {
        if keys.len() <= MOST_LISTS {
            let lists = attempt_all(keys.iter().map(|key| field.documents(blocks, key)))?;
            return Ok(Self::Listed(lists.into_iter().flatten().collect()));
        }
        let column = field.column(blocks);
        let mut bits = vec![0; (field.distinct_values() as usize).div_ceil(64)];
        for number in field.numbers(blocks, keys)? {
            bits[number as usize / 64] |= 1 << (number % 64);
        }
        Ok(Self::Among(column?, bits))
    }

    fn range(
        blocks: &mut Blocks<'_>,
        field: &ValueField,
        lower: &Bound<Vec<u8>>,
        upper: &Bound<Vec<u8>>,
    ) -> Attempt<Self> {
        let mut number = |key: &[u8], past: bool| {
            Ok(field.search(blocks, key)?.map_or_else(|next| next, |at| at + u32::from(past)))
        };
        let start = match lower {
            Bound::Included(key) => number(key, false),
            Bound::Excluded(key) => number(key, true),
            Bound::Unbounded => Ok(0),
        };
        let end = match upper {
            Bound::Included(key) => number(key, true),
            Bound::Excluded(key) => number(key, false),
            Bound::Unbounded => Ok(field.distinct_values()),
        };
        let numbers = start?..end?;
        if numbers.is_empty() {
            return Ok(Self::EMPTY);
        }
        Ok(Self::Range(field.column(blocks)?, numbers))
    }

    pub fn may_match(&self, window: usize) -> bool {
        match self {
            Self::Listed(lists) => lists.iter().any(|list| list.window(window).is_some()),
            _ => true,
        }
    }

    /// Sets the bits of the members among the `documents` of a window, in a clear mask.
    pub fn mark(&self, window: usize, documents: usize, mask: &mut Mask) {
        let ordinals = window * WINDOW..window * WINDOW + documents;
        match self {
            Self::All => mask.fill(documents),
            Self::Listed(lists) => {
                lists
                    .iter()
                    .filter_map(|list| list.window(window))
                    .for_each(|list| mask.add(&list));
            }
            Self::Range(column, numbers) => match &**column {
                Column::Single(values) => {
                    dispatch!(Level::new(), simd => mark_range(simd, &values[ordinals], numbers, mask));
                }
                column => mark_values(column, ordinals, mask, |number| numbers.contains(&number)),
            },
            Self::Among(column, bits) => mark_values(column, ordinals, mask, |number| {
                bits.get(number as usize / 64).is_some_and(|word| word >> (number % 64) & 1 == 1)
            }),
            Self::HasText(lengths) => {
                mask.set_each(&lengths.from_window(window)[..documents], |&code| code != 0);
            }
        }
    }
}

fn mark_values(
    column: &Column,
    ordinals: Range<usize>,
    mask: &mut Mask,
    test: impl Fn(u32) -> bool,
) {
    match column {
        Column::Single(values) => mask.set_each(&values[ordinals], |&number| test(number)),
        Column::Repeated { starts, values } => {
            let stretches: Vec<_> = starts[ordinals.start..=ordinals.end].array_windows().collect();
            mask.set_each(&stretches, |&&[start, end]| {
                values[start as usize..end as usize].iter().any(|&number| test(number))
            });
        }
    }
}

#[inline(always)]
fn mark_range<S: Simd>(simd: S, values: &[u32], numbers: &Range<u32>, mask: &mut Mask) {
    let (start, width) = (numbers.start, numbers.end - numbers.start);
    let (full, rest) = values.as_chunks::<64>();
    for (word, values) in mask.0.iter_mut().zip(full) {
        for (quarter, values) in values.as_chunks::<16>().0.iter().enumerate() {
            let inside = (u32x16::from_slice(simd, values) - start).simd_lt(width);
            *word |= inside.to_bitmask() << (16 * quarter);
        }
    }
    for (bit, number) in rest.iter().enumerate() {
        mask.0[full.len()] |= u64::from(numbers.contains(number)) << bit;
    }
}
