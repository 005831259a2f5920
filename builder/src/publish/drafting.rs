//! What each proposal changes in the next generation.

use ysearch_catalog::{Addition, Change, Draft, Floor, Refusal};
use ysearch_model::{KeyPage, NamespaceName, Schema, SchemaDraft};
use ysearch_proto::storage::SegmentSummary;
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::{Announcement, Life, Loss, Proposal},
    control::{Batch, Fence, KeyRun, RunSwap},
};

use super::{
    Press,
    ranking::{self, Arrival},
    replacing::read_summary,
};
use crate::heads::life_of;

/// A generation in the making, with what it means for the locators.
pub struct Edition<'a> {
    pub(super) press: &'a Press,
    pub(super) fence: &'a Fence,
    pub(super) namespace: &'a NamespaceName,
    pub draft: Draft,
    /// One for each proposal taken.
    pub outcomes: Vec<ServiceResult<Outcome>>,
    announced: Vec<Announced>,
    has_locators: bool,
    pub(super) swap: RunSwap,
}

pub enum Outcome {
    Taken(Vec<Loss>),
    Dropped,
    Stale,
}

struct Announced {
    /// Its place among the outcomes.
    proposal: usize,
    run: KeyRun,
    is_repeat: bool,
}

/// Whether a proposal can be in one generation with others. The rest replace segments, which
/// would leave nothing to rank announcements against.
pub fn can_share(proposal: &Proposal) -> bool {
    matches!(
        proposal,
        Proposal::Add(_)
            | Proposal::Campaigns { .. }
            | Proposal::Mend
            | Proposal::InferSchema { .. }
            | Proposal::ApplySchema { .. }
    )
}

impl<'a> Edition<'a> {
    pub fn new(press: &'a Press, fence: &'a Fence, draft: Draft) -> Self {
        let has_locators = !draft.state().segments.is_empty();
        let (outcomes, announced, swap) = Default::default();
        Self {
            press,
            fence,
            namespace: &fence.namespace,
            draft,
            outcomes,
            announced,
            has_locators,
            swap,
        }
    }

    /// A proposal that fails leaves the draft as it was.
    pub async fn take(&mut self, proposal: Proposal) {
        let outcome = match proposal {
            Proposal::Add(announcement) => self.add(announcement).await,
            Proposal::InferSchema { schema_json } => self.infer_schema(&schema_json),
            Proposal::ApplySchema { schema_json } => self.apply_schema(&schema_json),
            Proposal::Mend => Ok(Outcome::Taken(Vec::new())),
            Proposal::Replace(replacement) => self.replace(replacement).await,
            Proposal::Snapshot { name, generation } => self.snapshot(name, generation).await,
            Proposal::RemoveSnapshot(name) => self.remove_snapshot(name),
            Proposal::Restore { generation, token } => self.restore(generation, token).await,
            Proposal::Floor { segment, generation, reclaimable_bytes } => self
                .apply(Change::Floor { floor: Floor { segment, generation }, reclaimable_bytes }),
            Proposal::Checkpoint => self.apply(Change::Checkpoint),
            Proposal::Campaigns { life, inputs, output } => self.campaigns(life, inputs, &output),
            Proposal::Drop(life) => self.drop_namespace(life).await,
        };
        self.outcomes.push(outcome);
    }

    /// Ranks the announced records against the locators, and gives the swap that they need.
    pub async fn rank(&mut self) -> ServiceResult<RunSwap> {
        let arrivals: Vec<_> = (self.announced.iter())
            .map(|Announced { run, is_repeat, .. }| Arrival {
                segment: run.segment,
                pages: &run.pages,
                is_repeat: *is_repeat,
            })
            .collect();
        let mut locators = Vec::new();
        if self.has_locators && !arrivals.is_empty() {
            let located =
                self.press.control.locate(self.namespace, &ranking::ids(&arrivals)).await?;
            if located.generation != self.draft.parent() {
                return Err(ServiceError::unavailable("another builder has published meanwhile"));
            }
            locators = located.locators;
        }
        let mut ranking = ranking::rank(locators, &arrivals);
        // Only the feed minds them.
        ranking.repeats.retain(|_, _| !self.draft.state().campaigns.is_empty());
        for (segment, ordinals) in ranking.dead {
            self.draft.apply(Change::Supersede { segment, ordinals }).map_err(inconsistent)?;
        }
        for (segment, ordinals) in ranking.repeats {
            self.draft.apply(Change::Repeat { segment, ordinals }).map_err(inconsistent)?;
        }
        for (announced, losses) in self.announced.drain(..).zip(ranking.losses) {
            self.outcomes[announced.proposal] = Ok(Outcome::Taken(losses));
            self.swap.add.extend((!announced.is_repeat).then_some(announced.run));
        }
        Ok(std::mem::take(&mut self.swap))
    }

