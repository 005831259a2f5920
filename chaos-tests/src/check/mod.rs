//! The checkers. They see only the history, and use nothing of the product.

mod feed;
mod generations;
mod linearizable;
#[cfg(test)]
mod tests;

use crate::history::{Operation, Outcome};

/// Each thing that the promises rule out, starting with the name of its checker.
pub fn history(operations: &[Operation]) -> Vec<String> {
    let errors = operations.iter().filter_map(|operation| match &operation.outcome {
        Outcome::Broken(error) => Some(format!("error: #{} gave {error}", operation.called)),
        _ => None,
    });
    [
        linearizable::check(operations),
        generations::check(operations),
        feed::check(operations),
        errors.collect(),
    ]
    .concat()
}
