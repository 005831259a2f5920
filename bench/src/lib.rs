//! What the benchmarks share: data, servers, peers, clients, clocks and tables. `bench/run` runs them,
//! and `docs/speed.md` gives the method.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the real clock")]

pub mod clients;
pub mod corpus;
pub mod opensearch;
pub mod processes;
pub mod rounds;
pub mod setup;
pub mod table;
pub mod tantivy_corpus;
pub mod timing;
