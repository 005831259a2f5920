//! Each key behaves as one register. A strong listing reads every key, so this also finds a
//! document that was lost, or that came back after its delete.

use std::collections::BTreeMap;

use todc_utils::{Action, History, WGLChecker, specifications::Specification};

use crate::history::{Call, Operation, Outcome, Space};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    /// Without a rank, it always wins.
    Write {
        value: Option<u64>,
        rank: Option<u64>,
    },
    Read(Option<u64>),
}

struct Register;

impl Specification for Register {
    /// The value, and the rank of its write.
    type State = (Option<u64>, Option<u64>);
    type Operation = Step;

    fn init() -> Self::State {
        (None, None)
    }

    fn apply(step: &Step, state: &Self::State) -> (bool, Self::State) {
        match *step {
            Step::Write { value, rank } if rank >= state.1 => (true, (value, rank)),
            Step::Write { .. } => (true, *state),
            Step::Read(value) => (value == state.0, *state),
        }
    }
}

/// A step with the places of its call and, if its outcome is known, its return.
type Timed = (Step, u64, Option<u64>);

pub fn check(operations: &[Operation]) -> Vec<String> {
    let mut keys = BTreeMap::<(Space, &str), Vec<Timed>>::new();
    for Operation { space, call, outcome, called, returned, .. } in operations {
        let (key, step) = match (call, outcome) {
            (Call::Put { key, value } | Call::Delete { key, value }, _) => {
                let rank = (*space == Space::Versioned).then_some(*value);
                (
                    key,
                    Step::Write { value: matches!(call, Call::Put { .. }).then_some(*value), rank },
                )
            }
            (Call::Get { key }, Outcome::Got(value)) => (key, Step::Read(*value)),
            (_, Outcome::Listed(listing)) => {
                for (key, _) in &listing.documents {
                    keys.entry((*space, key)).or_default();
                }
                continue;
            }
            _ => continue,
        };
        let is_known = matches!(outcome, Outcome::Written | Outcome::Got(_));
        keys.entry((*space, key)).or_default().push((step, *called, is_known.then_some(*returned)));
    }
    for Operation { space, call, outcome, called, returned, .. } in operations {
        if let (Call::List { is_strong }, Outcome::Listed(listing)) = (call, outcome) {
            // Any other read must show what was true at some time before it returned.
            let (found, called) = (listing.by_key(), if *is_strong { *called } else { 0 });
            for ((_, key), steps) in keys.iter_mut().filter(|((of, _), _)| of == space) {
                let value = found.get(key).copied();
                if *is_strong || value.is_some() && !steps.iter().any(|step| writes(step, value)) {
                    steps.push((Step::Read(value), called, Some(*returned)));
                }
            }
        }
    }
    keys.retain(|_, steps| !is_linearizable(steps));
    keys.keys().map(|(space, key)| format!("linearizability: key {key} of {space}")).collect()
}

fn writes((step, ..): &Timed, wanted: Option<u64>) -> bool {
    matches!(step, Step::Write { value, .. } if *value == wanted)
}

fn is_linearizable(steps: &[Timed]) -> bool {
    // A write of unknown outcome that nobody saw may as well never have happened.
    let was_seen = |write: &Timed| {
        steps.iter().any(|(step, ..)| matches!(step, Step::Read(value) if writes(write, *value)))
    };
    let mut actions = Vec::new();
    for (process, timed) in steps.iter().filter(|it| it.2.is_some() || was_seen(it)).enumerate() {
        let (step, called, returned) = *timed;
        actions.push((called, (process, Action::Call(step))));
        actions.push((returned.unwrap_or(u64::MAX), (process, Action::Response(step))));
    }
    actions.sort_by_key(|(place, _)| *place);
    let actions: Vec<_> = actions.into_iter().map(|(_, action)| action).collect();
    actions.is_empty() || WGLChecker::<Register>::is_linearizable(History::from_actions(actions))
}
