//! A pass of garbage collection: sweep what was proposed long enough ago, then propose anew.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use foldhash::HashSet;
use prost::Message;
use ysearch_catalog::{CatalogError, Floor, Generation};
use ysearch_model::{NamespaceName, SegmentId};
use ysearch_proto::storage::{GcCompletion, GcIntent, GcProposal};
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::{Amount, Collected, Proposal},
};
use ysearch_store::{
    Listed, StoreError,
    names::{self, Kind},
};

use super::{
    Maintainer,
    garbage::{CLOCK, COMPLETION, Horizons, INTENT, Inventory, PROPOSAL},
};
use crate::{
    claims,
    steps::{self, Lapse},
    tasks::blocking,
};

/// Bounds a record's size. The next pass proposes the rest.
const MAX_PROPOSED_OBJECTS: usize = 500_000;
/// No put takes this long, whatever `gc.min_upload_age` says.
const MIN_ABANDONED_AGE: Duration = Duration::from_secs(60);

pub struct Report {
    pub collected: Collected,
    /// Whether a later pass may find something, even if nothing is written meanwhile.
    pub has_more: bool,
}

struct Pass<'a> {
    maintainer: &'a Maintainer,
    namespace: &'a NamespaceName,
    /// Starts the names of its records.
    name: String,
    head: Arc<Generation>,
    inventory: Inventory,
    today: Horizons,
}

impl Maintainer {
    /// It proposes nothing if all that it finds is up to `ignored` small objects. A sweep leaves a
    /// few itself, so a background pass that minded those would never rest.
    pub async fn collect(
        &self,
        namespace: &NamespaceName,
        ignored: usize,
    ) -> ServiceResult<Report> {
        let mut pass = Pass::begin(self, namespace).await?;
        let (mut ripe, mut waiting) = (Vec::new(), HashSet::default());
        let sweep_enabled = self.settings.gc.sweep_enabled;
        for (name, listed) in pass.inventory.open_proposals() {
            let Some(proposal) = pass.read_proposal(listed).await? else { continue };
            if sweep_enabled
                && pass.inventory.age_ms(listed) >= pass.today.with(&proposal).quarantine
            {
                ripe.push((name.to_owned(), proposal));
            } else {
                waiting.extend(proposal.objects);
            }
        }
        let swept = if ripe.is_empty() { Amount::default() } else { pass.sweep(ripe).await? };
        let (proposed, has_more) = pass.propose(&waiting, ignored).await?;
        let is_waiting = |listed: &&Listed| waiting.contains(listed.object.as_ref());
        let waiting = amount(pass.inventory.objects.iter().filter(is_waiting));
        Ok(Report { collected: Collected { sweep_enabled, swept, proposed, waiting }, has_more })
    }
}

impl<'a> Pass<'a> {
    async fn begin(
        maintainer: &'a Maintainer,
        namespace: &'a NamespaceName,
    ) -> ServiceResult<Self> {
        let press = &maintainer.press;
        press.ensure_claim().await?;
        let head = press.heads.current(namespace).await?;
        let head = head.ok_or_else(|| CatalogError::NotFound(namespace.clone()))?;
        let claim = press.control.ownership().await?.claim;
        claims::check(&press.bucket, claim.map_or(0, |claim| claim.number)).await?;

        // Ages go by the bucket's clock, which shows only in the time of an object.
        let name = SegmentId::mint(press.clock.wall_ms(), &*maintainer.entropy).to_string();
        let clock = names::gc_record(namespace, &format!("{name}.{CLOCK}"));
        press.bucket.put_once(&clock, Bytes::from_static(b"\n")).await?;
        let objects = press.bucket.list_in_full(&names::namespace(namespace)).await?;
        let now_ms =
            objects.iter().find(|listed| listed.object == clock).map(|clock| clock.written_ms);
        let now_ms =
            now_ms.ok_or_else(|| ServiceError::unavailable(format!("a listing lacks {clock}")))?;
        let (inventory, today) =
            (Inventory { now_ms, objects }, Horizons::of(&maintainer.settings));
        Ok(Self { maintainer, namespace, name, head, inventory, today })
    }

    /// Gives none if another pass has just collected it.
    async fn read_proposal(&self, listed: &Listed) -> ServiceResult<Option<GcProposal>> {
        let found = self.maintainer.press.bucket.get_revision(&listed.object).await?;
        let decoded = found.map(|found| GcProposal::decode(found.bytes)).transpose();
        Ok(decoded.map_err(|error| StoreError::damaged(&listed.object, error))?)
    }

