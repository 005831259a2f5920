//! The evaluator against plain scoring of every document.

mod exhaustive;
mod expansion;
mod index;
mod pruning;
mod ranking;
mod sample;
