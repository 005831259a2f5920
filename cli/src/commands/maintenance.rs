//! `compact` and `gc`.

use anyhow::Result;
use bytesize::ByteSize;
use ysearch_proto::v1::CompactRequest;

use super::Namespace;
use crate::{
    client::{Client, call},
    output::{self, Table, counted},
};

#[derive(Debug, clap::Args)]
pub struct Compact {
    #[command(flatten)]
    namespace: Namespace,
    /// Merge as far as compaction.max_segment_bytes allows
    #[arg(long)]
    full: bool,
    /// Rewrite every segment that holds deleted or replaced documents
    #[arg(long)]
    purge_deleted: bool,
}

impl Compact {
    pub async fn run(self, client: &Client) -> Result<()> {
        let Self { namespace, full, purge_deleted } = self;
        let request = CompactRequest { namespace: namespace.name(), full, purge_deleted };
        client.show(&call!(client, maintenance.compact(request)).await?, |done| {
            let size = |segments, bytes| {
                format!("{} of {}", counted(segments, "segment"), ByteSize(bytes))
            };
            let before = size(done.segments_before, done.bytes_before);
            let after = size(done.segments_after, done.bytes_after);
            Ok(match done.merges {
                0 => format!("nothing to merge: {after}"),
                _ => format!("merged {before} into {after}, in generation {}", done.generation),
            })
        })
    }
}

pub async fn collect(client: &Client, namespace: &Namespace) -> Result<()> {
    let reply = call!(client, maintenance.collect_garbage(namespace.request())).await?;
    if !reply.sweep_enabled {
        output::note("nothing is deleted until the servers run with --set gc.sweep_enabled=true");
    }
    client.show(&reply, |reply| {
        let mut table = Table::new(["garbage", "objects", "size"]);
        let amounts = [
            ("deleted", reply.swept),
            ("proposed now", reply.proposed),
            ("proposed earlier", reply.waiting),
        ];
        for (name, amount) in amounts.map(|(name, amount)| (name, amount.unwrap_or_default())) {
            table.add([name, &amount.objects.to_string(), &ByteSize(amount.bytes).to_string()]);
        }
        Ok(table.render())
    })
}