    async fn sweep(&mut self, ripe: Vec<(String, GcProposal)>) -> ServiceResult<Amount> {
        let Maintainer { press, publisher, settings, .. } = self.maintainer;
        let horizons =
            ripe.iter().fold(self.today, |horizons, (_, proposal)| horizons.with(proposal));
        let proposed: HashSet<_> =
            ripe.iter().flat_map(|(_, proposal)| &proposal.objects).map(String::as_str).collect();
        let is_proposed = |listed: &Listed| proposed.contains(listed.object.as_ref());

        // The floor comes first: from then on, nothing new can name what lies below it.
        let mut floor = self.floor(horizons).await?;
        let (mut last_proposed, mut reclaimable_bytes) = (SegmentId(0), 0);
        for (id, listed) in self.inactive_segment_files() {
            match is_proposed(listed) {
                true => last_proposed = last_proposed.max(SegmentId(id.0.saturating_add(1))),
                false => reclaimable_bytes += listed.size,
            }
        }
        floor.segment = floor.segment.min(last_proposed);
        let raise = Proposal::Floor {
            segment: floor.segment,
            generation: floor.generation,
            reclaimable_bytes,
        };
        let raised = publisher.publish(self.namespace, raise).await?;
        self.head = press.heads.at_least(self.namespace, raised).await?;
        steps::reached("floor raised");

        let catalog = press.catalog(self.namespace);
        let reach = catalog.reach(&self.head, self.head.state.floor.generation).await?;
        let mut doomed = self.inventory.garbage(&reach, floor, horizons);
        if Lapse::SweepWithoutSecondMark.is_planted() {
            doomed = self.inventory.objects.iter().collect();
        }
        doomed.retain(|listed| is_proposed(listed));
        let swept = amount(doomed.iter().copied());
        let doomed: Vec<_> = doomed.into_iter().map(|listed| listed.object.clone()).collect();

        let objects = doomed.iter().map(ToString::to_string).collect();
        self.record(&self.name, INTENT, GcIntent { generation: self.head.id.number.0, objects })
            .await?;
        steps::reached("intent written");
        press.bucket.delete(doomed.clone()).await?;
        steps::reached("deleted");
        for (proposal, _) in &ripe {
            let completion = GcCompletion { objects: swept.objects, bytes: swept.bytes };
            self.record(&format!("{proposal}.{}", self.name), COMPLETION, completion).await?;
        }
        metrics::counter!("ysearch_swept_bytes_total").increment(swept.bytes);

        let (bucket, folder) = (press.bucket.clone(), names::namespace(self.namespace));
        let age = settings.gc.min_upload_age.max(MIN_ABANDONED_AGE);
        blocking(move || {
            bucket.remove_abandoned(&folder, age);
            Ok(())
        })
        .await?;
        let doomed: HashSet<_> = doomed.into_iter().collect();
        self.inventory.objects.retain(|listed| !doomed.contains(&listed.object));
        Ok(swept)
    }

    /// Gives what it proposed, and whether a later pass may find more.
    async fn propose(
        &self,
        waiting: &HashSet<String>,
        ignored: usize,
    ) -> ServiceResult<(Amount, bool)> {
        let (catalog, floor) =
            (self.maintainer.press.catalog(self.namespace), self.floor(self.today).await?);
        let reach = catalog.reach(&self.head, floor.generation).await?;
        let mut found = self.inventory.garbage(&reach, floor, self.today);
        found.retain(|listed| !waiting.contains(listed.object.as_ref()));
        found.truncate(MAX_PROPOSED_OBJECTS);
        let matters = |objects: &[&Listed]| {
            let is_segment =
                |listed: &&Listed| matches!(names::kind(&listed.object), Kind::Segment(_));
            objects.len() > ignored || objects.iter().any(is_segment)
        };
        if matters(&found) {
            let objects = found.iter().map(|listed| listed.object.to_string()).collect();
            self.record(&self.name, PROPOSAL, self.today.proposal(objects)).await?;
            steps::reached("proposed");
            return Ok((amount(found.into_iter()), true));
        }
        let needed = catalog.reach(&self.head, self.head.id.number).await?;
        let unneeded = self.inventory.kinds().filter(|(kind, _)| !needed.contains(*kind));
        let unneeded: Vec<_> = unneeded.map(|(_, listed)| listed).collect();
        Ok((Amount::default(), matters(&unneeded) || !waiting.is_empty()))
    }

    async fn floor(&self, horizons: Horizons) -> ServiceResult<Floor> {
        let catalog = self.maintainer.press.catalog(self.namespace);
        let lineage = catalog.lineage(&self.head, self.head.state.floor.generation).await?;
        Ok(self.inventory.floor(&lineage, horizons))
    }

    fn inactive_segment_files(&self) -> impl Iterator<Item = (SegmentId, &Listed)> {
        let state = &self.head.state;
        let is_active =
            |id| state.segment(id).is_some() || state.campaigns.iter().any(|it| it.id == id);
        self.inventory.kinds().filter_map(move |(kind, listed)| match kind {
            Kind::Segment(id) if !is_active(id) => Some((id, listed)),
            _ => None,
        })
    }

    async fn record(&self, name: &str, ending: &str, record: impl Message) -> ServiceResult<()> {
        let object = names::gc_record(self.namespace, &format!("{name}.{ending}"));
        Ok(self.maintainer.press.bucket.put_once(&object, record.encode_to_vec().into()).await?)
    }
}

fn amount<'a>(objects: impl Iterator<Item = &'a Listed>) -> Amount {
    let add = |sum: Amount, listed: &Listed| Amount {
        objects: sum.objects + 1,
        bytes: sum.bytes + listed.size,
    };
    objects.fold(Amount::default(), add)
}
