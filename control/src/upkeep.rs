//! A member's background work: watching its peers, closing idle groups, spreading leaders.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use ysearch_service::control::protocol::Members;

use crate::member::Core;

pub const INTERVAL: Duration = Duration::from_millis(500);
/// A handover holds up the group's writes for a moment, so few happen at a time.
const HANDOVERS_PER_ROUND: u64 = 8;

pub async fn run(core: Arc<Core>) {
    while !core.stopping.is_cancelled() {
        let members = match core.root().await {
            Ok(root) => root.members(),
            Err(_) => core.identity.seeds.clone(),
        };
        core.host.peers.watch_only(&members);
        for address in members.values() {
            core.client.learn(address);
        }
        core.groups.close_idle().await;
        for group in core.groups.all() {
            group.trim_log().await;
        }
        *core.load.lock() = core.groups.load();
        let others = members.iter().filter(|(id, _)| **id != core.host.id);
        let down = others.filter(|(id, address)| core.host.peers.get(**id, address).is_down());
        metrics::gauge!("ysearch_control_members_down").set(down.count() as f64);
        metrics::gauge!("ysearch_control_led_groups").set(core.load.lock().led_groups as f64);
        let rest = async {
            tokio::time::sleep(INTERVAL).await;
            spread_leaders(&core, &members).await;
        };
        core.stopping.run_until_cancelled(rest).await;
    }
    core.host.peers.hang_up();
    core.groups.close_all().await;
    core.host.store.close().await;
}

/// Gives groups to the live member that leads the fewest.
async fn spread_leaders(core: &Core, members: &Members) {
    let mut others = Vec::new();
    for (&id, address) in members.iter().filter(|(id, _)| **id != core.host.id) {
        if let Ok(load) = core.host.peers.get(id, address).load().await {
            others.push((load.led_groups, id));
        }
    }
    let Some(&(theirs, idlest)) = others.iter().min() else { return };
    let mut led = core.groups.all();
    led.retain(|group| group.leads());
    // A third, not a half: the figures lag, and other members give to the same one.
    let surplus = ((led.len() as u64).saturating_sub(theirs) / 3).min(HANDOVERS_PER_ROUND);
    led.retain(|group| !group.reign().is_placed && group.could_hand_over(idlest));
    // One that fails is tried again in the next round.
    join_all(led.iter().take(surplus as usize).map(|group| group.hand_over(idlest))).await;
}
