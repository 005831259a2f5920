//! A cell holds the matches of one segment and one batch under one schema. It knows nothing of
//! scores or liveness, so the same inputs always give the same bytes.

use std::sync::Arc;

use bytes::Bytes;
use ysearch_catalog::{ActiveSegment, checked, read_checked};
use ysearch_model::Malformed;
use ysearch_proto::storage as proto;
use ysearch_store::{Path, StoreError, names};

use crate::{
    shortlist::TURN,
    view::{Articles, View},
};

/// Ascending pairs of an ordinal and a campaign's number.
pub struct Cell(pub Vec<(u32, u32)>);

impl Cell {
    /// Those of this ordinal and later ones.
    pub fn from(&self, ordinal: u32) -> &[(u32, u32)] {
        &self.0[self.0.partition_point(|pair| pair.0 < ordinal)..]
    }

    fn encode(&self, address: u128) -> Bytes {
        let mut last = 0;
        let step = |&(ordinal, number): &(u32, u32)| {
            (ordinal - std::mem::replace(&mut last, ordinal), number)
        };
        let (steps, campaigns) = self.0.iter().map(step).unzip();
        checked(&proto::Cell { address: address.to_le_bytes().to_vec().into(), steps, campaigns })
    }

    fn decode(bytes: Bytes, address: u128) -> Result<Self, Malformed> {
        let cell: proto::Cell = read_checked(bytes)?;
        if cell.address[..] != address.to_le_bytes() {
            return Err(Malformed("name: it holds another cell"));
        }
        let ordinals = cell.steps.iter().scan(0_u32, |ordinal, step| {
            *ordinal = ordinal.saturating_add(*step);
            Some(*ordinal)
        });
        Ok(Self(ordinals.zip(cell.campaigns).collect()))
    }
}

impl View<'_> {
    pub fn cell_name(&self, active: &ActiveSegment, batch: usize) -> (Path, u128) {
        let (state, namespace) = (&self.generation.state, &self.namespace);
        let address = state.address(active, &[batch]);
        (names::cell(namespace, active.id, state.campaigns[batch].id, address), address)
    }

    /// Nothing if no matcher has made it yet.
    pub async fn stored_cell(
        &self,
        active: &ActiveSegment,
        batch: usize,
    ) -> Result<Option<Arc<Cell>>, StoreError> {
        let (object, address) = self.cell_name(active, batch);
        if let Some(cell) = self.matcher.cells.get(&address) {
            return Ok(Some(cell));
        }
        let Some(found) = self.cache().bucket().get_revision(&object).await? else {
            return Ok(None);
        };
        let cell = Cell::decode(found.bytes, address)
            .map_err(|error| StoreError::damaged(object, error))?;
        let cell = Arc::new(cell);
        self.matcher.cells.insert(address, cell.clone());
        Ok(Some(cell))
    }

    /// One that is missing is made, once for all who ask, and left to the upkeep to store.
    pub async fn cell(
        &self,
        active: &ActiveSegment,
        batch: usize,
    ) -> Result<Arc<Cell>, StoreError> {
        if let Some(cell) = self.stored_cell(active, batch).await? {
            return Ok(cell);
        }
        let (_, address) = self.cell_name(active, batch);
        self.matcher.cells.get_or_load(&address, self.make_cell(active, batch)).await
    }

    pub async fn store_cell(&self, active: &ActiveSegment, batch: usize) -> Result<(), StoreError> {
        let ((object, address), cell) =
            (self.cell_name(active, batch), self.cell(active, batch).await?);
        self.cache().bucket().put_once(&object, cell.encode(address)).await
    }

    async fn make_cell(
        &self,
        active: &ActiveSegment,
        batch: usize,
    ) -> Result<Arc<Cell>, StoreError> {
        let segment = &self.segment(active).await?;
        let articles =
            Articles { cache: self.cache(), segment, ordinals: 0..active.summary.documents };
        let mut pairs = Vec::new();
        for (turn, places) in self.candidates(batch, &articles).await?.chunks(TURN).enumerate() {
            for (place, _, prepared) in self.prepare(&articles, places, turn).await? {
                prepared.for_each_match(articles.ordinals.clone(), |ordinal| {
                    pairs.push((ordinal, place.number))
                });
            }
        }
        pairs.sort_unstable();
        metrics::counter!("ysearch_cells_made_total").increment(1);
        Ok(Arc::new(Cell(pairs)))
    }
}