    pub(super) fn apply(&mut self, change: Change) -> ServiceResult<Outcome> {
        match self.draft.apply(change) {
            Ok(()) => Ok(Outcome::Taken(Vec::new())),
            Err(Refusal::Dropped) => Ok(Outcome::Dropped),
            Err(Refusal::BelowFloor | Refusal::InputGone) => Ok(Outcome::Stale),
            Err(refusal) => Err(inconsistent(refusal)),
        }
    }

    async fn add(&mut self, announcement: Announcement) -> ServiceResult<Outcome> {
        let Announcement { spool, seal, life, has_caller_versions, summary, key_run } =
            announcement;
        let state = self.draft.state();
        if self.draft.parent().is_none() || life.after > state.drop_stamp {
            // To call that a drop would throw acknowledged writes away.
            return Err(ServiceError::conflict(format!(
                "the spool holds writes for a namespace {} that this bucket has never had: check \
                 --store and --control, or remove the spool's files for it",
                self.namespace
            )));
        }
        let Some(incarnation) = state.incarnation.filter(|_| life_of(state) == life) else {
            return Ok(Outcome::Dropped);
        };
        let (segment, summary) = read_summary(&summary)?;
        let is_repeat = state.covers(spool, seal);
        if !is_repeat && segment < state.floor.segment {
            return Ok(Outcome::Stale);
        }
        let pages = match key_run {
            Some(pages) => pages,
            // The segment of a repeat may be collected by now.
            None if is_repeat => self.key_run(&summary).await.unwrap_or_default(),
            None => self.key_run(&summary).await?,
        };
        if !is_repeat {
            let addition =
                Addition { spool, seal, incarnation, has_caller_versions, segment, summary };
            self.draft.apply(Change::Add(addition)).map_err(inconsistent)?;
        }
        let (proposal, run) = (self.outcomes.len(), KeyRun { segment, pages });
        self.announced.push(Announced { proposal, run, is_repeat });
        Ok(Outcome::Taken(Vec::new()))
    }

    async fn key_run(&self, summary: &SegmentSummary) -> ServiceResult<Vec<KeyPage>> {
        self.press.key_run(self.namespace, summary).await
    }

    fn infer_schema(&mut self, json: &str) -> ServiceResult<Outcome> {
        let inferred = Schema::from_json(json)?;
        let next = match self.draft.schema() {
            // The batch will be refused for its key, so its fields are not wanted.
            Some(current) if current.key != inferred.key => current.clone(),
            Some(current) => current.extended(&inferred, &self.press.limits)?,
            None => inferred,
        };
        self.set_schema(next)
    }

    fn apply_schema(&mut self, json: &str) -> ServiceResult<Outcome> {
        let next = SchemaDraft::from_json(json)?.apply(self.draft.schema(), &self.press.limits)?;
        self.set_schema(next)
    }

    fn set_schema(&mut self, next: Schema) -> ServiceResult<Outcome> {
        if self.draft.schema() != Some(&next) {
            self.draft.set_schema(next).map_err(inconsistent)?;
        }
        Ok(Outcome::Taken(Vec::new()))
    }

    async fn drop_namespace(&mut self, life: Life) -> ServiceResult<Outcome> {
        let state = self.draft.state();
        if !state.is_dropped() && life_of(state) == life {
            let stamped = self.press.control.stamp(self.namespace, Batch::default()).await?;
            self.swap.remove = state.segments.iter().map(|segment| segment.id).collect();
            self.draft.apply(Change::Drop(stamped.stamp)).map_err(inconsistent)?;
        }
        Ok(Outcome::Taken(Vec::new()))
    }
}

pub fn inconsistent(refusal: Refusal) -> ServiceError {
    ServiceError::internal(format!("the catalog refuses a change: {refusal}"))
}
