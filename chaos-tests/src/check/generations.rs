//! What listings must have in common, strong or not.

use crate::history::{Listing, Operation, Outcome};

pub fn check(operations: &[Operation]) -> Vec<String> {
    let listings: Vec<(&Operation, &Listing)> = (operations.iter())
        .filter_map(|operation| match &operation.outcome {
            Outcome::Listed(listing) => Some((operation, listing)),
            _ => None,
        })
        .collect();
    let mut broken = Vec::new();
    for (operation, listing) in &listings {
        let (this, generation) = (operation.called, listing.generations[0]);
        if listing.generations.iter().any(|page| *page != generation) {
            broken.push(format!("pinned: #{this} saw generations {:?}", listing.generations));
        }
        if listing.by_key().len() != listing.documents.len() {
            broken.push(format!("one winner: #{this} has a key twice"));
        }
        for (other, theirs) in listings.iter().filter(|(other, _)| other.space == operation.space) {
            let (that, is_earlier) = (other.called, other.returned < operation.called);
            if that < this
                && theirs.generations[0] == generation
                && theirs.documents != listing.documents
            {
                broken.push(format!("one lineage: #{that} and #{this} differ at {generation}"));
            }
            if is_earlier && theirs.reader == listing.reader && theirs.generations[0] > generation {
                broken.push(format!("no step back: #{this} is behind #{that}"));
            }
        }
    }
    broken
}
