//! The column families. `keys`, `key_run` and `lengths` together are `meta`.

pub mod docvalues;
pub mod expansion;
pub mod filters;
pub mod forward;
pub mod hashterms;
pub mod impact;
pub mod key_run;
pub mod keys;
pub mod lengths;
pub mod positions;
pub mod postings;
pub mod stats;
pub mod stats_diff;
pub mod stored;
pub mod terms;
pub mod vectors;
