//! The inputs' key runs as one, with the output's ordinals.

use std::{cmp::Reverse, collections::BinaryHeap};

use bytes::Bytes;
use ysearch_model::{DocumentId, KeyEntry, KeyPage, Malformed};
use ysearch_store::StoreError;

use super::{
    cursor::{Cursor, Source},
    order::{InputOrder, Order},
};
use crate::SegmentError;

/// Entries are cut into pages this many at a time, and the last page of each lot is short.
const ENTRIES_AT_A_TIME: usize = 1 << 15;

struct Run<'a> {
    pages: Cursor<'a, Vec<KeyEntry>>,
    order: &'a InputOrder,
    records: u32,
    read: u32,
}

impl Run<'_> {
    /// The next live entry.
    async fn next(&mut self) -> Result<Option<KeyEntry>, StoreError> {
        while self.read < self.pages.list.entries() {
            let place = self.pages.seek(self.read, decode).await?;
            self.read += 1;
            let entry = &self.pages.block[place];
            if entry.ordinal >= self.records {
                return self.pages.stream.check(Err(Malformed("ordinal")));
            }
            if let Some(ordinal) = self.order.place(entry.ordinal) {
                return Ok(Some(KeyEntry { ordinal, ..entry.clone() }));
            }
        }
        Ok(None)
    }
}

fn decode(bytes: &[u8], count: usize) -> Result<Vec<KeyEntry>, Malformed> {
    let entries: Vec<_> = KeyPage::decode(Bytes::copy_from_slice(bytes))?.entries().collect();
    (entries.len() == count).then_some(entries).ok_or(Malformed("key page"))
}

pub async fn merge(
    source: &Source<'_>,
    order: &Order,
    mut emit: impl FnMut(KeyPage),
) -> Result<(), SegmentError> {
    let (mut runs, mut heads, mut next) = (Vec::new(), Vec::new(), BinaryHeap::new());
    for (segment, input) in source.segments().zip(&order.inputs) {
        let pages = source.cursor(&segment.key_run.pages);
        let mut run = Run { pages, order: input, records: segment.summary().records, read: 0 };
        let head = run.next().await?;
        next.extend(head.as_ref().map(|head| Reverse((head.id, runs.len()))));
        heads.push(head);
        runs.push(run);
    }
    let (mut entries, mut last): (_, Option<DocumentId>) = (Vec::new(), None);
    while let Some(Reverse((id, input))) = next.pop() {
        if last.replace(id) == Some(id) {
            return Err(SegmentError::LiveTwice(id));
        }
        let head = runs[input].next().await?;
        next.extend(head.as_ref().map(|head| Reverse((head.id, input))));
        entries.extend(std::mem::replace(&mut heads[input], head));
        if entries.len() == ENTRIES_AT_A_TIME || next.is_empty() {
            KeyPage::paginate(entries.drain(..)).for_each(&mut emit);
        }
    }
    Ok(())
}
