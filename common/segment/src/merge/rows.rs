//! The families that go by ordinal: keys, stored rows, vectors and forward rows.

use ysearch_model::{Field, Malformed, wire::Reader};
use ysearch_store::{StoreError, attempt_all};

use super::{
    MergeInput,
    cursor::{Cursor, Source},
    order::Order,
    references::DEAD,
};
use crate::{
    container::BLOCK_BYTES,
    family::{
        forward::ForwardBlock,
        keys::KeysBlock,
        stored::{self, StoredBlock},
    },
    writer::SegmentWriter,
};

/// A larger block holds a huge row, which is no fair sample.
const LARGEST_SAMPLE_BYTES: u32 = 64 << 10;
/// Rows of one block are alike, so a sample is one row from each of so many times the blocks.
const USUAL_ROWS_PER_BLOCK: usize = 12;

/// A new one, of live rows alone, so that it keeps no deleted text.
pub async fn dictionary(source: &Source<'_>) -> Result<Vec<u8>, StoreError> {
    let all = source
        .inputs
        .iter()
        .flat_map(|input| (0..input.0.stored.rows.blocks()).map(move |block| (input, block)));
    let Some(step) = stored::sample_step(all.clone().count() * BLOCK_BYTES) else {
        return Ok(Vec::new());
    };
    let is_fair = |((segment, _), block): &(&MergeInput, usize)| {
        segment.stored.rows.extent(*block).length <= LARGEST_SAMPLE_BYTES
    };
    let chosen: Vec<_> = all.step_by(step.div_ceil(USUAL_ROWS_PER_BLOCK)).filter(is_fair).collect();
    let read = source.cache.read(|blocks| {
        attempt_all(chosen.iter().map(|((segment, _), block)| segment.stored.block(blocks, *block)))
    });
    let blocks = read.await?;
    let rows = chosen.iter().zip(&blocks).filter_map(|(((segment, dead), number), block)| {
        let ordinals = segment.stored.rows.first_entry(*number)..;
        ordinals.zip(block.rows()).find(|(at, _)| !dead.contains(*at)).map(|(_, row)| row.fields)
    });
    Ok(stored::dictionary_of(rows))
}

pub async fn copy_records(
    source: &Source<'_>,
    order: &Order,
    writer: &mut SegmentWriter<'_>,
) -> Result<(), StoreError> {
    let mut inputs = Vec::new();
    for segment in source.segments() {
        let keys: Cursor<'_, KeysBlock> = source.cursor(&segment.keys);
        let rows: Cursor<'_, StoredBlock> = source.cursor(&segment.stored.rows);
        inputs.push((
            keys,
            rows,
            source.lone(&segment.stored.dictionary, stored::dictionary).await?,
        ));
    }
    for ((input, ordinal), new) in order.records().zip(0..) {
        let (keys, rows, dictionary) = &mut inputs[input];
        let place = keys.seek(ordinal, KeysBlock::decode).await?;
        writer.record(keys.block.row(place));
        if new < order.documents {
            let decode = |bytes: &[u8], count| StoredBlock::decode(bytes, count, dictionary);
            let place = rows.seek(ordinal, decode).await?;
            writer.content(rows.block.row(place));
        }
    }
    Ok(())
}

/// The codes and the cells are made anew.
pub async fn copy_vectors(
    source: &Source<'_>,
    order: &Order,
    field: &Field,
    writer: &mut SegmentWriter<'_>,
) -> Result<(), StoreError> {
    let fields = source.segments().map(|segment| segment.vector_field(field.id));
    let mut inputs: Vec<_> =
        fields.map(|own| own.map(|own| (own, source.cursor::<Vec<_>>(&own.originals)))).collect();
    if inputs.iter().all(Option::is_none) {
        return Ok(());
    }
    let mut feed = writer.vector_field(field);
    for (input, ordinal) in order.records().take(order.documents as usize) {
        let Some((own, originals)) = &mut inputs[input] else {
            feed.push(None);
            continue;
        };
        let decode = |bytes: &[u8], count| {
            let mut reader = Reader(bytes);
            (0..count).map(|_| own.next_original(&mut reader)).collect()
        };
        let place = originals.seek(ordinal, decode).await?;
        feed.push(originals.block[place].as_ref());
    }
    feed.finish();
    Ok(())
}

/// `references` has, for each input, each of its references' place in the output.
pub async fn copy_forward(
    source: &Source<'_>,
    order: &Order,
    references: &[Vec<u32>],
    writer: &mut SegmentWriter<'_>,
) -> Result<(), StoreError> {
    let mut inputs: Vec<Cursor<'_, ForwardBlock>> =
        source.segments().map(|segment| source.cursor(&segment.forward)).collect();
    let mut renumbered = Vec::new();
    for (input, ordinal) in order.records().take(order.documents as usize) {
        let rows = &mut inputs[input];
        let place = rows.seek(ordinal, ForwardBlock::decode).await?;
        let (old, counts) = rows.block.row(place);
        renumbered.clear();
        renumbered
            .extend(old.iter().map(|&old| *references[input].get(old as usize).unwrap_or(&DEAD)));
        if renumbered.contains(&DEAD) {
            return rows.stream.check(Err(Malformed("term reference")));
        }
        writer.forward_row(&renumbered, counts);
    }
    Ok(())
}
