//! A segment's table folds its cells of the largest batches, so that one article's or campaign's
//! matches are a range read. Campaigns are numbered through those batches in turn. What it does not
//! cover comes from a cell, and failing that is left to the evaluator.

use std::sync::Arc;

use ysearch_catalog::{ActiveSegment, CampaignPlace};
use ysearch_segment::MatchTable;
use ysearch_service::{ServiceError, ServiceResult};
use ysearch_store::{Attempt, Blocks, Path, StoreError, names};

use crate::view::{Articles, View};

impl View<'_> {
    pub fn table_name(&self, active: &ActiveSegment) -> (Path, u128) {
        let address = self.generation.state.table_address(active);
        (names::table(&self.namespace, active.id, address), address)
    }

    pub async fn store_table(&self, active: &ActiveSegment) -> ServiceResult<()> {
        let ((object, address), mut pairs) = (self.table_name(active), Vec::new());
        for (batch, first) in self.tabled() {
            let cell = self.cell(active, batch).await?;
            pairs.extend(cell.0.iter().map(|&(ordinal, number)| (ordinal, first + number)));
        }
        let bytes = MatchTable::write(address, pairs).map_err(ServiceError::internal)?;
        Ok(self.cache().bucket().put_once(&object, bytes).await?)
    }

    /// All the campaigns that one article matches, and perhaps others.
    pub async fn campaigns_of(
        &self,
        active: &ActiveSegment,
        article: &Articles<'_>,
    ) -> Result<Vec<CampaignPlace>, StoreError> {
        let (ordinal, tabled) = (article.ordinals.start, self.tabled());
        let numbers =
            self.read_table(active, |table, blocks| table.campaigns_of(blocks, ordinal)).await?;
        let place = |number: &u32| {
            let (batch, first) = tabled.iter().rfind(|(_, first)| first <= number)?;
            Some(CampaignPlace { batch: *batch, number: number - first })
        };
        let mut found = Vec::from_iter(numbers.iter().flatten().filter_map(place));
        let is_covered =
            |batch: &usize| numbers.is_some() && tabled.iter().any(|(it, _)| it == batch);
        for batch in (0..self.campaigns.0.len()).filter(|batch| !is_covered(batch)) {
            match self.stored_cell(active, batch).await? {
                Some(cell) => {
                    let own = cell.from(ordinal).iter().take_while(|pair| pair.0 == ordinal);
                    found.extend(own.map(|&(_, number)| CampaignPlace { batch, number }));
                }
                None => found.extend(self.candidates(batch, article).await?),
            }
        }
        Ok(found)
    }

    /// The ordinals that match one campaign, ascending.
    pub async fn articles_of(
        &self,
        active: &ActiveSegment,
        place: CampaignPlace,
    ) -> Result<Vec<u32>, StoreError> {
        let CampaignPlace { batch, number } = place;
        if let Some((_, first)) = self.tabled().into_iter().find(|(tabled, _)| *tabled == batch)
            && let Some(ordinals) = self
                .read_table(active, |table, blocks| table.articles_of(blocks, first + number))
                .await?
        {
            return Ok(ordinals);
        }
        if let Some(cell) = self.stored_cell(active, batch).await? {
            return Ok(cell.0.iter().filter(|pair| pair.1 == number).map(|pair| pair.0).collect());
        }
        let (segment, mut ordinals) = (&self.segment(active).await?, Vec::new());
        let articles =
            Articles { cache: self.cache(), segment, ordinals: 0..active.summary.documents };
        for (.., prepared) in self.prepare(&articles, &[place], 0).await? {
            prepared.for_each_match(articles.ordinals.clone(), |ordinal| ordinals.push(ordinal));
        }
        ordinals.sort_unstable();
        Ok(ordinals)
    }

    /// The places of the batches that a table covers, each with the number of its first campaign.
    fn tabled(&self) -> Vec<(usize, u32)> {
        let (state, mut next) = (&self.generation.state, 0);
        let numbered = |batch: usize| {
            let first = next;
            next += state.campaigns[batch].records;
            (batch, first)
        };
        state.tabled_batches().into_iter().map(numbered).collect()
    }

    /// Nothing if the table is not written yet, or was collected since it was opened.
    async fn read_table(
        &self,
        active: &ActiveSegment,
        read: impl Fn(&MatchTable, &mut Blocks<'_>) -> Attempt<Vec<u32>>,
    ) -> Result<Option<Vec<u32>>, StoreError> {
        let ((object, address), tables) = (self.table_name(active), &self.matcher.tables);
        let reading = async {
            let table = match tables.get(&address) {
                Some(table) => table,
                None => {
                    let Some(table) = MatchTable::open(self.cache(), object, address).await? else {
                        return Ok(None);
                    };
                    let table = Arc::new(table);
                    tables.insert(address, table.clone());
                    table
                }
            };
            self.cache().read(|blocks| read(&table, blocks)).await.map(Some)
        };
        match reading.await {
            Err(StoreError::Missing { .. }) => {
                tables.remove(&address);
                Ok(None)
            }
            outcome => outcome,
        }
    }
}
