//! The command that runs real processes under faults.

fn main() -> impl std::process::Termination {
    ysearch_chaos::soak()
}
