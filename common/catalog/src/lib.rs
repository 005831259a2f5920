//! What a namespace holds at each moment: generations, the changes between them, liveness, and
//! following `latest`. It depends on the model, the store and `proto/`, and knows a segment only
//! by its summary.

mod archive;
mod campaigns;
mod catalog;
mod change;
mod encoding;
mod error;
mod follower;
mod generation;
mod history;
mod latest;
mod liveness;
mod reach;
mod state;
mod stored_since;
#[cfg(test)]
mod tests;

pub use archive::Archive;
pub use campaigns::{BatchLink, CampaignBatch, CampaignPlace, CampaignRecord, Campaigns, Shelf};
pub use catalog::{Catalog, namespaces};
pub use change::{Addition, Change, Refusal};
pub use encoding::{checked, read_checked};
pub use error::CatalogError;
pub use follower::{Follower, FollowerSettings, Seen};
pub use generation::{Draft, Generation, Link};
pub use history::{LogEntry, Verified};
pub use latest::LatestWriter;
pub use liveness::{LiveSet, Liveness, StoredBitmap};
pub use reach::Reach;
pub use state::{ActiveSegment, Floor, Incarnation, SchemaLink, State, StatisticsEpoch};
pub use stored_since::StoredSince;
