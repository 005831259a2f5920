//! The segment format: a module for each family, with its writer and its reader side by side.
//! `docs/formats.md` describes the bytes. It depends on the model, the protos and the store.
//!
//! [`build`] inverts records, [`merge`] streams segments, and both feed the one `SegmentWriter`.
//! [`Segment`] reads by range, in the rounds of [`ysearch_store::BlockCache::read`].

mod build;
mod container;
mod encoding;
mod family;
mod merge;
mod reader;
mod table;
#[cfg(test)]
mod tests;
mod writer;

pub use build::{BuiltSegment, SegmentError, Superseded, build};
pub use container::{BuiltFile, FORMAT, Scratch};
pub use family::{
    docvalues::Column,
    expansion::{Automaton, Verdict},
    filters::ValueField,
    forward::ArticleTerms,
    hashterms::term_hash,
    impact::Impact,
    lengths::{Lengths, decode_length},
    positions::Positions,
    postings::{Bitset, PADDING, Postings, PostingsWindow, WINDOW, WINDOW_WORDS},
    stats::TermStatistics,
    stats_diff::Removed,
    terms::TextField,
    vectors::{Cell, Estimate, Probe, VectorField},
};
pub use merge::{MergeInput, merge};
pub use reader::{Content, ForwardTerm, Row, Segment, fetch};
pub use table::MatchTable;
