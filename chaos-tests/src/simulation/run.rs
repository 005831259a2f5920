//! One seed: faults under load, then a healed phase that must make progress, then the checkers.

use std::{io, path::Path, sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use super::{nemesis::Nemesis, planted::Planted, world::World};
use crate::{check, history::Space, timeline, workload::Client};

const CLIENTS: usize = 4;
const TROUBLE: Duration = Duration::from_secs(24);
/// Long enough for late messages to land, and for a sweep to follow its proposal.
const CALM: Duration = Duration::from_secs(12);

/// Prints the history, and on standard error each promise that it breaks.
pub fn run(seed: u64, planted: Option<Planted>, page: Option<&Path>) -> io::Result<bool> {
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
    planted.into_iter().for_each(Planted::plant_in_builder);
    let world = runtime.block_on(World::start(seed, planted));
    let broken = runtime.block_on(simulate(&world));
    if let Some(page) = page {
        let _clock = runtime.enter();
        std::fs::write(page, timeline::page(&format!("Seed {seed}"), &world.history, &broken))?;
    }
    broken.iter().take(3).for_each(|promise| eprintln!("{promise}"));
    Ok(broken.is_empty())
}

async fn simulate(world: &Arc<World>) -> Vec<String> {
    let client = Client(world.clone());
    for space in Space::ALL {
        client.subscribe(space).await.expect("nothing has failed yet");
    }
    let stop = CancellationToken::new();
    let following =
        Space::ALL.map(|space| tokio::spawn(client.clone().follow(space, stop.clone())));
    let until = Instant::now() + TROUBLE;
    let clients: Vec<_> = (0..CLIENTS).map(|_| tokio::spawn(client.clone().work(until))).collect();
    if let Err(error) = Nemesis::new(world.clone()).strike_until(until).await {
        return vec![error.message];
    }
    let mut broken = Vec::from_iter(client.progress().await.err());
    join_all(clients).await;
    sleep(CALM).await;
    stop.cancel();
    broken.extend(join_all(following).await.into_iter().flatten().filter_map(Result::err));
    for space in Space::ALL {
        broken.extend(client.audit(space).await.err());
    }
    [check::history(&world.history.operations()), broken].concat()
}
