//! Real builders against a real control plane, on a bucket and disks in memory, in virtual time.

mod crashes;
mod fencing;
mod ingest;
mod points;
mod reading;
mod recovery;
mod versions;
mod world;
