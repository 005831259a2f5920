//! Real builders against a real control plane, on a bucket and disks in memory, in virtual time.

mod collection;
mod compaction;
mod crashes;
mod fencing;
mod ingest;
mod model;
mod points;
mod reading;
mod recovery;
mod snapshots;
mod versions;
mod world;
