//! The client that follows a namespace's feed, from one matcher to another.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use ysearch_proto::v1::{FeedRequest, Match};
use ysearch_service::{ErrorCode, ServiceResult};

use crate::{
    history::{CAMPAIGNS, Call, Outcome, Space},
    workload::{Client, failure, insist},
};

const PAGE: u64 = 7;
/// By this much a matcher may be behind the bucket, and still answer.
const STALENESS: Duration = Duration::from_secs(7);

impl Client {
    pub async fn subscribe(&self, space: Space) -> ServiceResult<()> {
        self.put(space, "first".into()).await;
        let line = |(id, filter)| json!({"id": id, "filter": filter}).to_string();
        for campaign in CAMPAIGNS.map(line) {
            insist(|| self.0.push_campaigns(space, campaign.clone())).await?;
        }
        Ok(())
    }

    /// Ends at the first empty page after `stop`.
    pub async fn follow(self, space: Space, stop: CancellationToken) -> Result<(), String> {
        let (mut after, mut caught_up, mut failures) = (None, None::<Instant>, 0);
        loop {
            let (is_last, began) = (stop.is_cancelled(), Instant::now());
            let (namespace, wait) = (space.to_string(), Some("300ms".into()));
            let request = FeedRequest {
                namespace,
                after: after.clone(),
                wait,
                limit: Some(PAGE),
                min_generation: None,
            };
            let call = Call::Feed { is_resumed: after.is_some() };
            let read = async {
                match self.0.feed(request).await {
                    Ok(page) => {
                        after = page.cursor;
                        let entry =
                            |Match { campaign, article, version, .. }| [campaign, article, version];
                        Outcome::Fed(page.matches.into_iter().map(entry).collect())
                    }
                    Err(error) => {
                        let is_prompt = caught_up
                            .is_some_and(|at| at.elapsed() + STALENESS < self.0.retention());
                        let may_be_late = !is_prompt || self.0.have_clocks_jumped();
                        match error.code {
                            ErrorCode::NotFound if !may_be_late => {
                                return Outcome::Broken(error.message);
                            }
                            ErrorCode::NotFound => (after, caught_up) = (None, None),
                            _ => {}
                        }
                        failure(error, may_be_late)
                    }
                }
            };
            match self.0.history().record(space, call, read).await {
                Outcome::Fed(entries) if entries.is_empty() && is_last => return Ok(()),
                Outcome::Fed(entries) if entries.len() < PAGE as usize => caught_up = Some(began),
                Outcome::Fed(_) => continue,
                outcome if failures > 20 => {
                    return Err(format!("progress: the feed gave {outcome:?}"));
                }
                _ => failures += usize::from(is_last),
            }
            self.0.dice().pause(100..900).await;
        }
    }
}
