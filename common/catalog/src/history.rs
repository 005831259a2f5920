//! Walking back along a lineage, to show it or to check it.

use futures::{Stream, StreamExt, TryStreamExt, stream};
use ysearch_model::{GenerationId, GenerationNumber};
use ysearch_store::{StoreError, names};

use crate::{
    Catalog, Change, Generation,
    catalog::{Entry, PARALLEL_READS},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogEntry {
    pub id: GenerationId,
    pub created_ms: u64,
    /// For people to read.
    pub changes: Vec<String>,
}

/// What a verification read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verified {
    pub objects: u64,
    pub bytes: u64,
}

impl Verified {
    fn count(&mut self, bytes: u64) {
        self.objects += 1;
        self.bytes += bytes;
    }
}

impl Catalog {
    /// A generation and its ancestors, newest first, back to the namespace's creation or its floor.
    pub async fn log(&self, head: &Generation, limit: usize) -> Result<Vec<LogEntry>, StoreError> {
        let entries = self.ancestry(head, limit).map_ok(|entry| LogEntry {
            id: entry.link.id,
            created_ms: entry.created_ms,
            changes: entry.changes.iter().map(Change::to_string).collect(),
        });
        entries.try_collect().await
    }

    /// Checks a generation against its chain, then its ancestors, their schemas, its liveness
    /// objects and its campaigns. Segments verify themselves.
    pub async fn verify(&self, head: &Generation) -> Result<Verified, StoreError> {
        if self.load(head.id, Some(head.digest())).await? != *head {
            let cause = "its state differs from that of the generation that it names";
            return Err(StoreError::damaged(names::latest(&self.namespace), cause));
        }
        let mut verified = Verified::default();
        let mut entries = self.ancestry(head, usize::MAX);
        while let Some(Entry { link, parent, changes, .. }) = entries.try_next().await? {
            let is_parent =
                |id: GenerationId| id.number.next() == link.id.number && head.descends_from(id);
            if !parent.map_or(link.id.number.0 == 1, is_parent) {
                return Err(self.damaged(link.id, "its parent is not of this lineage"));
            }
            verified.count(link.size);
            for change in changes {
                if let Change::Schema(schema) = change {
                    self.schema(schema).await?;
                    verified.count(schema.size);
                }
            }
        }
        let mut objects = std::collections::BTreeSet::new();
        for stored in head.state.segments.iter().flat_map(|segment| &segment.liveness.stored) {
            stored.read(&self.bucket, &self.namespace).await?;
            if objects.insert(stored.written_by) {
                verified.count(stored.object_size);
            }
        }
        for batch in &head.state.campaigns {
            let object = names::campaign_batch(&self.namespace, batch.id);
            self.bucket.verify(&object, batch.size, &batch.digest).await?;
            verified.count(batch.size);
        }
        Ok(verified)
    }

    fn ancestry(
        &self,
        head: &Generation,
        limit: usize,
    ) -> impl Stream<Item = Result<Entry, StoreError>> + Send + Unpin {
        let first = head.state.incarnation.map_or(head.id.number, |incarnation| incarnation.0);
        let first = first.max(head.state.floor.generation);
        let numbers = (first.0..=head.id.number.0).rev().take(limit);
        let ids: Vec<_> = numbers.map_while(|at| head.ancestor(GenerationNumber(at))).collect();
        stream::iter(ids).map(move |id| self.entry(id)).buffered(PARALLEL_READS).boxed()
    }
}
