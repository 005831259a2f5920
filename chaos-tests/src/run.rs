//! One seed: faults under load, then a healed phase that must make progress, then the checkers.

use std::{io, sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, sleep};
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{
    check,
    history::{Outcome, Space},
    nemesis::Nemesis,
    planted::Planted,
    workload::Client,
    world::World,
};

const CLIENTS: usize = 4;
const TROUBLE: Duration = Duration::from_secs(24);
/// From the last heal to the first write of each namespace.
const RECOVERY: Duration = Duration::from_secs(5);
/// Long enough for late messages to land, and for a sweep to follow its proposal.
const CALM: Duration = Duration::from_secs(12);

/// Prints the history, and on standard error each promise that it breaks.
pub fn run(seed: u64, planted: Option<Planted>) -> io::Result<bool> {
    // A panic in a task would otherwise pass for one more crash.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(101);
    }));
    if let Some(targets) =
        std::env::var("YSEARCH_LOG").ok().and_then(|it| it.parse::<Targets>().ok())
    {
        let log = tracing_subscriber::fmt::layer().without_time();
        tracing_subscriber::registry().with(log.with_filter(targets)).init();
    }
    ysearch_builder::work_inline_on_this_thread();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build()?;
    let broken = runtime.block_on(simulate(seed, planted));
    broken.iter().take(3).for_each(|promise| eprintln!("{promise}"));
    Ok(broken.is_empty())
}

async fn simulate(seed: u64, planted: Option<Planted>) -> Vec<String> {
    let world = World::start(seed, planted).await;
    let until = Instant::now() + TROUBLE;
    let clients: Vec<_> =
        (0..CLIENTS).map(|_| tokio::spawn(Client::new(world.clone()).work(until))).collect();
    Nemesis::new(world.clone()).strike_until(until).await;

    let mut broken = join_all(Space::ALL.map(|space| progress(&world, space))).await.concat();
    join_all(clients).await;
    sleep(CALM).await;
    for space in Space::ALL {
        broken.extend(Client::new(world.clone()).audit(space).await.err());
    }
    let mut all = check::history(&world.history.operations());
    all.extend(broken);
    all
}

async fn progress(world: &Arc<World>, space: Space) -> Vec<String> {
    let healed = Instant::now();
    let outcome = Client::new(world.clone()).put(space, "healed".into()).await;
    let took = healed.elapsed();
    match outcome {
        Outcome::Written if took <= RECOVERY => Vec::new(),
        _ => {
            vec![format!("progress: {took:?} after the heal, a write to {space} gave {outcome:?}")]
        }
    }
}
