//! The root group: the control plane's identity and claim, and the directory of namespaces.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use ysearch_model::{Malformed, NamespaceName};
use ysearch_service::control::{
    Claim, DirectoryEntry,
    protocol::{Members, Standing, decode, encode},
};

use super::{Effects, Outcome, RecordKind, Shelf, record_key};

/// Its records are overwritten, but only ever move forward, so replaying a note over a later
/// one does no harm.
pub(super) const DIRECTORY: Shelf = 0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RootCommand {
    Form { identity: u128 },
    RecordClaim(Claim),
    Enrol(NamespaceName),
    Note(NamespaceName, Standing),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RootState {
    pub identity: Option<u128>,
    pub claim: Option<Claim>,
    #[serde(skip)]
    directory: Arc<BTreeMap<NamespaceName, Enrolment>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Enrolment {
    /// Every replica starts its log with these voters, so no two can disagree on the beginning.
    founders: Vec<(u64, String)>,
    /// Nothing until the first lease.
    standing: Option<Standing>,
}

impl RootState {
    pub(super) fn apply(
        &mut self,
        command: RootCommand,
        voters: &dyn Fn() -> Members,
        effects: &mut Effects,
    ) -> Result<Outcome, String> {
        match command {
            RootCommand::Form { identity } => self.identity = self.identity.or(Some(identity)),
            RootCommand::RecordClaim(claim) => self.record_claim(claim)?,
            RootCommand::Enrol(name) if self.directory.contains_key(&name) => {}
            RootCommand::Enrol(name) => {
                let founders = voters().into_iter().collect();
                self.store(name, Enrolment { founders, standing: None }, effects);
            }
            RootCommand::Note(name, note) => {
                let known = self.directory.get(&name).cloned();
                let mut enrolment = known.ok_or(format!("namespace {name} is not enrolled"))?;
                enrolment.standing = Some(later(enrolment.standing.unwrap_or(note), note));
                self.store(name, enrolment, effects);
            }
        }
        Ok(Outcome::Done)
    }

    fn record_claim(&mut self, claim: Claim) -> Result<(), String> {
        match self.claim {
            Some(held) if claim.number < held.number => {
                return Err(format!("claim {} is older than claim {}", claim.number, held.number));
            }
            Some(held) if claim.number == held.number && !held.recovering => {}
            _ => self.claim = Some(claim),
        }
        Ok(())
    }

    fn store(&mut self, name: NamespaceName, enrolment: Enrolment, effects: &mut Effects) {
        let key = record_key(DIRECTORY, RecordKind::Loaded, format!("{name}\0").as_bytes());
        effects.records.push((key, encode(&(&name, &enrolment))));
        Arc::make_mut(&mut self.directory).insert(name, enrolment);
    }

    pub(super) fn load(&mut self, records: &[Bytes]) -> Result<(), Malformed> {
        for record in records {
            let (name, enrolment) = decode(record)?;
            Arc::make_mut(&mut self.directory).insert(name, enrolment);
        }
        Ok(())
    }

    pub fn founders(&self, name: &NamespaceName) -> Option<Members> {
        Some(self.directory.get(name)?.founders.iter().cloned().collect())
    }

    pub fn entries(&self, after: Option<&NamespaceName>) -> impl Iterator<Item = DirectoryEntry> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        self.directory.range((start, Bound::Unbounded)).map(|(name, Enrolment { standing, .. })| {
            DirectoryEntry {
                name: name.clone(),
                exists: standing.and_then(|known| known.head).is_some_and(|head| !head.dropped),
                unfinished: standing.is_some_and(|known| !known.finished),
                head: standing.and_then(|known| known.head).map(|head| head.id),
            }
        })
    }
}

fn later(left: Standing, right: Standing) -> Standing {
    let progress = |standing: Standing| (standing.fencing_epoch, standing.finished);
    let (fencing_epoch, finished) = progress(left).max(progress(right));
    let head = std::cmp::max_by_key(left.head, right.head, |head| head.map(|head| head.id));
    Standing { fencing_epoch, finished, head }
}
