//! `campaign` and `matches`.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use indicatif::ProgressBar;
use ysearch_model::DEFAULT_KEY;
use ysearch_proto::v1::{
    DeleteCampaignsRequest, FeedRequest, ListCampaignsRequest, ListCampaignsResponse, Match,
    MatchesRequest, MatchesResponse, PushCampaignsRequest, WriteResponse,
};

use super::{Namespace, write::summary};
use crate::{
    client::{Client, call, idempotency_key},
    input::{Input, InputOptions, Target},
    output::{self, Table, plain},
};

const PAGE: u64 = 1000;

#[derive(Debug, clap::Subcommand)]
pub enum CampaignCommand {
    /// Store the queries of files, each with an id and a query, a filter or both
    Push {
        #[command(flatten)]
        namespace: Namespace,
        /// In any format that `push` reads; - is standard input
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        input: InputOptions,
    },
    /// List the campaigns
    List(Namespace),
    /// Delete campaigns
    Delete {
        #[command(flatten)]
        namespace: Namespace,
        #[arg(value_name = "ID", required = true)]
        ids: Vec<String>,
        /// The tombstones' version: bare digits are an integer, and anything else a string
        #[arg(long)]
        version: Option<String>,
    },
}

impl CampaignCommand {
    pub async fn run(self, client: &Client) -> Result<()> {
        let reply = match self {
            Self::List(namespace) => return list(client, &namespace).await,
            Self::Push { namespace, files, input } => {
                push(client, &namespace, files, input).await?
            }
            Self::Delete { namespace, ids, version } => {
                let (namespace, idempotency_key) = (namespace.name(), idempotency_key());
                let request = DeleteCampaignsRequest { namespace, ids, version, idempotency_key };
                let reply = call!(client, matching.delete_campaigns(request)).await?;
                return client.show(&reply, |reply| Ok(summary(reply, "delete")));
            }
        };
        client.show(&reply, |reply| Ok(summary(reply, "campaign")))
    }
}

async fn push(
    client: &Client,
    namespace: &Namespace,
    files: Vec<PathBuf>,
    options: InputOptions,
) -> Result<WriteResponse> {
    let (target, mut total) =
        (Target { key: DEFAULT_KEY.into(), schema: None }, WriteResponse::default());
    let mut batches = Input { options, target, progress: ProgressBar::hidden() }.read_ahead(files);
    let how_far = |error: anyhow::Error, total: &WriteResponse| match total.accepted {
        0 => error,
        accepted => error.context(format!("only the first {accepted} campaigns were published")),
    };
    while let Some(batch) = batches.recv().await {
        let batch = batch.map_err(|error| how_far(error, &total))?;
        let (namespace, campaigns) = (namespace.name(), batch.body());
        let request =
            PushCampaignsRequest { namespace, campaigns, idempotency_key: idempotency_key() };
        let mut reply = call!(client, matching.push_campaigns(request)).await.map_err(|error| {
            // The server counts the lines of the batch.
            let located = error.message.strip_prefix("line ").and_then(|rest| {
                let (line, cause) = rest.split_once(": ")?;
                let line = line.parse().ok()?;
                Some(anyhow!("{}: {}", batch.locate(line), batch.fault(line).unwrap_or(cause)))
            });
            how_far(located.unwrap_or(error.into()), &total)
        })?;
        (reply.accepted, reply.superseded) =
            (reply.accepted + total.accepted, reply.superseded + total.superseded);
        reply.superseded_keys.splice(..0, total.superseded_keys);
        total = reply;
    }
    Ok(total)
}

async fn list(client: &Client, namespace: &Namespace) -> Result<()> {
    let mut request =
        ListCampaignsRequest { namespace: namespace.name(), limit: Some(PAGE), ..<_>::default() };
    let mut all = ListCampaignsResponse::default();
    loop {
        let page = call!(client, matching.list_campaigns(request.clone())).await?;
        all.campaigns.extend(page.campaigns);
        (all.generation, request.cursor) = (page.generation, page.cursor);
        if request.cursor.is_none() {
            break;
        }
    }
    client.show(&all, |all| {
        let text = |json: &Option<String>| {
            let json = json.as_deref().unwrap_or_default();
            serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())
        };
        let mut table = Table::new(["id", "query", "filter", "min_score"]);
        for campaign in &all.campaigns {
            let min_score = campaign.min_score.map(|score| score.to_string()).unwrap_or_default();
            table.add([
                campaign.id.clone(),
                text(&campaign.query_json),
                text(&campaign.filter_json),
                min_score,
            ]);
        }
        Ok(table.render())
    })
}

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub struct Matches {
    #[command(flatten)]
    namespace: Namespace,
    /// List the articles that match this campaign
    #[arg(long, value_name = "ID", group = "which")]
    campaign: Option<String>,
    /// List the campaigns that this article matches
    #[arg(long, value_name = "KEY", group = "which")]
    article: Option<String>,
    /// Print the feed, and wait for more. With --json each line is a page, with its cursor
    #[arg(long, group = "which")]
    follow: bool,
    /// Resume the feed from the cursor of a page
    #[arg(long, value_name = "CURSOR", conflicts_with_all = ["campaign", "article"])]
    after: Option<String>,
    /// Stop after this many matches [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
}

impl Matches {
    pub async fn run(self, client: &Client) -> Result<()> {
        let Self { namespace, campaign, article, follow, after, limit } = self;
        let (namespace, left) = (namespace.name(), limit.unwrap_or(u64::MAX));
        if follow {
            let wait = Some("30s".to_owned());
            return feed(client, FeedRequest { namespace, after, wait, ..<_>::default() }, left)
                .await;
        }
        let mut request = MatchesRequest { namespace, campaign, article, ..<_>::default() };
        let mut all = MatchesResponse::default();
        while (all.matches.len() as u64) < left {
            request.limit = Some(PAGE.min(left - all.matches.len() as u64));
            let page = call!(client, matching.matches(request.clone())).await?;
            all.matches.extend(page.matches);
            (all.generation, all.cursor, request.cursor) =
                (page.generation, page.cursor.clone(), page.cursor);
            if request.cursor.is_none() {
                break;
            }
        }
        client.show(&all, |all| {
            let mut table = Table::new(["campaign", "article", "version", "score"]);
            all.matches.iter().for_each(|found| table.add(cells(found)));
            Ok(table.render())
        })
    }
}

/// Page by page rather than as a stream, so that it outlasts a restart of the server.
async fn feed(client: &Client, mut request: FeedRequest, mut left: u64) -> Result<()> {
    while left > 0 {
        request.limit = Some(PAGE.min(left));
        let page = call!(client, matching.feed(request.clone())).await?;
        if !page.matches.is_empty() {
            let line = |found: &Match| cells(found).map(|cell| plain(&cell)).join("\t");
            client
                .show(&page, |page| Ok(Vec::from_iter(page.matches.iter().map(line)).join("\n")))?;
        }
        (left, request.after) = (left - page.matches.len() as u64, page.cursor);
    }
    request.after.inspect(|cursor| output::note(format_args!("to go on: --after {cursor}")));
    Ok(())
}

fn cells(Match { campaign, article, version, score }: &Match) -> [String; 4] {
    [campaign.clone(), article.clone(), version.clone(), format!("{score:.3}")]
}
