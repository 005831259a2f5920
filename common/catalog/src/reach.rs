//! The mark of garbage collection: which objects a stretch of a lineage needs.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use ysearch_model::{GenerationId, GenerationNumber, SegmentId};
use ysearch_store::{StoreError, names::Kind};

use crate::{ActiveSegment, Catalog, Change, Generation, LatestWriter, catalog::PARALLEL_READS};

#[derive(Clone, Debug, Default)]
pub struct Reach {
    generations: BTreeSet<GenerationId>,
    /// By the generations that wrote them.
    liveness: BTreeSet<GenerationId>,
    /// And batches of campaigns.
    segments: BTreeSet<SegmentId>,
    /// The addresses of the head's. A reader of an older generation can do without.
    tables: BTreeSet<u128>,
}

impl Reach {
    pub fn contains(&self, object: Kind<'_>) -> bool {
        match object {
            Kind::Segment(id) => self.segments.contains(&id),
            Kind::Cell { segment, batch } => {
                [segment, batch].iter().all(|id| self.segments.contains(id))
            }
            Kind::Table(address) => self.tables.contains(&address),
            Kind::Liveness(id) => self.liveness.contains(&id),
            Kind::Generation(id) => self.generations.contains(&id),
            Kind::GcRecord(_) => false,
            Kind::Other => true,
        }
    }

    fn keep(&mut self, generation: &Generation) {
        self.generations.extend(generation.chain.iter().map(|link| link.id));
        self.segments.extend(generation.state.campaigns.iter().map(|batch| batch.id));
        generation.state.segments.iter().for_each(|segment| self.keep_segment(segment));
    }

    fn keep_segment(&mut self, segment: &ActiveSegment) {
        self.segments.insert(segment.id);
        self.liveness.extend(segment.liveness.stored.iter().map(|stored| stored.written_by));
    }
}

impl Catalog {
    /// The IDs from `first` to the head, in order. `first` must not be below the floor.
    pub async fn lineage(
        &self,
        head: &Generation,
        first: GenerationNumber,
    ) -> Result<Vec<GenerationId>, StoreError> {
        let (mut ids, mut earlier) = (Vec::new(), None);
        for number in (first.0.max(1)..=head.id.number.0).rev().map(GenerationNumber) {
            let known: &Generation = earlier.as_ref().unwrap_or(head);
            let mut id = known.ancestor(number);
            if let (None, Some(&turn)) = (id, known.state.turns.first()) {
                id = earlier.insert(self.load(turn, None).await?).ancestor(number);
            }
            ids.push(
                id.ok_or_else(|| self.damaged(head.id, "it has lost track of its ancestors"))?,
            );
        }
        ids.reverse();
        Ok(ids)
    }

    /// All that the generations from `first` to the head need, with their snapshots and with what
    /// `latest` names.
    pub async fn reach(
        &self,
        head: &Generation,
        first: GenerationNumber,
    ) -> Result<Reach, StoreError> {
        let (mut reach, lineage) = (Reach::default(), self.lineage(head, first).await?);
        let oldest = match lineage.first() {
            Some(&id) if id != head.id => self.load(id, None).await?,
            _ => head.clone(),
        };
        reach.keep(&oldest);
        reach.tables.extend(head.state.segments.iter().map(|it| head.state.table_address(it)));
        let mut snapshots: BTreeSet<_> =
            oldest.state.snapshots.values().map(|link| link.id).collect();
        let mut entries =
            stream::iter(lineage).skip(1).map(|id| self.entry(id)).buffered(PARALLEL_READS).boxed();
        while let Some(entry) = entries.try_next().await? {
            reach.generations.insert(entry.link.id);
            for change in entry.changes {
                match change {
                    Change::Add(added) => reach.segments.extend([added.segment]),
                    Change::Replace { output, .. } => {
                        reach.segments.extend(output.map(|(id, _)| id))
                    }
                    Change::StoreLiveness { bitmap, .. } => {
                        reach.liveness.extend([bitmap.written_by])
                    }
                    Change::Campaigns { output, .. } => reach.segments.extend([output.id]),
                    Change::Restore { segments, campaigns, .. } => {
                        reach.segments.extend(campaigns.iter().map(|batch| batch.id));
                        segments.iter().for_each(|segment| reach.keep_segment(segment));
                    }
                    Change::Snapshot { generation, .. } => snapshots.extend([generation.id]),
                    Change::Supersede { .. }
                    | Change::Repeat { .. }
                    | Change::Schema(_)
                    | Change::Drop(_)
                    | Change::Recover { .. }
                    | Change::RemoveSnapshot(_)
                    | Change::Floor { .. }
                    | Change::Checkpoint => {}
                }
            }
        }
        for id in snapshots {
            reach.keep(&self.load(id, None).await?);
        }
        // A deposed holder may have set `latest` back, even to what is collected already.
        let named = LatestWriter::open(self.clone()).await?.named();
        if let Some(id) = named.filter(|id| id.number < oldest.id.number) {
            match self.load(id, None).await {
                Err(StoreError::Missing { .. }) => {}
                named => reach.keep(&named?),
            }
        }
        Ok(reach)
    }
}
