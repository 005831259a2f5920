//! The simulator's command. It is not a binary, so that `cargo install --git` finds only one.

mod fixed_randomness;

fn main() -> impl std::process::Termination {
    ysearch_chaos::simulate()
}
