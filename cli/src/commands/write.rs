//! `delete` and `flush`, and how a write's reply reads.

use anyhow::Result;
use ysearch_proto::v1::{
    DeleteByFilterRequest, DeleteRequest, FlushMode, FlushRequest, Query, WriteResponse, WriteState,
};

use super::{Namespace, read::parse_query};
use crate::{
    client::{Client, call, idempotency_key},
    output::{counted, plain},
};

/// Of those that lost, in a sentence.
const MAX_NAMED_KEYS: usize = 5;

#[derive(Debug, clap::Args)]
pub struct Delete {
    #[command(flatten)]
    namespace: Namespace,
    #[arg(value_name = "KEY", required_unless_present = "filter", allow_negative_numbers = true)]
    keys: Vec<String>,
    /// Delete only copies up to this version. Digits are an integer, and "12" in quotes a string
    #[arg(long)]
    version: Option<String>,
    /// Answer once the deletes are spooled, before searches see them
    #[arg(long)]
    no_flush: bool,
    /// Delete the documents that match, instead of naming keys
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true, value_parser = parse_query)]
    #[arg(conflicts_with_all = ["keys", "version", "no_flush"])]
    filter: Option<Query>,
    /// Count what --filter matches, and delete nothing
    #[arg(long, requires = "filter", conflicts_with = "keys")]
    dry_run: bool,
}

impl Delete {
    pub async fn run(self, client: &Client) -> Result<()> {
        if self.filter.is_some() {
            return self.run_filter(client).await;
        }
        let request = DeleteRequest {
            namespace: self.namespace.name(),
            keys: self.keys,
            version: self.version,
            flush: if self.no_flush { FlushMode::No } else { FlushMode::Now }.into(),
            idempotency_key: idempotency_key(),
        };
        let reply = call!(client, ingest.delete(request)).await?;
        client.show(&reply, |reply| Ok(summary(reply, "delete")))
    }

    async fn run_filter(self, client: &Client) -> Result<()> {
        let Self { namespace, filter, dry_run, .. } = self;
        let (namespace, idempotency_key) = (namespace.name(), idempotency_key());
        let request = DeleteByFilterRequest { namespace, filter, dry_run, idempotency_key };
        client.show(
            &call!(client, ingest.delete_by_filter(request)).await?,
            |reply| match dry_run {
                true => Ok(format!("would delete {}", counted(reply.accepted, "document"))),
                false => Ok(summary(reply, "delete")),
            },
        )
    }
}

pub async fn flush(client: &Client, namespace: &Namespace) -> Result<()> {
    let request = FlushRequest { namespace: namespace.name(), receipts: Vec::new() };
    client.show(&call!(client, ingest.flush(request)).await?, |reply| {
        Ok(format!("all is published, in generation {}", reply.generation()))
    })
}

pub(super) fn summary(reply: &WriteResponse, noun: &str) -> String {
    let accepted = counted(reply.accepted, noun);
    let mut summary = match reply.state() {
        WriteState::Validated => format!("checked {accepted}; nothing was written"),
        WriteState::Spooled => format!("spooled {accepted}"),
        WriteState::Published => {
            format!("published {accepted} in generation {}", reply.generation())
        }
    };
    if reply.superseded > 0 {
        let keys = &reply.superseded_keys[..reply.superseded_keys.len().min(MAX_NAMED_KEYS)];
        let more = if reply.superseded > keys.len() as u64 { ", …" } else { "" };
        let (lost, keys) = (reply.superseded, plain(&keys.join(", ")));
        summary += &format!("; {lost} lost to a newer copy of the same key: {keys}{more}");
    }
    summary
}
