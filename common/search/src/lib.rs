//! The evaluator. A [`Plan`] is a question resolved against a schema. [`Plan::prepare`] fetches
//! what it needs of some segments, and [`Prepared::rank`] then computes without any I/O.
//! It depends on the model, the store and the segment format.

mod aggregation;
mod bm25;
mod columns;
mod each;
mod explain;
mod highlight;
mod live;
mod nearest;
mod necessary;
mod plan;
mod prepare;
mod pruning;
mod rank;
mod set;
mod sort;
mod statistics;
mod top;
mod window;

pub use aggregation::{Aggregations, Tally};
pub use highlight::{Highlighter, Snippet};
pub use live::LiveSegment;
pub use plan::{Operator, Plan, PlanError, Question, VectorQuestion};
pub use prepare::{Prepared, ReadError};
pub use sort::{Sort, SortKey};
pub use statistics::{FieldStatistics, Statistics};
pub use top::{Hit, Partial};
