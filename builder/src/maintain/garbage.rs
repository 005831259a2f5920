//! What may be deleted, given a listing and a mark. No I/O.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashSet;
use ysearch_catalog::{Floor, Reach};
use ysearch_model::{GenerationId, GenerationNumber, SegmentId};
use ysearch_proto::storage::GcProposal;
use ysearch_service::Settings;
use ysearch_store::{
    Listed,
    names::{self, Kind},
};

/// In milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Horizons {
    pub quarantine: u64,
    /// How long a superseded generation is kept: its retention, and then for the last stream.
    pub hold: u64,
    pub min_upload_age: u64,
}

/// A namespace's objects, and the bucket's time just before they were listed.
pub struct Inventory {
    pub now_ms: u64,
    pub objects: Vec<Listed>,
}

/// The records of garbage collection, by the end of their names.
pub const CLOCK: &str = "clock";
pub const PROPOSAL: &str = "proposal";
pub const INTENT: &str = "intent";
pub const COMPLETION: &str = "completion";

impl Horizons {
    pub fn of(settings: &Settings) -> Self {
        let ms = |duration: Duration| u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        let gc = &settings.gc;
        let hold = [settings.catalog.retention, gc.max_stream_lifetime, gc.grace].map(ms);
        Self {
            quarantine: ms(gc.quarantine_age),
            hold: hold.into_iter().fold(0, u64::saturating_add),
            min_upload_age: ms(gc.min_upload_age),
        }
    }

    /// The more cautious of each.
    pub fn with(self, proposal: &GcProposal) -> Self {
        Self {
            quarantine: self.quarantine.max(proposal.quarantine_ms),
            hold: self.hold.max(proposal.hold_ms),
            min_upload_age: self.min_upload_age.max(proposal.min_upload_age_ms),
        }
    }

    pub fn proposal(self, objects: Vec<String>) -> GcProposal {
        let Self { quarantine, hold, min_upload_age } = self;
        GcProposal {
            quarantine_ms: quarantine,
            hold_ms: hold,
            min_upload_age_ms: min_upload_age,
            objects,
        }
    }
}

impl Inventory {
    pub fn age_ms(&self, listed: &Listed) -> u64 {
        self.now_ms.saturating_sub(listed.written_ms)
    }

    pub fn kinds(&self) -> impl Iterator<Item = (Kind<'_>, &Listed)> {
        self.objects.iter().map(|listed| (names::kind(&listed.object), listed))
    }

    /// The proposals that no sweep has completed, by their passes.
    pub fn open_proposals(&self) -> BTreeMap<&str, &Listed> {
        let mut proposals: BTreeMap<_, _> = self.records(PROPOSAL).collect();
        self.records(COMPLETION).for_each(|(pass, _)| _ = proposals.remove(pass));
        proposals
    }

    fn records(&self, ending: &str) -> impl Iterator<Item = (&str, &Listed)> {
        self.kinds().filter_map(move |(kind, listed)| match kind {
            Kind::GcRecord(file) if file.ends_with(ending) => {
                Some((file.split('.').next()?, listed))
            }
            _ => None,
        })
    }

    /// The highest floor that the horizons allow. `lineage` runs from the floor to the head.
    pub fn floor(&self, lineage: &[GenerationId], horizons: Horizons) -> Floor {
        let old: HashSet<_> = (self
            .kinds()
            .filter(|(_, listed)| self.age_ms(listed) >= horizons.hold))
        .filter_map(|(kind, _)| if let Kind::Generation(id) = kind { Some(id) } else { None })
        .collect();
        // A generation is superseded when its child is written.
        let kept = lineage.iter().skip(1).take_while(|child| old.contains(child)).last();
        Floor {
            generation: kept.or(lineage.first()).map_or(GenerationNumber(0), |id| id.number),
            segment: SegmentId::first_at((self.now_ms + 1).saturating_sub(horizons.min_upload_age)),
        }
    }

    /// What is out of reach, below the floor, and not a recent upload or a record still in use.
    pub fn garbage(&self, reach: &Reach, floor: Floor, horizons: Horizons) -> Vec<&Listed> {
        let is_recent = |listed: &Listed| self.age_ms(listed) < horizons.min_upload_age;
        let uploading: HashSet<_> = (self.kinds().filter(|(_, listed)| is_recent(listed)))
            .filter_map(|(kind, _)| if let Kind::Segment(id) = kind { Some(id) } else { None })
            .collect();
        let open = self.open_proposals();
        let is_garbage = |(kind, listed): &(Kind<'_>, &Listed)| match *kind {
            _ if reach.contains(*kind) => false,
            Kind::Segment(id) => id < floor.segment && !uploading.contains(&id),
            // Whoever misses one of these makes it again.
            Kind::Cell { .. } | Kind::Table(_) => !is_recent(listed),
            Kind::Liveness(id) | Kind::Generation(id) => id.number < floor.generation,
            Kind::GcRecord(file) => {
                let is_open = file.split('.').next().is_some_and(|pass| open.contains_key(pass));
                !is_open && self.age_ms(listed) > horizons.hold
            }
            Kind::Other => false,
        };
        self.kinds().filter(is_garbage).map(|(_, listed)| listed).collect()
    }
}

#[test]
fn what_is_old_and_out_of_reach_is_garbage_only_below_the_floor() {
    let namespace = "shop".parse().unwrap();
    let objects_of = |number: u64| {
        let id = GenerationId { number: GenerationNumber(number), ..GenerationId::default() };
        let segment = names::segment_commit(&namespace, SegmentId(number.into()));
        [segment, names::generation(&namespace, id), names::liveness(&namespace, id)]
    };
    let listed = |object| Listed { object, size: 1, written_ms: 0 };
    let objects = [1, 2].into_iter().flat_map(objects_of).map(listed).collect();
    let inventory = Inventory { now_ms: u64::MAX, objects };
    let floor = Floor { segment: SegmentId(2), generation: GenerationNumber(2) };
    let garbage = inventory.garbage(&Reach::default(), floor, Horizons::of(&Settings::default()));
    assert_eq!(Vec::from_iter(garbage.iter().map(|listed| listed.object.clone())), objects_of(1));
}
