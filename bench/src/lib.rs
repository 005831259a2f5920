//! What the benchmarks share: their data, their clocks and their tables. `bench/run` runs them,
//! and `docs/speed.md` gives the method.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the real clock")]

pub mod corpus;
pub mod processes;
pub mod table;
pub mod timing;
