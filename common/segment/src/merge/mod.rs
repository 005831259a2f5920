//! Merges segments into one: order the live records, then stream each family through the writer.
//!
//! It holds a few bytes for each block and each term, and one term's postings.

mod cursor;
mod dictionaries;
mod fields;
mod key_run;
mod order;
mod references;
mod rows;
#[cfg(test)]
mod tests;

use roaring::RoaringBitmap;
use ysearch_model::{Schema, SegmentId};
use ysearch_store::BlockCache;

use self::{cursor::Source, order::Order};
use crate::{
    BuiltSegment, Scratch, Segment, SegmentError,
    writer::{SegmentWriter, Written},
};

/// A longer key run is not handed back, but read from the segment.
const MOST_PAGES_KEPT: usize = 256;

/// A segment, and the ordinals of its dead documents and tombstones.
pub type MergeInput = (Segment, RoaringBitmap);

/// Every live record keeps its rank and its schema version. No key may be live in two inputs.
/// The result's `key_run` is empty where the run is long.
///
/// It computes between its reads, so give it a thread of its own unless the inputs are small.
pub async fn merge(
    id: SegmentId,
    schema: &Schema,
    inputs: &[MergeInput],
    cache: &BlockCache,
    scratch: &mut dyn Scratch,
) -> Result<BuiltSegment, SegmentError> {
    let source = Source::new(cache, inputs);
    let order = Order::new(&source).await?;
    let dictionary = rows::dictionary(&source).await?;
    let stamps = source.segments().map(|segment| segment.summary().highest_stamp);
    let mut writer =
        SegmentWriter::new(id, schema, stamps.max().unwrap_or(0), (&dictionary, true), scratch)?;

    rows::copy_records(&source, &order, &mut writer).await?;
    for field in &schema.fields {
        rows::copy_vectors(&source, &order, field, &mut writer).await?;
    }
    let references = fields::merge(&source, &order, schema, &mut writer).await?;
    if schema.matching {
        rows::copy_forward(&source, &order, &references.places(), &mut writer).await?;
    }

    let mut key_run = Some(Vec::new());
    key_run::merge(&source, &order, |page| {
        writer.key_page(&page);
        key_run.take_if(|pages| pages.len() == MOST_PAGES_KEPT);
        key_run.iter_mut().for_each(|pages| pages.push(page.clone()));
    })
    .await?;
    let Written { summary, commit, files } = writer.finish()?;
    let key_run = key_run.unwrap_or_default();
    Ok(BuiltSegment { summary, commit, files, key_run, superseded: Vec::new() })
}
